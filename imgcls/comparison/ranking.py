"""From rows to a comparison: the split and the metric to rank by, each row's figures, and its verdict."""

import math
import re
import statistics
from typing import Any

from imgcls.comparison.columns import differing_keys
from imgcls.comparison.differences import difference, same_examples
from imgcls.comparison.notes import notes_on
from imgcls.comparison.rows import Row
from imgcls.comparison.shared_tests import narrow_to_shared
from imgcls.comparison.table import SHARES, SPLITS, Comparison
from imgcls.config.tasks import METRICS
from imgcls.evaluation.summaries import pooled
from imgcls.runs.sweep_folder import direction
from imgcls.runtime.errors import UserError, suggestion

MOST_UNEQUAL_LEAK = 0.02
OF_THE_POSITIVE = ("precision", "recall", "f1", "pr_auc")


def rank(rows: list[Row], metric: str | None, baseline: str | None, columns: list[str]) -> Comparison:
    finished = [row for row in rows if row.runs]
    split = next((name for name in SPLITS if all(row.scores[name] for row in finished)), "validation")
    if shared_metric := narrow_to_shared(finished, split, metric):
        split, metric = "test", shared_metric
    metric, names = _metric(metric, finished), [row.name for row in finished]
    if baseline is not None and baseline not in names:
        raise UserError(f"There is no finished {baseline!r} to be the baseline. {suggestion(baseline, names)}")
    first = finished[names.index(baseline)] if baseline else min(finished, key=lambda row: bool(row.problems))
    keys, records = differing_keys(rows, columns), []
    has_positive_class = any(row.positive_class for row in rows)
    for row, own in zip(rows, keys, strict=True):
        record = {"name": row.name, **own, **_figures(row, metric), **_against_baseline(row, first, split, metric)}
        records.append(record | {"positive_class": row.positive_class} if has_positive_class else record)
    return Comparison(records, list(keys[0]), metric, list(notes_on(rows, records, first, split, metric)), columns)


def _metric(wanted: str | None, rows: list[Row]) -> str:
    scores = [score for row in rows for score in row.all_scores]
    if not scores:
        raise UserError("These runs have neither a validation nor a test score.")
    metric = wanted or rows[0].metric or scores[0].run.config.eval.metric or METRICS[scores[0].metrics["task"]][0]
    known = dict.fromkeys(name for each in scores for name, value in each.metrics.items() if isinstance(value, float))
    if metric not in known:
        raise UserError(f"The runs have no metric {metric!r}. {suggestion(metric, known)}")
    return metric


def _figures(row: Row, metric: str) -> dict[str, Any]:
    record: dict[str, Any] = {"runs": len(row.runs), "metric": metric}
    for split in SPLITS:
        values = row.values(split, metric)
        record[split] = statistics.fmean(values) if values else None
        record[f"{split}_spread"] = statistics.stdev(values) if len(values) > 1 else None
        record[f"{split}_leaked"] = row.leaked(split) if values else None
        whole = pooled([score.metrics for score in row.scores[split]]) if values else {}
        record[f"{split}_without_copies"] = (whole.get("without_copies") or {}).get(metric)
    for name in ("parameters", "flops", "seconds"):
        values = [summary[name] for summary in row.summaries if summary.get(name) is not None]
        record[name] = statistics.median_low(values) if values else None
    return record


def _against_baseline(row: Row, baseline: Row, split: str, metric: str) -> dict[str, Any]:
    record = {"compared_on": split, "difference": None, "low": None, "high": None}
    if row is baseline:
        return record | {"verdict": "baseline"}
    if row.problems or baseline.problems:
        return record | {"verdict": "incomplete" if row.problems else "not ranked: incomplete baseline"}
    if not (row.values(split, metric) and baseline.values(split, metric)):
        return record | {"verdict": "not ranked: no such score"}
    if not same_examples(row.scores[split], baseline.scores[split]):
        return record | {"verdict": "not ranked: other examples"}
    if metric in OF_THE_POSITIVE and row.positive_class != baseline.positive_class:
        return record | {"verdict": "not ranked: other positive class"}
    if abs(row.leaked(split) - baseline.leaked(split)) > MOST_UNEQUAL_LEAK:
        return record | {"verdict": "not ranked: unequal leaks"}
    mean, margin, covers_training = difference(row.scores[split], baseline.scores[split], metric)
    if margin is None:
        return record | {"difference": mean, "verdict": "noise unknown"}
    verdict = ("better" if mean * direction(metric) > 0 else "worse") + ("" if covers_training else ", in one run")
    most = 1 if re.fullmatch(SHARES, metric) else math.inf
    interval = {"difference": mean, "low": max(mean - margin, -most), "high": min(mean + margin, most)}
    return record | interval | {"verdict": "within noise" if abs(mean) <= margin else verdict}
