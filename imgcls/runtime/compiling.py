"""How programs are compiled, and kept for the next command."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from imgcls.runtime import cache
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

CACHE_BYTES, CACHE_ENTRIES = 2**31, 500  # JAX reads about every entry whenever it adds one
LEAST_SECONDS = 0.05  # of a compilation that is worth keeping
CPU_OPTIONS = {
    # By default XLA orders a CPU's work so that much of it can overlap, which takes up to twice the memory.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # By default it aborts when one device has waited 40 s for another, as it may in a suspended process.
    "xla_cpu_collective_call_terminate_timeout_seconds": 10**7,
}


def jit(function: Callable[..., Any], platform: str, runs_once: bool = False, **keywords: Any) -> Any:
    """For a whole network. JAX takes options only where no other `jit` surrounds this one."""
    options = CPU_OPTIONS | ({"xla_backend_optimization_level": 1} if runs_once else {})
    return jax.jit(function, compiler_options=options if platform == "cpu" else None, **keywords)


@functools.cache
def use_cache() -> None:
    """Unless the user has given JAX a cache, or turned it off. It holds machine code, so no one else may write it."""
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] is not None or not settings["jax_enable_compilation_cache"]:
        return
    if jax.process_count() > 1:  # only the first would fill its own, and then leave the others to compile alone
        return
    try:
        folder = cache.private_folder("compiled")
        _tidy(folder)
    except (UserError, OSError) as error:
        say(f"Compiling without a cache. {error}")
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_SECONDS)
    compilation_cache.reset_cache()  # JAX may have compiled already, and found no cache then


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
