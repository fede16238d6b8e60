"""The verb `compare`: a row for each contender, with its difference from the baseline."""

import json
import math
import os
import re
import statistics
from collections.abc import Sequence
from typing import Any

from imgcls.config import code, flatten
from imgcls.config.schema import KEYS
from imgcls.config.tasks import METRICS
from imgcls.errors import UserError, suggestion
from imgcls.experiments.contenders import INITIAL_WEIGHTS, Contender, Score, gather, settings
from imgcls.experiments.differences import difference, same_examples
from imgcls.experiments.shared_tests import narrow_to_shared
from imgcls.experiments.sweeps.folder import direction
from imgcls.files import PathLike
from imgcls.outputs import output_file
from imgcls.reporting import plots, tables
from imgcls.reporting.notes import notes_on
from imgcls.summaries import leaked_count, pooled

SPLITS = ("validation", "test")
SHARES = "top[1-5]|balanced_accuracy|precision|recall|f1|map|exact_match|roc_auc|pr_auc"
MOST_UNEQUAL_LEAK = 0.02
OF_THE_POSITIVE = ("precision", "recall", "f1", "pr_auc")
COLUMNS = ("name", *SPLITS, "difference", "verdict", "runs", "parameters", "flops", "seconds")


class Comparison(list[dict[str, Any]]):
    """Rows that `pandas.DataFrame` takes as they are, with what a reader must know in `notes`."""

    def __init__(self, rows: list[dict[str, Any]], varied: list[str], metric: str, notes: list[str]) -> None:
        super().__init__(rows)
        self.varied, self.metric, self.notes = varied, metric, notes
        self.columns: list[str] | None = None  # those that the user has chosen

    def text(self, width: int = 80) -> str:
        """For a terminal of this many columns."""
        return tables.as_text(self.cells(), self.notes, width)

    def markdown(self) -> str:
        return tables.as_markdown(self.cells(), self.notes)

    def latex(self) -> str:
        return tables.as_latex(self.cells(), self.notes)

    def csv(self) -> str:
        """Every figure of the columns, unrounded."""
        parts = {"difference": ["compared_on", "difference", "low", "high"]}
        parts |= {split: [key for key in self[0] if key.startswith(split)] for split in SPLITS}
        keys = [key for name in self.columns for key in parts.get(name, [name])] if self.columns else list(self[0])
        return tables.as_csv([keys, *([row[key] for key in keys] for row in self)])

    def cells(self) -> list[list[str]]:
        """For people: a header and the rows, less the columns that are empty."""
        rows, unit = list(map(self._cells_of, self)), " (%)" if re.fullmatch(SHARES, self.metric) else ""
        heads = {split: f"{split} {self.metric}{unit}" for split in SPLITS}
        heads |= {f"{split}_without_copies": f"{split} without copies" for split in SPLITS}
        heads |= {"difference": "difference (95% interval)", "flops": "FLOPs"}
        keys_name_it = all(row["name"].startswith(tuple(f"{key}=" for key in self.varied)) for row in self)
        first = self.varied if keys_name_it and len(self.varied) == 1 else ["name"]
        usual = [*first, *SPLITS, "difference", "verdict", *self.varied, "runs", "parameters", "flops", "seconds"]
        names = [
            each
            for name in dict.fromkeys(self.columns or usual)
            for each in (name, f"{name}_without_copies")  # a leak is shown wherever its score is
            if each in (self.columns or ()) or any(row.get(each) for row in rows)
        ]
        return [[heads.get(name, name) for name in names], *([row[name] for name in names] for row in rows)]

    def _cells_of(self, row: dict[str, Any]) -> dict[str, str]:
        scale, digits = (100, 2) if re.fullmatch(SHARES, self.metric) else (1, 4)

        def number(value: float | None, sign: str = "") -> str:
            return "" if value is None else f"{scale * value:{sign}.{digits}f}"

        cells = {key: str(row[key]) for key in ("name", *self.varied, "runs", "verdict")}
        for split in SPLITS:
            share = row[f"{split}_leaked"]
            cells[split] = " ± ".join(filter(None, map(number, (row[split], row[f"{split}_spread"])))) + "*" * bool(
                share
            )
            cells[f"{split}_without_copies"] = number(row[f"{split}_without_copies"]) or "none left" * (share == 1)
        interval = "" if row["low"] is None else f" ({number(row['low'], '+')} to {number(row['high'], '+')})"
        return cells | {
            "difference": number(row["difference"], "+") + interval,
            "parameters": _short(row["parameters"]),
            "flops": _short(row["flops"]),
            "seconds": "" if row["seconds"] is None else f"{row['seconds']:,.1f}",
        }


