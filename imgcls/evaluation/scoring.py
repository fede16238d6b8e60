"""Pass every example of a split through a classifier, exactly once."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcls import progress
from imgcls.classifier import Classifier
from imgcls.config import Task
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared
from imgcls.errors import UserError, listing
from imgcls.evaluation.metrics import Metrics, multilabel_metrics, single_label_metrics

__all__ = ["Metrics", "evaluate", "selection_metric"]

# What the best weights may be chosen by. The first is the default.
SELECTABLE = {
    "multiclass": ("top1", "loss", "balanced_accuracy", "f1"),
    "binary": ("top1", "loss", "balanced_accuracy", "f1", "roc_auc", "pr_auc"),
    "multilabel": ("map", "loss", "exact_match", "f1"),
}


def selection_metric(task: Task, wanted: str | None) -> str:
    if wanted and wanted not in SELECTABLE[task]:
        raise UserError(f"eval.metric {wanted!r} does not fit a {task} task. Choose from {listing(SELECTABLE[task])}.")
    return wanted or SELECTABLE[task][0]


def evaluate(classifier: Classifier, split: Split, images: Iterable[np.ndarray] | None = None) -> Metrics:
    """The split's labels must follow the classifier's classes. Give `images` if they are preprocessed already."""
    spec = classifier.spec

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        start = 0
        with progress.track("Evaluating", len(split)) as advance:
            for scores, _ in classifier.outputs(prepared(split, spec.preprocessing) if images is None else images):
                yield scores.astype(np.float64), split.labels[start : start + len(scores)].toarray()
                start += len(scores)
                advance(len(scores))

    if spec.task == "multilabel":
        metrics = multilabel_metrics(batches(), classifier.class_names)
    else:
        metrics = single_label_metrics(batches(), classifier.class_names, binary=spec.task == "binary")
    return {"task": spec.task, **metrics, "skipped": len(split.skipped)}
