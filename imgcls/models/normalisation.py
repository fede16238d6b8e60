"""BatchNorm (Ioffe and Szegedy, 2015), with the variables of Flax's."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from imgcls.runtime.devices import pmap_axis


class BatchNorm(nn.Module):
    """As one multiplication and addition. Flax's subtracts the mean first, and its gradient keeps that copy too.

    In training, `batch_stats` receives running statistics. Our step sets the `momentum` to 0, and averages them itself.
    """

    epsilon: float
    scale: float | None  # at the start; None for neither a scale nor a bias to learn
    momentum: float = 0.9

    @nn.compact
    def __call__(self, x: Array, *, use_running_average: bool) -> Array:
        wide, shape = x.astype(jnp.float32), x.shape[-1:]
        stored_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        stored_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, variance = stored_mean.value, stored_variance.value
        if not use_running_average:
            mean, square = (each.mean(axis=range(x.ndim - 1)) for each in (wide, wide * wide))
            if axis := pmap_axis():
                mean, square = jax.lax.pmean((mean, square), axis)
            variance = jnp.maximum(square - mean * mean, 0)
            if not self.is_initializing():
                for stored, latest in ((stored_mean, mean), (stored_variance, variance)):
                    stored.value = (
                        self.momentum * stored.value + (1 - self.momentum) * latest if self.momentum else latest
                    )
        factor, bias = jax.lax.rsqrt(variance + self.epsilon), jnp.zeros(shape)
        if self.scale is not None:
            factor *= self.param("scale", nn.initializers.constant(self.scale), shape)
            bias = self.param("bias", nn.initializers.zeros, shape)
        return (wide * factor + (bias - mean * factor)).astype(x.dtype)
