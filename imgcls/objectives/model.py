"""The network that is being trained, as an objective sees it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from flax.core.tracers import current_trace
from jax import Array

from imgcls.models.layers import Network, Output
from imgcls.runtime.errors import UserError

Batch = dict[str, Array]  # `images`, and `targets` if the data has labels
Measurements = dict[str, Array]  # scalars to log, by name


@dataclasses.dataclass(frozen=True)
class Model:
    """A network bound to its variables. Call it as often as the objective needs.

    Attributes:
      loss: the config's loss, with its label smoothing and class weights. It takes logits and targets, both
        `[batch, classes]`, and gives their mean loss. In a binary task the logits are `[batch, 1]`.
    """

    network: Network
    variables: Any
    key: Array
    loss: Callable[[Array, Array], Array]
    mutable: tuple[str, ...] = ()  # the collections that a pass in training may change
    changes: list[Any] = dataclasses.field(default_factory=list)  # what each such pass made of them
    trace: Any = dataclasses.field(default_factory=current_trace)

    @property
    def params(self) -> Any:
        """The network's parameters. The loss is differentiated with respect to them."""
        return self.variables["params"]

    def __call__(self, images: Array, train: bool = True, **requests: bool) -> Output:
        """Run the network.

        Args:
          images: normalised floats, `[batch, height, width, channels]`.
          train: whether dropout draws a new mask, and BatchNorm uses and records the batch's statistics.
            Inside `jax.grad` or `jax.vmap`, a network with BatchNorm needs `train=False`.
          **requests: for intermediates that cost extra, such as a ViT's `attention_maps=True`.

        Returns:
          `.logits` `[batch, classes]`, `.features` `[batch, width]`, and `.intermediates` by name. A binary task has
          one logit, for its positive class.
        """
        apply: Any = self.network.apply
        if not train:
            return apply(self.variables, images, **requests)
        key = jax.random.fold_in(self.key, 1 + len(self.changes)) if self.changes else self.key
        keys = {"dropout": key, "params": jax.random.fold_in(key, 1)}  # Flax draws all other streams from the second
        output, changed = apply(self.variables, images, True, rngs=keys, mutable=self.mutable, **requests)
        if jax.tree.leaves(changed) and current_trace() != self.trace:
            raise UserError(
                "BatchNorm cannot record its statistics inside jax.grad or jax.vmap. Pass train=False there."
            )
        self.changes.append(changed)
        return output
