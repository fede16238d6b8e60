"""The processes of a run, on JAX's distributed runtime. A lone process never imports JAX through here."""

import itertools
import json
import os
import sys
from typing import Any

from imgcls.runtime.errors import UserError

HEARTBEAT_SECONDS = 30  # after which a silent process counts as dead
JOINING_SECONDS = 600
PATIENCE_SECONDS = 7 * 24 * 3600  # for a live process that is still at work

index, count = 0, 1
_exchanges = itertools.count()


def join() -> None:
    """Meet the other processes that the environment names, or adopt a runtime that the caller has started."""
    global index, count
    options = runtime_options()
    if options is None and "jax" not in sys.modules:
        return
    import jax

    if options is not None and not jax.distributed.is_initialized():
        jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from `stopping`
        jax.distributed.initialize(
            **options, heartbeat_timeout_seconds=HEARTBEAT_SECONDS, initialization_timeout=JOINING_SECONDS
        )
        _keep_stdout_for_results()
        if options.get("coordinator_bind_address"):
            _keep_cpus_on_loopback()
    if jax.distributed.is_initialized():
        index, count = jax.process_index(), jax.process_count()


def runtime_options() -> dict[str, Any] | None:
    """JAX's detection probes for cloud metadata, and under Slurm takes one GPU a task. So it runs only on request."""
    address = os.environ.get("IMGCLS_COORDINATOR")
    if address in (None, "", "detect"):
        return {} if address else None
    try:
        number, total = int(os.environ["IMGCLS_PROCESS"]), int(os.environ["IMGCLS_PROCESSES"])
    except (KeyError, ValueError) as error:
        raise UserError("IMGCLS_COORDINATOR needs numbers in IMGCLS_PROCESS and IMGCLS_PROCESSES.") from error
    if ":" not in address or not 0 <= number < total:
        raise UserError("IMGCLS_COORDINATOR is HOST:PORT, and IMGCLS_PROCESS counts from 0 to below IMGCLS_PROCESSES.")
    return {
        "coordinator_address": address,
        "coordinator_bind_address": address if address.startswith(("127.", "localhost:", "[::1]")) else None,
        "num_processes": total,
        "process_id": number,
        "cluster_detection_method": "deactivate",
    }


def _keep_stdout_for_results() -> None:
    """Gloo announces each connection there, from C++. Python keeps the real stream, and the rest goes to stderr."""
    sys.stdout.flush()
    if sys.stdout is sys.__stdout__:
        sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, errors="backslashreplace")
        os.dup2(2, 1)


def _keep_cpus_on_loopback() -> None:
    """JAX has no option for it: its CPU collectives would listen on the address of the machine's name."""
    from jax._src import xla_bridge
    from jax._src.lib import _jax

    def client() -> Any:
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(store(), hostname="127.0.0.1"))

    xla_bridge.register_backend_factory("cpu", client, priority=0, fail_quietly=False)


def share(total: int) -> slice:
    """This process's stretch of so many items."""
    return slice(total * index // count, total * (index + 1) // count)


def gather_bytes(value: bytes, name: str | None = None, seconds: float = PATIENCE_SECONDS) -> list[bytes]:
    """Every process's value, in order. All must call it alike. Only the main thread may leave out the `name`."""
    if count == 1:
        return [value]
    key = f"imgcls/{name or next(_exchanges)}"
    store().key_value_set_bytes(f"{key}/{index}", value)
    return [store().blocking_key_value_get_bytes(f"{key}/{each}", int(1000 * seconds)) for each in range(count)]


def gather(value: Any = None) -> list[Any]:
    """As `gather_bytes`, for what JSON can hold. Without a value, it only waits for all to arrive."""
    return [value] if count == 1 else list(map(json.loads, gather_bytes(json.dumps(value).encode())))


def store() -> Any:
    """The runtime's keys and values. Unlike the devices' collectives, any thread may use them at any time."""
    from jax._src.distributed import global_state

    return global_state.client


def hosts_the_runtime() -> bool:
    """On a TPU pod, that need not be the process whose index is 0."""
    return count > 1 and sys.modules["jax._src.distributed"].global_state.service is not None