def compare(
    *folders: PathLike | Sequence[PathLike],
    metric: str | None = None,
    baseline: str | None = None,
    curves: PathLike | None = None,
    scores: PathLike | None = None,
    against: str | None = None,
    columns: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare sweeps, runs, or folders of them. The baseline is the first, unless it is named.

    `curves` names a picture of learning curves, and `scores` one of the scores `against` a key that differs.
    `columns` are those that the tables show: any of COLUMNS, and keys of the config.
    """
    contenders = gather(
        [path for given in folders for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    )
    sources = {run.config.data.source for each in contenders for run in each.runs}
    pictures = [output_file(path, (".png", ".pdf", ".svg"), sources, overwrite) for path in (curves, scores)]
    if pictures[0] and pictures[0] == pictures[1]:
        raise UserError("The curves and the scores need two files.")
    finished, notes = [each for each in contenders if each.runs], []
    split = next((name for name in SPLITS if all(each.scores[name] for each in finished)), "validation")
    if shared := narrow_to_shared(finished, split, metric):
        split, (metric, count) = "test", shared
        notes.append(
            f"The runs held out different images. Their test scores are of the {count:,} that they share, "
            f"by {metric}, since a run keeps only which images it got right."
        )
    metric, names = _metric(metric, finished), [each.name for each in finished]
    if baseline is not None and baseline not in names:
        raise UserError(f"There is no finished {baseline!r} to be the baseline. {suggestion(baseline, names)}")
    first = finished[names.index(baseline)] if baseline else min(finished, key=lambda each: bool(each.problems))
    chosen = _chosen(columns)
    keys = _differing(contenders, [name for name in chosen if name not in COLUMNS])
    rows = [
        {"name": each.name, **own, **_figures(each, metric), **_against(each, first, split, metric)}
        for each, own in zip(contenders, keys, strict=True)
    ]
    if any(map(_positive_class, finished)):
        rows = [row | {"positive_class": _positive_class(each)} for row, each in zip(rows, contenders, strict=True)]
    comparison = Comparison(rows, list(keys[0]), metric, [*notes_on(contenders, rows, first, split, metric), *notes])
    comparison.columns = chosen or None
    if pictures[1]:
        scored = [
            (each, own) for each, own in zip(contenders, keys, strict=True) if _defined(each.scores[split], metric)
        ]
        if any(
            not same_examples(each.scores[split], scored[0][0].scores[split]) for each, _ in scored if not each.problems
        ):
            raise UserError("These runs were scored on different examples, so one picture would mislead.")
        plots.save_scores(pictures[1], scored, split, metric, against)
    if pictures[0]:
        plots.save_curves(pictures[0], finished, metric)
    return comparison


def _chosen(columns: str | Sequence[str] | None) -> list[str]:
    names = [name.strip().lower() for name in (columns.split(",") if isinstance(columns, str) else columns or ())]
    for name in names:
        if name not in (*COLUMNS, *KEYS) and name.rpartition(".")[0] not in code.KEYS.values():
            raise UserError(f"There is no column {name!r}. {suggestion(name, [*COLUMNS, *KEYS])}")
    return list(dict.fromkeys(names))


def _positive_class(contender: Contender) -> str | None:
    return next((each.metrics.get("positive_class") for scores in contender.scores.values() for each in scores), None)


def _metric(wanted: str | None, contenders: list[Contender]) -> str:
    scored = [score for each in contenders for scores in each.scores.values() for score in scores]
    if not scored:
        raise UserError("These runs have neither a validation nor a test score.")
    metric = wanted or contenders[0].metric or scored[0].run.config.eval.metric or METRICS[scored[0].metrics["task"]][0]
    known = list(
        dict.fromkeys(name for each in scored for name, value in each.metrics.items() if isinstance(value, float))
    )
    if metric not in known:
        raise UserError(f"The runs have no metric {metric!r}. {suggestion(metric, known)}")
    return metric


def _differing(contenders: list[Contender], wanted: list[str]) -> list[dict[str, Any]]:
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


def _defined(scores: list[Score], metric: str) -> list[float]:
    values = [score.metrics.get(metric) for score in scores]
    return [] if None in values else values  # type: ignore[return-value]


def _leaked(scores: list[Score]) -> float:
    """The share of the scored images that flatter the scores."""
    return sum(leaked_count(each.metrics) for each in scores) / sum(each.metrics["count"] for each in scores)


def _figures(contender: Contender, metric: str) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": len(contender.runs), "metric": metric}
    for split in SPLITS:
        values = _defined(contender.scores[split], metric)
        row[split] = statistics.fmean(values) if values else None
        row[f"{split}_spread"] = statistics.stdev(values) if len(values) > 1 else None
        whole = pooled([score.metrics for score in contender.scores[split]]) if values else None
        row[f"{split}_leaked"] = whole and _leaked(contender.scores[split])
        row[f"{split}_without_copies"] = whole and (whole.get("without_copies") or {}).get(metric)
    for name in ("parameters", "flops", "seconds"):
        values = [summary[name] for summary in contender.summaries if summary.get(name) is not None]
        row[name] = statistics.median_low(values) if values else None
    return row


def _against(contender: Contender, baseline: Contender, split: str, metric: str) -> dict[str, Any]:
    row = {"compared_on": split, "difference": None, "low": None, "high": None}
    ours, theirs = contender.scores[split], baseline.scores[split]
    if contender is baseline:
        return row | {"verdict": "baseline"}
    if contender.problems or baseline.problems:
        return row | {"verdict": "incomplete" if contender.problems else "not ranked: incomplete baseline"}
    if not (_defined(ours, metric) and _defined(theirs, metric)):
        return row | {"verdict": "not ranked: no such score"}
    if not same_examples(ours, theirs):
        return row | {"verdict": "not ranked: other examples"}
    if metric in OF_THE_POSITIVE and _positive_class(contender) != _positive_class(baseline):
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


def _short(count: int | None) -> str:
    if count is None:
        return ""
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.4g}{' kMGT'[power]}".strip()
