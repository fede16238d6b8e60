"""The training loss: float32, summed over classes, averaged over examples."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from imgcls.config import Task
from imgcls.config.schema import Train
from imgcls.data.classes import Class
from imgcls.data.dataset import Split
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, suggestion

LossFunction = Callable[[Array, Array], Array]


def class_weights(options: Train, task: Task, classes: Sequence[Class], split: Split) -> np.ndarray:
    """`balanced` is scikit-learn's formula; in a multi-label task, a label's negatives over its positives."""
    if options.class_weights == "balanced":
        counts = split.class_counts()
        totals = len(split) - counts if task == "multilabel" else np.full_like(counts, len(split) / (counts > 0).sum())
        return np.divide(totals, counts, out=np.ones_like(counts), where=(counts > 0) & (totals > 0))
    weights = dict.fromkeys((entry.key for entry in classes), 1.0)
    for key, weight in (options.class_weights or {}).items():
        if key not in weights:
            raise UserError(f"train.class_weights: there is no class {key!r}. {suggestion(key, weights)}")
        weights[key] = weight
    return np.array(list(weights.values()))


def make_loss(task: Task, name: str, smoothing: float, weights: np.ndarray) -> LossFunction:
    """A function of logits and of targets `[examples, classes]`, which may be soft.

    A class's weight is on its share of each target. In a multi-label task, a label's weight is on its positives.
    """

    def loss(logits: Array, targets: Array) -> Array:
        logits = logits.astype(jnp.float32)
        if task == "multilabel":
            smooth = (1 - smoothing) * targets + smoothing / 2
            terms = weights * smooth * jnp.logaddexp(0, -logits) + (1 - smooth) * jnp.logaddexp(0, logits)
            return terms.sum(axis=1).mean()
        weight = (targets * weights).sum(axis=1)
        shares = targets * weights / jnp.where(weight > 0, weight, 1)[:, None]
        smooth = jnp.asarray(optax.smooth_labels(shares, smoothing))
        if name == "softmax":
            losses = optax.softmax_cross_entropy(logits, smooth)
        else:
            losses = optax.sigmoid_binary_cross_entropy(logits, smooth[:, 1:] if task == "binary" else smooth).sum(1)
        return (weight * losses).mean()

    return loss


def chosen_loss(options: Train, task: Task, name: str, weights: np.ndarray) -> LossFunction:
    """`make_loss`, or the user's own, which gives a loss for each example."""
    if not code.is_reference(options.loss):
        return make_loss(task, name, options.label_smoothing, weights)
    own = code.load(str(options.loss), options.loss_arguments, 2)

    def loss(logits: Array, targets: Array) -> Array:
        share = 2 if task == "multilabel" else targets.shape[1]
        smooth = (1 - options.label_smoothing) * targets + options.label_smoothing / share
        losses = own(logits.astype(jnp.float32), smooth[:, 1:] if task == "binary" else smooth)
        if jnp.shape(losses) != (len(logits),):
            raise UserError(f"{code.shown(options.loss)} must give one loss an example, not shape {jnp.shape(losses)}.")
        return (losses if task == "multilabel" else (targets * weights).sum(axis=1) * losses).mean()

    if task == "multilabel" and options.class_weights:
        raise UserError("A multi-label loss of your own must weigh its labels itself. Unset train.class_weights.")
    return loss
