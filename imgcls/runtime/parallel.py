"""Work on threads, for readers and decoders that release the GIL."""

import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, chain, islice
from typing import Any

MOST_THREADS = 32  # more would only queue for the GIL
READERS = 32  # threads for work that mostly waits for storage


@functools.cache
def cores() -> int:
    """That this process may use, by its affinity, its container's quota and what Slurm gave its task."""
    import joblib

    return min(joblib.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or sys.maxsize))


def ahead[Item](
    items: Iterator[Item], waiting: Callable[[], AbstractContextManager[Any]], count: int = 2
) -> Generator[Item]:
    """The `items`, of which a thread keeps `count` ready. A wait for one lies within `waiting`."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(list, islice(items, 1)) for _ in range(count))
        while True:
            with nullcontext() if pending[0].done() else waiting():
                found = pending.popleft().result()
            if not found:
                return
            pending.append(pool.submit(list, islice(items, 1)))
            yield from found


def threaded_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], chunk: int = 32, threads: int | None = None
) -> Generator[Result]:
    """Like `map`, in order. It runs only a few chunks ahead of its consumer, so memory is bounded."""
    threads = threads or min(cores(), MOST_THREADS)
    parts = (map(function, part) for part in batched(items, chunk, strict=False))
    with ThreadPoolExecutor(threads) as pool:
        yield from chain.from_iterable(pool.map(list, parts, buffersize=2 * threads))
