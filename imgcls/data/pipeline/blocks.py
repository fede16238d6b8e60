"""Read records a block at a time, ahead of need, and hand them out in the order of training.

Python makes one ranged read for each block. A table in TensorFlow then holds its records until their last use.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.images import reading
from imgcls.data.pipeline.encoded import SIGNATURE, InPython
from imgcls.data.pipeline.library import as_graph, tf
from imgcls.data.pipeline.planning import Examples
from imgcls.data.records import BLOCK_SIZE, Records
from imgcls.runtime.parallel import READERS


class Tasks(NamedTuple):
    """Each loads the wanted rows of one stretch, or none, and then hands out a run of a plan's examples."""

    loads: Any  # [tasks, BLOCK_SIZE]: rows in order, filled up with -1
    runs: Any  # [tasks, 2]: from which example to which


def from_records(split: Split, store: Records, plans: Iterator[Examples], plan_size: int, in_python: InPython) -> Any:
    """A tf.data Dataset of `(Examples, bytes)`. It reads about `plan_size` examples ahead."""
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, b"", experimental_is_anonymous=True)

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first = int(rows[0])
        with reading(store.describe(first)):
            data, starts, lengths, _ = store.stretch(first, int(rows[-1]) + 1 - first)
        return data, starts[rows - first] - len(data), lengths[rows - first]

    @as_graph
    def each_task(plan: Examples, rows: Any, is_last: Any, tasks: Tasks) -> Any:
        def cut(loads: Any, run: Any) -> Any:
            return loads[loads >= 0], *tf.nest.map_structure(lambda each: each[run[0] : run[1]], (plan, rows, is_last))

        return tf.data.Dataset.from_tensor_slices(tuple(tasks)).map(as_graph(cut))

    @as_graph
    def load(loads: Any, *rest: Any) -> Any:
        def images() -> Any:
            data, starts, lengths = in_python(read, [loads], [tf.uint8, tf.int64, tf.int64])
            # No operation turns bytes into a string, but a serialised tensor ends with them. `starts` count from there.
            return tf.strings.substr(tf.io.serialize_tensor(data), starts, lengths)

        loaded = tf.cond(tf.size(loads) > 0, images, lambda: tf.zeros(0, tf.string))
        return loads, tf.ensure_shape(loaded, [None]), *rest

    @as_graph
    def hand_out(loads: Any, images: Any, examples: Examples, rows: Any, is_last: Any) -> tuple[Examples, Any]:
        table.insert(loads, images)
        found = tf.ensure_shape(table.lookup(rows), [None])
        table.remove(rows[is_last])
        return examples, found

    tasks = Tasks(tf.TensorSpec([None, BLOCK_SIZE], tf.int64), tf.TensorSpec([None, 2], tf.int64))
    signature = SIGNATURE, tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.bool), tasks
    planned = tf.data.Dataset.from_generator(lambda: _scheduled(split, store, plans), output_signature=signature)
    ahead = 2 * plan_size // BLOCK_SIZE + 1  # about every second task loads a block
    loaded = planned.prefetch(1).flat_map(each_task).map(load, min(ahead, 2 * READERS), use_unbounded_threadpool=True)
    return loaded.prefetch(ahead).map(hand_out).prefetch(2).unbatch()


def _scheduled(
    split: Split, store: Records, plans: Iterator[Examples]
) -> Iterator[tuple[Examples, np.ndarray, np.ndarray, Tasks]]:
    """Each plan with its rows, whether each is that row's last use, and its tasks.

    A stretch is read when a row of it is first missed. Of its rows, those that this plan or the next needs are kept.
    """
    held = np.zeros(split.rows.max() + 1, bool)
    for plan, following in itertools.pairwise(itertools.chain(plans, [None])):
        assert plan
        rows, later = (split.rows[each.position if each else []] for each in (plan, following))
        missed = np.flatnonzero(~held[rows])
        stretches, first_misses = np.unique(store.stretch_starts(rows[missed]), return_index=True)
        wanted = np.union1d(rows, later)
        wanted = wanted[~held[wanted] & np.isin(store.stretch_starts(wanted), stretches)]

        starts = np.union1d(missed[first_misses], np.arange(0, len(rows), BLOCK_SIZE))
        loads, owners = np.full((len(starts), BLOCK_SIZE), -1), stretches.searchsorted(store.stretch_starts(wanted))
        loads[starts.searchsorted(missed[first_misses])[owners], wanted % BLOCK_SIZE] = wanted

        distinct, from_the_end = np.unique(rows[::-1], return_index=True)
        is_last = np.zeros(len(rows), bool)
        is_last[len(rows) - 1 - from_the_end] = ~np.isin(distinct, later)
        held[wanted], held[rows[is_last]] = True, False
        yield plan, rows, is_last, Tasks(loads, np.c_[starts, np.r_[starts[1:], len(rows)]])
