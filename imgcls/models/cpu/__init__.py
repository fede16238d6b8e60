"""Faster forms of operations for the CPU. `layers` chooses them, and tests hold them to the plain forms."""

import jax
from jax import Array

from imgcls.models.cpu.convolution import convolve
from imgcls.models.cpu.pooling import max_pool
from imgcls.runtime import devices

__all__ = ["convolve", "max_pool", "suits"]


def suits(x: Array) -> bool:
    """Not a batch of unknown size, as in an export, which may run anywhere."""
    return not jax.export.is_symbolic_dim(x.shape[0]) and devices.platform() == "cpu"
