"""What the trials of a sweep make once and use many times. Outside a sweep nothing is kept."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

Value = TypeVar("Value")

_shelves: dict[str, dict[Hashable, Any]] | None = None


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    global _shelves
    before, _shelves = _shelves, {}
    try:
        yield
    finally:
        _shelves = before


def is_sharing() -> bool:
    """For callers whose keys take time to make."""
    return _shelves is not None


def shared(kind: str, key: Hashable, make: Callable[[], Value], most: int = 2) -> Value:
    """Of each `kind`, the `most` that were used last are kept."""
    if _shelves is None:
        return make()
    shelf = _shelves.setdefault(kind, {})
    if key not in shelf and len(shelf) >= most:
        del shelf[next(iter(shelf))]
    shelf[key] = shelf.pop(key) if key in shelf else make()
    return shelf[key]
