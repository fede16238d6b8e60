"""Pass every example of a split through a classifier, exactly once."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcls import progress
from imgcls.classifier import Classifier
from imgcls.data.dataset import Split
from imgcls.evaluation.metrics import Metrics, multilabel_metrics, single_label_metrics
from imgcls.spec import Spec


def evaluate(classifier: Classifier, split: Split, images: Iterable[np.ndarray | None] | None = None) -> Metrics:
    """The split's labels must follow the classifier's classes. Give `images` if they have been read already."""

    def scores() -> Iterator[np.ndarray]:
        with progress.track("Evaluating", len(split)) as advance:
            for batch, _ in classifier.outputs(classifier.read(split) if images is None else images):
                yield batch
                advance(len(batch))

    return judge(classifier.spec, split, scores())


def judge(spec: Spec, split: Split, scores: Iterable[np.ndarray]) -> Metrics:
    """The metrics of the split's `scores`, which come in batches."""

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        start = 0
        for batch in scores:
            yield batch.astype(np.float64), split.labels[start : start + len(batch)].toarray()
            start += len(batch)

    names = [entry.name for entry in spec.classes]
    if spec.task == "multilabel":
        metrics = multilabel_metrics(batches(), names)
    else:
        metrics = single_label_metrics(batches(), names, binary=spec.task == "binary")
    return {"task": spec.task, **metrics, "skipped": len(split.skipped)}


def merit(metrics: Metrics, name: str) -> tuple[float, float]:
    """Greater for the better by the metric `name`. A tie goes to the lower loss."""
    return 0 if name == "loss" else metrics[name] or 0, -metrics["loss"]
