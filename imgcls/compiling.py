"""How programs are compiled, and kept for the next command."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from imgcls import files
from imgcls.errors import UserError
from imgcls.progress import say

CACHE_BYTES = 2**31
CPU_OPTIONS = {
    # By default XLA orders a CPU's work so that much of it can overlap, which takes up to twice the memory.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # By default it aborts when one device has waited 40 s for another, as it may in a suspended process.
    "xla_cpu_collective_call_terminate_timeout_seconds": 10**7,
}


def jit(function: Callable[..., Any], runs_once: bool = False, **keywords: Any) -> Any:
    """For a whole network. JAX takes options only where no other `jit` surrounds this one."""
    options = CPU_OPTIONS | ({"xla_backend_optimization_level": 1} if runs_once else {})
    return jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None, **keywords)


@functools.cache
def use_cache() -> None:
    """Unless the user has given JAX a cache, or turned it off. It holds machine code, so no one else may write it."""
    if jax.config.jax_compilation_cache_dir is not None or not jax.config.jax_enable_compilation_cache:
        return
    try:
        folder = files.private_folder("compiled")
        _remove_partial(folder)
    except (UserError, OSError) as error:
        say(f"Compiling without a cache. {error}")
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    for name, value in {"compilation_cache_max_size": CACHE_BYTES, "persistent_cache_min_compile_time_secs": 0}.items():
        if f"JAX_{name.upper()}" not in os.environ:
            jax.config.update(f"jax_{name}", value)
    compilation_cache.reset_cache()  # JAX may have compiled already, and found no cache then


def _remove_partial(folder: Path) -> None:
    """JAX writes a program and then its time of use. It would never replace one that a kill had cut short."""
    names = set(os.listdir(folder))
    for name in names:
        if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
            (folder / name).unlink(missing_ok=True)
