"""What the trials of a sweep make once and use many times. Outside a sweep nothing is kept."""

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator
from typing import Any

_shelves = contextvars.ContextVar[dict[str, dict[Hashable, Any]] | None]("shelves", default=None)


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    """Within it, in this thread, `shared` keeps what it makes."""
    with _shelves.set({}):
        yield


def is_sharing() -> bool:
    """For callers whose keys take time to make."""
    return _shelves.get() is not None


def shared[Value](kind: str, key: Hashable, make: Callable[[], Value], most: int = 2) -> Value:
    """Of each `kind`, the `most` that were used last are kept."""
    if (shelves := _shelves.get()) is None:
        return make()
    shelf = shelves.setdefault(kind, {})
    if key not in shelf and len(shelf) >= most:
        del shelf[next(iter(shelf))]
    shelf[key] = shelf.pop(key) if key in shelf else make()
    return shelf[key]
