"""Score a Classifier on a Split."""

from imgcls.evaluation.metrics import Metrics
from imgcls.evaluation.scoring import evaluate, judge, merit

__all__ = ["Metrics", "evaluate", "judge", "merit"]
