"""Score a Classifier on a Split."""

from imgcls.evaluation.scoring import Metrics, evaluate, selection_metric

__all__ = ["Metrics", "evaluate", "selection_metric"]
