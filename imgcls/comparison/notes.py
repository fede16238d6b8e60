"""What the reader of a comparison must know."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imgcls.comparison.differences import COUNTED
from imgcls.comparison.rows import Row
from imgcls.data.lineage import LEAKED
from imgcls.runs.sweep_folder import tested_as_winners
from imgcls.runtime.errors import listing


def notes_on(rows: list[Row], records: list[dict[str, Any]], baseline: Row, split: str, metric: str) -> Iterator[str]:
    """The gravest first."""
    for name in ("validation", "test"):
        if shares := [record[f"{name}_leaked"] for record in records if record[f"{name}_leaked"]]:
            share = " to ".join(dict.fromkeys(f"{each:.1%}" for each in (min(shares), max(shares))))
            yield f"* Leak: {share} of the {name} images are {LEAKED}, which may flatter these scores."
    if positives := list(dict.fromkeys(record["positive_class"] for record in records if record.get("positive_class"))):
        yield f"The positive class is {' or '.join(map(repr, positives))}."
    folds = baseline.runs[0].config.data.folds and split == "validation"
    if any(record[f"{name}_spread"] is not None for record in records for name in ("validation", "test")):
        yield f"Scores are the mean ± the standard deviation over {'folds' if folds else 'seeds'}."
    if any(record["low"] is not None for record in records):
        seeds = ["seeds"] if len(baseline.runs) > 1 else []
        sources = ["folds"] if folds else seeds + (["examples"] if metric in COUNTED else [])
        yield (
            f"Differences are from {baseline.name!r} on {split}, paired over {' and '.join(sources)}. "
            "One whose interval includes 0 is within noise. Each interval stands alone: of twenty, expect one to miss."
        )
    if apart := [record["name"] for record in records if record["verdict"].endswith("other examples")]:
        yield f"{listing(apart)} and {baseline.name!r} were scored on different examples, and cannot be ranked."
    if any(record["verdict"].endswith(("unknown", "one run")) for record in records):
        yield "One run does not show how much another would differ. Use --seeds or --folds."
    for row in (row for row in rows if row.problems):
        yield f"{len(row.problems)} of the runs of {row.name!r} gave no score: {row.problems[0]}"
    for sweep in dict.fromkeys(row.sweep for row in rows if row.sweep):
        yield from _about_testing(sweep, [row for row in rows if row.sweep == sweep and not row.problems])
    if any(row.sweep for row in rows):
        yield "Of trials that share work, such as compiling or searching, the first pays for it in seconds."
    if (tests := baseline.scores["test"]) and tests[0].subset is not None:
        yield (
            f"The runs held out different images. Their test scores are of the {len(tests[0].subset):,} that they "
            f"share, by {metric}, since a run keeps only which images it got right."
        )


def _about_testing(sweep: Path, variants: list[Row]) -> Iterator[str]:
    tested, winners = [bool(each.scores["test"]) for each in variants], len(tested_as_winners(sweep))
    if sum(tested) > max(winners, 1) or (any(tested) and not winners):
        which = "every variant was" if all(tested) else f"{sum(tested)} variants were"
        yield f"In {sweep.name}, {which} tested after the sweep had ended. Test scores chose nothing."
    elif winners == 1 and any(tested):
        yield f"In {sweep.name}, only the variant that was best on validation has been tested."
    if winners > 1:
        yield f"{sweep.name} was changed after a test, and {winners} winners have been tested in turn."
