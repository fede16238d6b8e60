"""The verb `compare`: a row for each contender, with its difference from the baseline."""

import os
from collections.abc import Sequence

from imgcls.comparison import plots
from imgcls.comparison.columns import against_baseline, defined_scores, differing_keys, figures_of, positive_class_of
from imgcls.comparison.differences import same_examples
from imgcls.comparison.notes import notes_on
from imgcls.comparison.rows import Contender, gather
from imgcls.comparison.shared_tests import narrow_to_shared
from imgcls.comparison.table import COLUMNS, SPLITS, Comparison
from imgcls.config.schema import KEYS
from imgcls.config.tasks import METRICS
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, suggestion
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import output_file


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
    keys = differing_keys(contenders, [name for name in chosen if name not in COLUMNS])
    rows = [
        {"name": each.name, **own, **figures_of(each, metric), **against_baseline(each, first, split, metric)}
        for each, own in zip(contenders, keys, strict=True)
    ]
    if any(map(positive_class_of, finished)):
        rows = [row | {"positive_class": positive_class_of(each)} for row, each in zip(rows, contenders, strict=True)]
    comparison = Comparison(rows, list(keys[0]), metric, [*notes_on(contenders, rows, first, split, metric), *notes])
    comparison.columns = chosen or None
    if pictures[1]:
        scored = [
            (each, own)
            for each, own in zip(contenders, keys, strict=True)
            if defined_scores(each.scores[split], metric)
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
