"""Work on threads, for readers and decoders that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 32)


def ahead(
    items: Iterator[Item], waiting: Callable[[], AbstractContextManager[Any]], count: int = 2
) -> Generator[Item, None, None]:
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
