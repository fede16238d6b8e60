"""Tables of positions, `[rows * columns, width]`."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def sincos_positions(rows: int, columns: int, width: int) -> np.ndarray:
    """Sines and cosines of the column, then of the row."""
    y, x = np.mgrid[:rows, :columns].reshape(2, -1, 1) * 10_000.0 ** -np.linspace(0, 1, width // 4)
    return np.concatenate([np.sin(x), np.cos(x), np.sin(y), np.cos(y)], axis=1)


def resample(table: Array, old: tuple[int, int], new: tuple[int, int]) -> Array:
    """From one grid to another, by PyTorch's bicubic, which published weights expect."""
    if old == new:
        return table
    import cv2  # its cubic kernel is PyTorch's; JAX's and Pillow's is another

    down, across = (cv2.resize(np.eye(n), (n, m), interpolation=cv2.INTER_CUBIC) for n, m in zip(old, new, strict=True))
    grid = jnp.einsum("yr,xc,rcw->yxw", down, across, table.reshape(*old, -1), precision="highest")
    return grid.reshape(-1, table.shape[-1])
