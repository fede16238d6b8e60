"""Pass every example of a split through a classifier, exactly once."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from imgcls.config.schema import Eval
from imgcls.data.dataset import Split
from imgcls.evaluation.metrics import Metrics, multilabel_metrics, single_label_metrics
from imgcls.evaluation.summaries import of_the_positive
from imgcls.inference.classifier import Classifier
from imgcls.inference.decisions import is_right, offsets, probabilities
from imgcls.inference.spec import Spec
from imgcls.runtime import code, progress
from imgcls.runtime.errors import UserError, listing

TAKEN_NAMES = (
    "top[1-5]|loss|ece|precision|recall|f1|balanced_accuracy|roc_auc|pr_auc|map|exact_match|"
    "task|count|skipped|split|trained_on|without_copies|class_names|per_class|confusion|positive_class"
)


def evaluate(classifier: Classifier, split: Split, images: Iterable[np.ndarray | None] | None = None) -> Metrics:
    """The split's labels must follow the classifier's classes. Give `images` if they have been read already."""
    return judge(classifier.spec, split, scores_of(classifier, split, images))


def scores_of(
    classifier: Classifier, split: Split, images: Iterable[np.ndarray | None] | None = None
) -> Iterator[np.ndarray]:
    with progress.track("Evaluating", len(split)) as advance:
        for batch, _ in classifier.outputs(classifier.read(split) if images is None else images):
            yield batch
            advance(len(batch))


def assess(
    spec: Spec, split: Split, scores: Iterable[np.ndarray], options: Eval, copies: np.ndarray
) -> tuple[Metrics, np.ndarray]:
    """As `judge`, with the metrics of the user's own evaluator; and whether each example was labelled rightly.

    If some examples are `copies` of training images, `without_copies` has the count and the figures of the others.
    """
    kept: list[np.ndarray] = []
    answers: list[np.ndarray] = []
    leaks = bool(copies.any())

    def noted() -> Iterator[np.ndarray]:
        for batch, targets in _with_targets(scores, split):
            answers.append(is_right(spec, batch, targets))
            if options.function or (leaks and not copies.all()):
                kept.append(batch)
            yield batch

    metrics = judge(spec, split, noted())
    if options.function:
        metrics |= own_metrics(options, probabilities(spec.task, np.concatenate(kept)), split.labels.toarray())
    metrics["without_copies"] = _of_some(spec, split, kept, ~copies) if leaks else None
    return metrics, np.concatenate(answers)


def _of_some(spec: Spec, split: Split, scores: list[np.ndarray], chosen: np.ndarray) -> Metrics:
    if not chosen.any():
        return {"count": 0}
    parts = zip(scores, np.split(chosen, np.cumsum(list(map(len, scores)))[:-1]), strict=True)
    metrics = judge(spec, split.take(np.flatnonzero(chosen)), (batch[part] for batch, part in parts if part.any()))
    return {"count": int(chosen.sum())} | {name: value for name, value in metrics.items() if isinstance(value, float)}


def own_metrics(options: Eval, predicted: np.ndarray, targets: np.ndarray) -> Metrics:
    found = code.load(str(options.function), options.arguments, 2)(predicted, targets)
    if not isinstance(found, dict) or any(np.ndim(value) for value in found.values()):
        raise UserError(f"{code.shown(options.function)} must give a dict from names to numbers.")
    if taken := sorted(filter(re.compile(TAKEN_NAMES).fullmatch, map(str, found))):
        raise UserError(f"{code.shown(options.function)} gives {listing(taken)}, as imgcls does. Choose another name.")
    return {str(name): float(value) if np.isfinite(value) else None for name, value in found.items()}


def judge(spec: Spec, split: Split, scores: Iterable[np.ndarray]) -> Metrics:
    """The metrics of the split's `scores`, which come in batches."""
    batches = ((batch.astype(np.float64), targets) for batch, targets in _with_targets(scores, split))
    names = [entry.name for entry in spec.classes]
    if spec.task == "multilabel":
        metrics = multilabel_metrics(batches, names, offsets(spec))
    else:
        metrics = single_label_metrics(batches, names, spec.task == "binary", offsets(spec))
    return {"task": spec.task, **metrics, "skipped": len(split.skipped)}


def _with_targets(scores: Iterable[np.ndarray], split: Split) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    start = 0
    for batch in scores:
        yield batch, split.labels[start : start + len(batch)].toarray()
        start += len(batch)


def merit(metrics: Metrics, name: str) -> tuple[float, float]:
    """Greater for the better by the metric `name`. A tie goes to the lower loss."""
    return 0 if name == "loss" else of_the_positive(metrics)[name] or 0, -metrics["loss"]
