"""Work on threads, for readers and decoders that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 32)


def threaded_map(function: Callable[[Item], Result], items: Iterable[Item], chunk: int = 32) -> Iterator[Result]:
    """Like `map`, in order. It runs only a few chunks ahead of its consumer, so memory is bounded."""
    items = iter(items)
    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        while part := list(islice(items, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) > 2 * THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
