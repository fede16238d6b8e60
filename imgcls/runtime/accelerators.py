"""Notice when JAX would run on the CPU although there is, or should be, an accelerator."""

import functools
import os
import re
import shutil
import subprocess
from importlib.util import find_spec

from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

VARIABLE = "IMGCLS_ACCELERATOR"
CUDA_13_DRIVER = 580  # the first of NVIDIA's drivers that runs it
CUDA_13_CAPABILITY = 7.5  # and the oldest GPUs


def wanted() -> str | None:
    """`gpu` or `tpu`, if a launcher has asked its scheduler for one."""
    return os.environ.get(VARIABLE) or None


def require(platform: str) -> None:
    """Refuse to go on with the CPU where an accelerator is being paid for."""
    if (kind := wanted()) and platform == "cpu":
        extra = "'.[tpu]'" if kind == "tpu" else "'.[cuda13]' or '.[cuda]'"
        raise UserError(
            f"This job asked for a {kind.upper()} ({VARIABLE}={kind}), but JAX finds only a CPU. "
            f"Install imgcls as {extra}, and check that the job sees the driver and that JAX_PLATFORMS allows it."
        )


@functools.cache
def suggest_plugin() -> None:
    """Name the extra that would let JAX use this machine's NVIDIA GPU, unless the CPU was chosen."""
    has_plugin = any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
    if has_plugin or os.environ.get("JAX_PLATFORMS") == "cpu" or not shutil.which("nvidia-smi"):
        return
    command = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode == 0:
        found = re.match(r"(\d+)\S*, (\d+\.\d+)", answer.stdout)
        is_recent = found and int(found[1]) >= CUDA_13_DRIVER and float(found[2]) >= CUDA_13_CAPABILITY
        say(
            "This machine has an NVIDIA GPU, but JAX lacks its plugin, so training goes on with the CPU. "
            f"To use the GPU, run this in the clone of imgcls: pip install '.[{'cuda13' if is_recent else 'cuda'}]'"
        )
