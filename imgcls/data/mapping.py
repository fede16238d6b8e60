"""Apply a function to many stored images, on all cores."""

import contextlib
import itertools
import queue
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from imgcls.data.dataset import Store
from imgcls.data.images import Raw, UnreadableError, reading
from imgcls.data.stores import Arrays
from imgcls.runtime import cloud, workers
from imgcls.runtime.parallel import READERS, cores, threaded_map

CHUNK = 32  # images
CHUNK_BYTES = 2**24  # of files that are held at once, for each core
# Pillow holds the GIL for about a tenth of an image's time, so threads stop scaling at a few cores. A process takes
# half a second to start, so one is started only for this many images, and none on a few cores unless the job is long.
IMAGES_A_WORKER, FEW_CORES, LONG_JOB = 256, 4, 10_000
MOST_WORKERS = 32  # each takes 50 MB


def map_images[Result](
    function: Callable[[Any], Result], store: Store, rows: np.ndarray
) -> Iterator[Result | UnreadableError]:
    """`function` of each row's file or pixels, in order, or the error that names an image which cannot be read.

    Threads read the images. In a large job they hand them to processes, so `function` must be one that pickles.
    """
    count = min(cores(), len(rows) // IMAGES_A_WORKER, MOST_WORKERS)
    in_processes = count > (FEW_CORES if len(rows) < LONG_JOB else 1) and not isinstance(store, Arrays)
    idle = queue.SimpleQueue[workers.Call]()

    def apply(named: list[tuple[str, Any]]) -> list[Any]:
        if not in_processes:
            return _apply(function, named)
        call = idle.get()
        try:
            return call(_apply, function, named)
        finally:
            idle.put(call)

    def chunk(part: np.ndarray) -> list[Any]:
        results, named, size = list[Any](), [], 0
        for row in part.tolist():
            named.append((name := store.describe(row), raw := attempt(store.read, name, row)))
            size += len(raw) if isinstance(raw, bytes) else 0
            if size > CHUNK_BYTES:
                results, named, size = results + apply(named), [], 0
        return results + apply(named)

    with contextlib.ExitStack() as stack:
        for _ in range(count * in_processes):
            idle.put(stack.enter_context(workers.worker({"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})))
        length = max(CHUNK, store.block_size)
        parts = (rows[start : start + length] for start in range(0, len(rows), length))
        # With two threads a worker, one reads while the other's images are decoded.
        threads = max(2 * count * in_processes, READERS if cloud.is_remote(store.location) else 0)
        done = stack.enter_context(contextlib.closing(threaded_map(chunk, parts, 1, threads)))
        yield from itertools.chain.from_iterable(done)


def _apply(function: Callable[[Raw], Any], named: list[tuple[str, Any]]) -> list[Any]:
    return [raw if isinstance(raw, UnreadableError) else attempt(function, name, raw) for name, raw in named]


def attempt[Result](function: Callable[[Any], Result], name: str, argument: Any) -> Result | UnreadableError:
    """The function's result, or the error that says why the image called `name` cannot be read."""
    try:
        with reading(name):
            return function(argument)
    except UnreadableError as error:
        return error
