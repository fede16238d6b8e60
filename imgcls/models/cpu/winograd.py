"""3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications (Lavin and Gray, 2016).

Each 4×4 tile of the output is `OUT [(KERNEL w KERNELᵀ) ⊙ (IN x INᵀ)] OUTᵀ`, where x is the 6×6 tile around it.
Summed over channels, the product is 36 matrix multiplications. Each pass is `stored`, or XLA would compute it
again for every number of the next.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as stored

from imgcls.models.cpu.chunks import in_chunks

TILE, SPAN = 4, 6
POINTS = np.array([0, 3 / 4, -3 / 4, 3 / 2, -3 / 2])  # a fifth of the rounding error of the usual 0, ±1, ±2


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


IN, KERNEL, OUT = np.linalg.inv(_evaluation(SPAN)).T, _evaluation(3), _evaluation(TILE).T


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """With stride 1 and padding 1."""
    spread = _spread_kernel(kernel)
    return in_chunks(lambda x: (None, _gather(_spread(x, IN) @ spread, x.shape)), _numbers(x, kernel), x)[1]


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """The input's gradient is a convolution of the cotangent, and the kernel's shares its transform."""
    x, kernel = saved
    spread = _spread_kernel(kernel[::-1, ::-1].swapaxes(2, 3))

    def both(x: Array, cotangent: Array) -> tuple[Array, Array]:
        tiles = _spread(cotangent, IN)
        return jnp.einsum("pti,pto->pio", _spread(x, OUT.T), tiles), _gather(tiles @ spread, x.shape)

    products, x_gradient = in_chunks(both, _numbers(x, kernel), x, cotangent)
    return x_gradient, jnp.tensordot(np.kron(KERNEL, KERNEL).T[::-1].astype(x.dtype), products, 1).reshape(kernel.shape)


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _backward)


def _numbers(x: Array, kernel: Array) -> int:
    """Of an image's tiles. Wide layers count as small, since each chunk would read their large kernels again."""
    narrow, wide = sorted(kernel.shape[2:])
    return 1 if narrow * wide > 128**2 else x.shape[1] * x.shape[2] * wide * SPAN**2 // TILE**2


def _spread_kernel(kernel: Array) -> Array:
    return jnp.tensordot(np.kron(KERNEL, KERNEL).astype(kernel.dtype), kernel.reshape(9, *kernel.shape[2:]), 1)


def _spread(x: Array, matrix: np.ndarray) -> Array:
    """`[36, tiles, channels]`. A matrix of six columns reads each tile with its border."""
    _, rows, columns, channels = x.shape
    span, border = matrix.shape[1], (matrix.shape[1] - TILE) // 2
    x = stored(jnp.pad(x, ((0, 0), (border, border + -rows % TILE), (border, border + -columns % TILE), (0, 0))))
    x = stored(_mix(matrix, [x[:, start : start + rows : TILE] for start in range(span)], 2))
    across = [jnp.moveaxis(x[..., start : start + columns : TILE, :], 2, 0) for start in range(span)]
    return stored(_mix(matrix, across, 1)).reshape(SPAN**2, -1, channels)


def _gather(products: Array, shape: tuple[int, ...]) -> Array:
    """From `[36, tiles, channels]` back to images."""
    count, rows, columns, _ = shape
    products = products.reshape(SPAN, SPAN, count, -(-rows // TILE), -(-columns // TILE), -1)
    across = stored(_mix(OUT, [products[:, index] for index in range(SPAN)], 4))
    y = _mix(OUT, [across[index] for index in range(SPAN)], 2)
    return y.reshape(count, rows + -rows % TILE, columns + -columns % TILE, -1)[:, :rows, :columns]


def _mix(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """The matrix times the parts, along a new axis. As sums of products, it needs no copy of them."""
    columns = matrix.T.astype(parts[0].dtype).reshape(len(parts), -1, *[1] * (parts[0].ndim - axis))
    first, *rest = (jnp.expand_dims(part, axis) * column for part, column in zip(parts, columns, strict=True))
    return sum(rest, first)
