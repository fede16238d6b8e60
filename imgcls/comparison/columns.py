"""The columns of a comparison that are keys of the config: those that differ, and those that are asked for."""

import json
from collections.abc import Sequence
from typing import Any

from imgcls.comparison.rows import INITIAL_WEIGHTS, Row, settings
from imgcls.comparison.table import COLUMNS
from imgcls.config import flatten
from imgcls.config.schema import KEYS
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, suggestion


def parse_columns(columns: str | Sequence[str] | None) -> list[str]:
    names = [name.strip().lower() for name in (columns.split(",") if isinstance(columns, str) else columns or ())]
    for name in names:
        if name not in (*COLUMNS, *KEYS) and name.rpartition(".")[0] not in code.KEYS.values():
            raise UserError(f"There is no column {name!r}. {suggestion(name, [*COLUMNS, *KEYS])}")
    return list(dict.fromkeys(names))


def differing_keys(rows: list[Row], columns: list[str]) -> list[dict[str, Any]]:
    """Each row's values of the keys that are not the same in all, and of those among `columns`."""
    usual = next(settings(row.runs[0]) for row in rows if row.runs)
    values = [settings(row.runs[0]) if row.runs else usual | row.overrides for row in rows]
    keys = [key for key in dict.fromkeys(key for each in values for key in each) if _distinct(values, key) > 1]
    keys = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    if len({(each["init"], each[INITIAL_WEIGHTS]) for each in values}) == _distinct(values, "init"):
        keys = [key for key in keys if key != INITIAL_WEIGHTS]
    asked = [key for key in columns if key not in (*keys, *COLUMNS)]
    for own, row in zip(values, rows, strict=True):
        own |= {key: _of_all_runs(row, key) for key in asked if own.get(key) is None}
    short = [{key: code.shown(each.get(key)) for key in keys + asked} for each in values]
    # Two versions of one file are told apart by their digests.
    return [
        {key: _plain(own[key] if _distinct(short, key) == _distinct(values, key) else each.get(key)) for key in own}
        for own, each in zip(short, values, strict=True)
    ]


def _of_all_runs(row: Row, key: str) -> Any:
    """For a key that is no difference between rows, such as the seed; or the task, which the data may give."""
    found = [flatten(run.config.model_dump(mode="json")).get(key) for run in row.runs]
    if key == "task":
        found = [score.metrics["task"] for score in row.all_scores]
    return ", ".join(dict.fromkeys(map(str, found))) if len(set(map(str, found))) > 1 else next(iter(found), None)


def _distinct(values: list[dict[str, Any]], key: str) -> int:
    return len({str(each.get(key)) for each in values})


def _plain(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value
