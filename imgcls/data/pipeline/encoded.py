"""Join each planned example with its image's bytes: a tf.data Dataset of `(Examples, bytes)`."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.images import reading
from imgcls.data.pipeline.library import as_graph, tf
from imgcls.data.pipeline.planning import Examples
from imgcls.data.stores import Arrays, Files
from imgcls.runtime.parallel import READERS, cores

# Runs a Python function of arrays inside the graph, and gives tensors of these types.
InPython = Callable[[Callable[..., Any], list[Any], Any], Any]

SIGNATURE = Examples(
    tf.TensorSpec([None], tf.int64),
    tf.TensorSpec([None], tf.int64),
    tf.TensorSpec([None, 4], tf.float64),
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([None, 4], tf.int32),
)


def from_files(split: Split, store: Files, plans: Iterator[Examples]) -> Any:
    def with_paths() -> Iterator[tuple[Examples, bytes]]:
        for plan in plans:  # as one text, since TensorFlow converts a list of them one by one
            yield plan, os.fsencode("\0".join(map(store.describe, split.rows[plan.position].tolist())))

    planned = tf.data.Dataset.from_generator(with_paths, output_signature=(SIGNATURE, tf.TensorSpec([], tf.string)))
    examples = planned.map(as_graph(lambda plan, text: (plan, tf.strings.split(text, "\0")))).prefetch(1).unbatch()
    return examples.map(as_graph(lambda example, path: (example, tf.io.read_file(path))), 4 * cores())


def from_any_store(split: Split, plans: Iterator[Examples], in_python: InPython) -> Any:
    """It enters Python for each image. An array has no bytes, and is read when it is decoded."""

    def read(position: np.ndarray) -> bytes | np.ndarray:
        with reading(split.store.describe(split.rows[position])):
            return split.store.read(split.rows[position])

    @as_graph
    def with_bytes(example: Examples) -> tuple[Examples, Any]:
        if isinstance(split.store, Arrays):
            return example, tf.constant(b"")
        return example, tf.ensure_shape(in_python(read, [example.position], tf.string), [])

    planned = tf.data.Dataset.from_generator(lambda: plans, output_signature=SIGNATURE)
    return planned.prefetch(1).unbatch().map(with_bytes, READERS, use_unbounded_threadpool=True)
