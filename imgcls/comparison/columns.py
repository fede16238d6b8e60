"""What a row of a comparison holds: the keys that differ, its figures, and its verdict."""

import json
import math
import re
import statistics
from typing import Any

from imgcls.comparison.differences import difference, same_examples
from imgcls.comparison.rows import INITIAL_WEIGHTS, Contender, Score, settings
from imgcls.comparison.table import SHARES, SPLITS
from imgcls.config import flatten
from imgcls.evaluation.summaries import leaked_count, pooled
from imgcls.runs.sweep_folder import direction
from imgcls.runtime import code

MOST_UNEQUAL_LEAK = 0.02
OF_THE_POSITIVE = ("precision", "recall", "f1", "pr_auc")


def positive_class_of(contender: Contender) -> str | None:
    return next((each.metrics.get("positive_class") for scores in contender.scores.values() for each in scores), None)


def differing_keys(contenders: list[Contender], wanted: list[str]) -> list[dict[str, Any]]:
    """Each contender's values of the keys that are not the same in all, and of those that are `wanted`."""
    usual = next(settings(each.runs[0]) for each in contenders if each.runs)
    values = [settings(each.runs[0]) if each.runs else usual | each.overrides for each in contenders]
    keys = [key for key in dict.fromkeys(key for each in values for key in each) if _count(values, key) > 1]
    keys = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    if len({(each["init"], each[INITIAL_WEIGHTS]) for each in values}) == _count(values, "init"):
        keys = [key for key in keys if key != INITIAL_WEIGHTS]
    keys += (asked := [key for key in wanted if key not in keys])
    for own, contender in zip(values, contenders, strict=True):
        own |= {key: _of_all_runs(contender, key) for key in asked if own.get(key) is None}
    short = [{key: code.shown(each.get(key)) for key in keys} for each in values]
    # Two versions of one file are told apart by their digests.
    return [
        {key: _plain(own[key] if _count(short, key) == _count(values, key) else each.get(key)) for key in keys}
        for own, each in zip(short, values, strict=True)
    ]


def _of_all_runs(contender: Contender, key: str) -> Any:
    """For a key that is no difference between contenders, such as the seed; or the task, which the data may give."""
    found = [flatten(run.config.model_dump(mode="json")).get(key) for run in contender.runs]
    if key == "task":
        found = [score.metrics["task"] for scores in contender.scores.values() for score in scores]
    return ", ".join(dict.fromkeys(map(str, found))) if len(set(map(str, found))) > 1 else next(iter(found), None)


def _count(values: list[dict[str, Any]], key: str) -> int:
    return len({str(each.get(key)) for each in values})


def _plain(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def defined_scores(scores: list[Score], metric: str) -> list[float]:
    values = [score.metrics.get(metric) for score in scores]
    return [] if None in values else values  # type: ignore[return-value]


def _leaked(scores: list[Score]) -> float:
    """The share of the scored images that flatter the scores."""
    return sum(leaked_count(each.metrics) for each in scores) / sum(each.metrics["count"] for each in scores)


def figures_of(contender: Contender, metric: str) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": len(contender.runs), "metric": metric}
    for split in SPLITS:
        values = defined_scores(contender.scores[split], metric)
        row[split] = statistics.fmean(values) if values else None
        row[f"{split}_spread"] = statistics.stdev(values) if len(values) > 1 else None
        whole = pooled([score.metrics for score in contender.scores[split]]) if values else None
        row[f"{split}_leaked"] = whole and _leaked(contender.scores[split])
        row[f"{split}_without_copies"] = whole and (whole.get("without_copies") or {}).get(metric)
    for name in ("parameters", "flops", "seconds"):
        values = [summary[name] for summary in contender.summaries if summary.get(name) is not None]
        row[name] = statistics.median_low(values) if values else None
    return row


def against_baseline(contender: Contender, baseline: Contender, split: str, metric: str) -> dict[str, Any]:
    row = {"compared_on": split, "difference": None, "low": None, "high": None}
    ours, theirs = contender.scores[split], baseline.scores[split]
    if contender is baseline:
        return row | {"verdict": "baseline"}
    if contender.problems or baseline.problems:
        return row | {"verdict": "incomplete" if contender.problems else "not ranked: incomplete baseline"}
    if not (defined_scores(ours, metric) and defined_scores(theirs, metric)):
        return row | {"verdict": "not ranked: no such score"}
    if not same_examples(ours, theirs):
        return row | {"verdict": "not ranked: other examples"}
    if metric in OF_THE_POSITIVE and positive_class_of(contender) != positive_class_of(baseline):
        return row | {"verdict": "not ranked: other positive class"}
    if abs(_leaked(ours) - _leaked(theirs)) > MOST_UNEQUAL_LEAK:
        return row | {"verdict": "not ranked: unequal leaks"}
    mean, margin, covers_training = difference(ours, theirs, metric)
    if margin is None:
        return row | {"difference": mean, "verdict": "noise unknown"}
    verdict = ("better" if mean * direction(metric) > 0 else "worse") + ("" if covers_training else ", in one run")
    most = 1 if re.fullmatch(SHARES, metric) else math.inf
    interval = {"difference": mean, "low": max(mean - margin, -most), "high": min(mean + margin, most)}
    return row | interval | {"verdict": "within noise" if abs(mean) <= margin else verdict}
