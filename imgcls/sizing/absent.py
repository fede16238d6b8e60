"""Compile for GPUs that are absent. It needs JAX's CUDA plugin, in a process that began with JAX_PLATFORMS=cpu."""

import jax
import numpy as np
from jax.experimental import topologies
from jax.experimental.compilation_cache import compilation_cache

from imgcls.runtime import devices
from imgcls.runtime.errors import UserError
from imgcls.sizing.hardware import GPU, Machines


def absent_target(machines: Machines) -> devices.Target:
    """Without cuDNN's attention, whose kernels are built by the driver. It turns the compilation cache off."""
    jax.config.update("jax_enable_compilation_cache", False)  # which could not load these programs again
    compilation_cache.reset_cache()
    try:
        found = topologies.get_topology_desc(
            platform="cuda",
            topology=f"{machines.hosts}x1x{machines.gpus_a_host}",
            target_config=_description(machines.gpu),
        )
    except NotImplementedError as error:
        raise UserError(
            "Compiling for a GPU needs JAX's CUDA plugin, which runs on Linux and needs no GPU. "
            "In the clone of imgcls, run: pip install '.[cuda13]'"
        ) from error
    return devices.Target(jax.sharding.Mesh(np.array(found.devices), (devices.BATCH_AXIS,)), "gpu")


def compiled(traced: jax.stages.Traced) -> jax.stages.Compiled:
    """With the options that keep XLA from looking for the device."""
    return traced.lower().compile({"xla_gpu_cudnn_deviceless_compilation_mode": "CUDNN_DEVICELESS_COMPILATION_ALWAYS"})


def _description(gpu: GPU) -> str:
    """A GpuTargetConfigProto, as text."""
    extension = "ACCELERATED_FEATURES" if gpu.capability >= 9 else "NONE"
    return f"""
        gpu_device_info {{
            cuda_compute_capability {{ major: {gpu.capability} feature_extension: {extension} }}
            device_memory_size: {gpu.memory} memory_bandwidth: {gpu.memory_bandwidth} l2_cache_size: {gpu.cache}
            core_count: {gpu.cores} fpus_per_core: {gpu.units_a_core} clock_rate_ghz: {gpu.gigahertz}
            shared_memory_per_core: {gpu.shared_memory} shared_memory_per_block_optin: {gpu.shared_memory - 1024}
            shared_memory_per_block: 49152 registers_per_core_limit: 65536 registers_per_block_limit: 65536
            threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
            block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64 device_address_bits: 64
            name: "{gpu.name}" driver_version: "13.0.0" runtime_version: "13.0.0" dnn_version: "9.29.0"
            collective_memory_granularity: 2097152 memory_bus_width: 5120
        }}
        platform_name: "CUDA" device_description_str: "{gpu.name}" dnn_version_info {{ major: 9 minor: 29 }}"""
