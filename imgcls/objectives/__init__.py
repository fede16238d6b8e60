"""What training minimises. An objective is a function of `(model, batch, key)` that gives `(loss, measurements)`."""

from jax import Array

from imgcls.objectives.model import Batch, Measurements, Model

__all__ = ["Batch", "Measurements", "Model", "supervised"]


def supervised(model: Model, batch: Batch, key: Array) -> tuple[Array, Measurements]:
    """The loss of the model's logits against the labels. It is the default `train.objective`.

    Args:
      model: the network that is trained.
      batch: `images` `[batch, height, width, channels]`, augmented and normalised, and `targets` `[batch, classes]`.
      key: for random draws, of which this objective makes none.

    Returns:
      The mean loss, as the config's `train.loss` defines it, and no further measurements.

    Example:
      >>> def with_small_weights(model, batch, key):
      ...     loss, _ = supervised(model, batch, key)
      ...     penalty = optax.tree.norm(model.params, squared=True)
      ...     return loss + 1e-4 * penalty, {"penalty": penalty}
    """
    return model.loss(model(batch["images"]).logits, batch["targets"]), {}
