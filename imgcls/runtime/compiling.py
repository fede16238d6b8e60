"""The options that whole networks are compiled with."""

from collections.abc import Callable
from typing import Any

import jax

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
