"""A shallow CNN that learns small images in a few epochs, after the ideas of airbench (Jordan, 2024)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from imgcls.models.layers import Network, Stages, batch_norm, convolve, drop, gelu, max_pool

KERNEL_SIZE = 0.02  # the root mean square of every kernel at the start, so that one learning rate suits them all
FEATURE_SCALE = 1 / 16  # and the head too
OPPONENT_COLOURS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


def whiten(x: Array, train: bool) -> Array:
    """Sums and differences of neighbours and of colours, each scaled to a variance of 1, with both signs.

    In photographs these are close to the principal components of 2×2 patches, so nothing has to be fitted.
    """
    _, rows, columns, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
    patches = jnp.concatenate([x[:, y : y + rows, z : z + columns] for y, z in np.ndindex(2, 2)], axis=-1)
    neighbours = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    basis = np.kron(np.kron(neighbours, neighbours), OPPONENT_COLOURS if channels == 3 else np.eye(1))
    return batch_norm(patches @ np.vstack([basis, -basis]).T.astype(x.dtype), train, "whitening", None, epsilon=5e-4)


def passing_on(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    """A kernel whose first outputs copy the inputs. The others are random."""
    *_, inputs, outputs = shape
    identity = jnp.zeros(shape, dtype).at[1, 1].set(jnp.eye(inputs, outputs) * (9 * inputs) ** 0.5)
    return KERNEL_SIZE * jnp.where(
        jnp.arange(outputs) < inputs, identity, nn.initializers.normal(1.0)(key, shape, dtype)
    )


class QuickNet(Network):
    widths: tuple[int, ...]
    depth: int
    dropout: float

    def stages(self, x: Array, train: bool) -> Stages:
        x = gelu(whiten(x, train))
        for stage, width in enumerate(self.widths):
            for index in range(self.depth):
                x = convolve(x, width, 3, f"conv{stage}_{index}", initializer=passing_on)
                x = gelu(batch_norm(x if index else max_pool(x, 2, 2), train, f"norm{stage}_{index}"))
            yield f"stage{stage}", x
        yield "features", drop(x.max(axis=(1, 2)) * FEATURE_SCALE, self.dropout, train)
