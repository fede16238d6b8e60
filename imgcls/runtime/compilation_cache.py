"""Keep compiled programs for the next command. JAX's settings change only while a verb runs."""

import contextlib
import contextvars
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imgcls.runtime import cache
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

CACHE_BYTES, CACHE_ENTRIES = 2**31, 500  # JAX reads about every entry whenever it adds one
LEAST_SECONDS = 0.05  # of a compilation that is worth keeping

_undo = contextvars.ContextVar[contextlib.ExitStack | None]("undo", default=None)


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """Within it, the first use of the devices turns the cache on. So JAX is imported no earlier than it is needed."""
    with contextlib.ExitStack() as undo, _undo.set(undo):
        yield


def start() -> None:
    """Unless the user has given JAX a cache, or turned it off. It holds machine code, so no one else may write it."""
    import jax

    if (undo := _undo.get()) is None:
        return
    _undo.set(None)
    settings = jax.config.values
    is_chosen = settings["jax_compilation_cache_dir"] is not None or not settings["jax_enable_compilation_cache"]
    if is_chosen or jax.process_count() > 1:  # of several, only the first would fill its cache
        return
    try:
        _tidy(folder := cache.private_folder("compiled"))
    except (UserError, OSError) as error:
        say(f"Compiling without a cache. {error}")
        return
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": LEAST_SECONDS,
    }
    undo.callback(_configure, {name: settings[name] for name in ours})
    _configure(ours)


def _configure(settings: dict[str, Any]) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads the settings only once


def _tidy(folder: Path) -> None:
    """JAX writes a program and then its time of use. It would never replace one that was cut short or changed."""
    names = {path.name.removesuffix("-cache") for path in folder.glob("*-cache")}
    stamps = {path.name: path.stat() for path in folder.glob("*-*")}
    used = sorted(
        (stamp.st_mtime_ns, name)
        for name in names
        if (stamp := stamps.get(f"{name}-atime")) and stamp.st_size == 8
        if stamp.st_mtime_ns >= stamps[f"{name}-cache"].st_mtime_ns
    )
    for name in names - {name for _, name in used[-CACHE_ENTRIES:]}:
        for ending in ("cache", "atime"):
            (folder / f"{name}-{ending}").unlink(missing_ok=True)
