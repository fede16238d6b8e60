"""The tf.data pipeline that reads, decodes, crops and resizes training images. It alone imports TensorFlow.

A plain JPEG from a folder or from records never enters Python, so the rate grows with the cores.
"""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from imgcls.config import Config, Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.images import decode, digest, reading
from imgcls.data.pipeline.blocks import from_records
from imgcls.data.pipeline.decoding import decoded
from imgcls.data.pipeline.encoded import from_any_store, from_files
from imgcls.data.pipeline.library import as_graph, tf
from imgcls.data.pipeline.planning import Examples, plans, steps_a_plan
from imgcls.data.preprocessing import resized
from imgcls.data.records import Records
from imgcls.data.stores import Arrays, Files
from imgcls.runtime.errors import UserError
from imgcls.runtime.parallel import cores


def training_images(
    split: Split,
    order: Callable[[int], np.ndarray],
    places: np.ndarray,
    steps: range,
    config: Config,
    options: Preprocessing,
) -> Generator[tuple[np.ndarray, np.ndarray]]:
    """For each step, the examples at these `places` of its batch: their positions in the split, and uint8 images."""
    store, planned, failures = split.store, plans(split, order, places, steps, config, options), list[UserError]()

    def in_python(function: Callable[..., Any], arguments: list[Any], types: Any) -> Any:
        def noting(*arrays: Any) -> Any:
            try:
                return function(*arrays)
            except UserError as error:
                failures.append(error)  # TensorFlow would bury its message in a traceback
                raise

        return tf.numpy_function(noting, arguments, types, stateful=False)

    def by_pillow(position: np.ndarray, box: np.ndarray, data: bytes) -> np.ndarray:
        with reading(store.describe(row := split.rows[position])):
            if not isinstance(store, Arrays) and digest(data) != split.fact("digest")[position]:
                raise UserError("it has changed since training began.")
            raw = store.read(row) if isinstance(store, Arrays) else data
            return resized(decode(raw, options.channels, options.bit_depth), box, options)

    @as_graph
    def finish(example: Examples, data: Any) -> tuple[Any, Any]:
        arguments = [example.position, example.box, data]
        return example.position, decoded(example, data, options, lambda: in_python(by_pillow, arguments, tf.uint8))

    if isinstance(store, Files):
        encoded = from_files(split, store, planned)
    elif isinstance(store, Records):
        plan_size = len(places) * steps_a_plan(split, len(order(steps.start)), config)
        encoded = from_records(split, store, planned, plan_size, in_python)
    else:
        encoded = from_any_store(split, planned, in_python)
    settings = tf.data.Options()
    settings.autotune.enabled = False
    settings.threading.private_threadpool_size = cores() * (2 if isinstance(store, Files) else 1)  # reads wait in it
    settings.threading.max_intra_op_parallelism = 1
    batches = (
        encoded.map(finish, 8 * cores()).batch(len(places), drop_remainder=True).prefetch(1).with_options(settings)
    )

    step = steps.start
    try:
        for batch in batches.as_numpy_iterator():
            yield batch
            step += 1
    except tf.errors.OpError:
        if failures:
            raise failures[0] from None
        for row in split.rows[order(step)[places]]:  # to name the one that TensorFlow could not read
            with reading(store.describe(row)):
                store.read(row)
        raise
