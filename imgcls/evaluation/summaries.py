"""Metrics as runs store them: their leak, their positive class, and the mean of several."""

import statistics
from typing import Any

Metrics = dict[str, Any]


def pooled(scores: list[Metrics]) -> Metrics:
    """The means of the figures and of the counts, and whatever else they agree on. It keeps their leak."""
    columns = {name: [each[name] for each in scores] for name in scores[0] if all(name in each for each in scores)}
    means = {name: values[0] for name, values in columns.items() if values.count(values[0]) == len(values)}
    means |= {name: statistics.fmean(values) for name, values in columns.items() if _all(float, values)}
    means |= {name: _rounded_up(values) for name, values in columns.items() if _all(int, values)}
    if any(each.get("without_copies") for each in scores):
        rests = [each.get("without_copies") or each for each in scores]
        figures = [{name: value for name, value in each.items() if isinstance(value, float)} for each in rests]
        count = means["count"] - _rounded_up(list(map(leaked_count, scores)))
        means["without_copies"] = pooled(list(filter(None, figures)) or [{}]) | {"count": count}
    return means


def leaked_count(metrics: Metrics) -> int:
    """How many of the scored images flatter the score. Before 0.5.0 only those that were trained on were counted."""
    rest = metrics.get("without_copies")
    return metrics["count"] - rest["count"] if rest else metrics.get("trained_on") or 0


def of_the_positive(metrics: Metrics) -> Metrics:
    """As they are today, from a binary task's before 0.5.0, whose precision, recall and F1 were means over both."""
    if metrics.get("task") != "binary" or "positive_class" in metrics:
        return metrics
    return metrics | positive_figures(metrics["per_class"]) | {"positive_class": metrics["class_names"][1]}


def positive_figures(per_class: Metrics) -> Metrics:
    """A class that occurs and is never predicted has a precision of 0."""
    occurs = per_class["f1"][1] is not None
    return {name: (per_class[name][1] or 0.0) if occurs else None for name in ("precision", "recall", "f1")}


def _all(kind: type, values: list[Any]) -> bool:
    return all(type(each) is kind for each in values)


def _rounded_up(counts: list[int]) -> int:
    """So that a leak in one run does not vanish."""
    return -(-sum(counts) // len(counts))
