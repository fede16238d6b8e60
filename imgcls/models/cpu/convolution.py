"""The fastest form of a convolution for each shape. Images are `[batch, rows, columns, channels]`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as stored

from imgcls.models.cpu import winograd
from imgcls.models.cpu.chunks import in_chunks
from imgcls.runtime import devices

LEAST_WIDTH = 24  # in fewer channels, Winograd's transforms cost more than they save


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    if len(x) % devices.target().mesh.size:  # such as the one image that draws the weights
        return _alone(stride, padding, x, kernel)
    return devices.on_each_device(lambda x: _alone(stride, padding, x, kernel), x)


@functools.partial(jax.jit, static_argnums=(0, 1))  # so that layers of one shape are traced once
def _alone(stride: int, padding: int, x: Array, kernel: Array) -> Array:
    # What comes before or after would be merged with the reshaping, and run at half the speed.
    return stored(_chosen(stored(x), kernel, stride, padding))


def _chosen(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    count, rows, columns, _ = x.shape
    size, (narrow, wide) = len(kernel), sorted(kernel.shape[2:])
    if (size, padding) == (1, 0):
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:3], -1)
    if (size, stride, padding) == (3, 1, 1) and min(rows, columns) > 2 and count * rows * columns >= wide:
        if narrow >= LEAST_WIDTH:
            # Its transforms would magnify the rounding of bfloat16.
            return winograd.convolve(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)
        if (2 * narrow >= LEAST_WIDTH or wide < LEAST_WIDTH) and columns % 2 == 0:
            pairs = x.reshape(count, rows, columns // 2, -1)
            return _chosen(pairs, _for_pairs(kernel), 1, 1).reshape(count, rows, columns, -1)
    return _direct(x, kernel, stride, padding)


def _for_pairs(kernel: Array) -> Array:
    """The same 3×3 convolution, for maps in which two neighbouring pixels count as one of twice the channels."""
    pair, read, written, tap = np.ix_(range(3), range(2), range(2), range(3))
    chosen = (2 * pair + read - written - 1 == tap).astype(kernel.dtype)
    return jnp.einsum("prwt,dtio->dpriwo", chosen, kernel).reshape(3, 3, 2 * kernel.shape[2], -1)


def _plain(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    if min(x.shape[1:3]) < len(kernel):  # XLA is ten times slower on a map smaller than its kernel
        x, padding = stored(_padded(x, padding)), 0
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, stored(kernel), (stride,) * 2, [(padding,) * 2] * 2, None, None, layout)


def _backward(stride: int, padding: int, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """XLA's own gradient of the kernel moves the batch to the last axis, which costs more than the product."""
    x, kernel = saved

    def product(x: Array, cotangent: Array) -> tuple[Array, None]:
        patches = _unfold(x, len(kernel), stride, padding)
        return jnp.matmul(patches.T, cotangent.reshape(len(patches), -1), preferred_element_type=jnp.float32), None

    kernel_gradient, _ = in_chunks(product, cotangent[0, ..., 0].size * kernel[..., 0].size, x, cotangent)
    if stride == 1:
        x_gradient = _plain(cotangent, kernel[::-1, ::-1].swapaxes(2, 3), 1, len(kernel) - 1 - padding)
    else:
        (x_gradient,) = jax.vjp(lambda x: _plain(x, kernel, stride, padding), x)[1](cotangent)
    return x_gradient, kernel_gradient.reshape(kernel.shape).astype(kernel.dtype)


_direct = jax.custom_vjp(_plain, nondiff_argnums=(2, 3))
_direct.defvjp(lambda x, kernel, *window: (_plain(x, kernel, *window), (x, kernel)), _backward)


def _unfold(x: Array, size: int, stride: int, padding: int) -> Array:
    """`[places, size * size * channels]`. Columns go first, so that rows are then copied in long runs."""
    x = _padded(x, padding)
    for axis in (2, 1):
        x, reach = stored(x), x.shape[axis] - size + 1
        x = jnp.stack([jax.lax.slice_in_dim(x, start, start + reach, stride, axis) for start in range(size)], 3)
        x = x.reshape(*x.shape[:3], -1)
    return x.reshape(-1, x.shape[-1])


def _padded(x: Array, padding: int) -> Array:
    return jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
