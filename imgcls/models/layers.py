"""Layers that the families share. They compute in the type of their input; weights stay float32."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from imgcls.models import cpu
from imgcls.models.normalisation import BatchNorm
from imgcls.runtime.devices import pmap_axis
from imgcls.runtime.errors import UserError

HE_NORMAL = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
LECUN_NORMAL = nn.initializers.lecun_normal()


class Output(NamedTuple):
    logits: Array  # [batch, outputs], float32
    features: Array  # [batch, width], float32: what the head reads
    intermediates: dict[str, Array]  # by name, in the network's precision


Stages = Iterator[tuple[str, Array]]


class Network(nn.Module):
    """A family gives its `stages`; the linear head on top of them is the same for all. With 0 outputs, it has none."""

    outputs: int
    head_bias: float
    dtype: DTypeLike
    rematerialise: bool

    def stages(self, x: Array, train: bool) -> Stages:
        """Each result that is worth a name, in turn. The last is `features`."""
        raise NotImplementedError

    def head_initializer(self) -> nn.initializers.Initializer:
        return nn.initializers.normal(0.01)

    @nn.nowrap
    def block_type(self, block: type[nn.Module], *static: int) -> Any:
        """If asked, a block that keeps only its input for the backward pass. Its `static` arguments count from 1."""
        return nn.remat(block, static_argnums=static) if self.rematerialise else block

    @nn.compact
    def __call__(self, images: Array, train: bool = False, **requests: bool) -> Output:
        """`requests` ask for intermediates that cost extra, such as a ViT's `attention_maps=True`."""
        found = dict(self.stages(images.astype(self.dtype), train, **requests))
        features = found.pop("features").astype(jnp.float32)
        if not self.outputs:
            return Output(features[:, :0], features, found)
        bias = nn.initializers.constant(self.head_bias)
        head = nn.Dense(self.outputs, kernel_init=self.head_initializer(), bias_init=bias, name="head")
        return Output(head(features), features, found)


def convolve(
    x: Array,
    width: int,
    size: int,
    name: str,
    stride: int = 1,
    padding: int | None = None,
    bias: bool = False,
    initializer: nn.initializers.Initializer = HE_NORMAL,
) -> Array:
    """Padded alike on all sides, as in PyTorch. `SAME` would shift strided layers on even sizes."""
    padding = size // 2 if padding is None else padding
    _check_fit(x, size - 2 * padding)
    fast = (lambda x, kernel, *_, **__: cpu.convolve(x, kernel, stride, padding)) if cpu.suits(x) else None
    options: dict[str, Any] = {"use_bias": bias, "kernel_init": initializer, "conv_general_dilated": fast}
    return nn.Conv(width, (size, size), stride, padding, dtype=x.dtype, name=name, **options)(x)


def batch_norm(x: Array, train: bool, name: str, scale: float | None = 1.0, epsilon: float = 1e-5) -> Array:
    if train and x.size == x.shape[-1] and not pmap_axis():
        raise UserError(
            "BatchNorm would see one value a channel, and erase it. "
            "Raise train.batch_size or data.image_size, or lower train.accumulate."
        )
    return BatchNorm(epsilon, scale, name=name)(x, use_running_average=not train)


def layer_norm(x: Array, epsilon: float, name: str) -> Array:
    return nn.LayerNorm(epsilon=epsilon, dtype=x.dtype, name=name)(x)


def gelu(x: Array) -> Array:
    """The exact form, through erf as in PyTorch."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


def dense(
    x: Array, width: int, name: str, initializer: nn.initializers.Initializer = LECUN_NORMAL, bias: bool = True
) -> Array:
    return nn.Dense(width, use_bias=bias, kernel_init=initializer, dtype=x.dtype, name=name)(x)


def broadcast(weights: Array, shape: Sequence[Any], dtype: DTypeLike) -> Array:
    """Weights for each example, cast only then, so that their gradient is summed in float32."""
    return jnp.broadcast_to(weights, shape).astype(dtype)


def max_pool(x: Array, size: int, stride: int, padding: tuple[int, int] = (0, 0)) -> Array:
    _check_fit(x, size - sum(padding))
    if cpu.suits(x):
        return cpu.max_pool(x, size, stride, padding)
    return nn.max_pool(x, (size, size), (stride, stride), (padding, padding))


def drop(x: Array, rate: float, train: bool, shared: Sequence[int] = ()) -> Array:
    """One draw serves all along the `shared` axes."""
    return nn.Dropout(rate, broadcast_dims=shared, deterministic=not train)(x)


def drop_branch(x: Array, rate: float, train: bool) -> Array:
    """Stochastic depth (Huang et al., 2016): each example keeps or loses the whole branch."""
    return drop(x, rate, train, shared=range(1, x.ndim))


def branch_rates(last: float, count: int) -> list[float]:
    """Stochastic depth's rates, from 0 in the first block to `last`."""
    return [last * index / max(count - 1, 1) for index in range(count)]


def flatten(x: Array) -> Array:
    return x.reshape(x.shape[0], -1)


def _check_fit(x: Array, least: int) -> None:
    if min(x.shape[1:3]) < least:
        raise UserError("data.image_size is too small for this model: its layers shrink the image to nothing.")
