"""Pass every example of a split through a classifier, exactly once."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcls import progress
from imgcls.classifier import Classifier
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared
from imgcls.evaluation.metrics import Metrics, multilabel_metrics, single_label_metrics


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
