"""Which of a table's columns are its splits, and which may be its labels."""

import re
from collections import Counter

from imgcls.config import Data
from imgcls.data.sources.split_names import named_splits, split_of, under_usual_names
from imgcls.data.tables.columns import choose_column, named_like, plain
from imgcls.data.tables.flags import YES, is_flag
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.runtime.errors import UserError, setting
from imgcls.runtime.progress import say

_SPLIT_FLAG = re.compile(r"(is|in|for)?(train|val|test|holdout)(?:ing|id|idation)?(?:set|image|img)?")
_OF_SPLITS = re.compile(r".*(split|partition).*|train(val)?(or)?test")
_OF_FOLDS = re.compile(r"(k|cv)?fold(id|no|number|index)?")


def roles_of(table: Table, options: Data) -> set[str]:
    """Which of `label`, `split` and `group` the table plainly has."""
    columns = _own_columns(table)

    def has(named: str | None, otherwise: object) -> bool:
        return plain(named) in map(plain, columns) if named else bool(otherwise)

    flags = sum(is_flag(table.columns[column]) for column in possible_labels(table, options))
    named_label = options.label_column or next((name for name in options.label_columns or () if name != "*"), None)
    found = {
        "label": has(named_label, named_like(columns, "label") or named_like(columns, "finding") or flags > 1),
        "split": PART in table.columns
        or has(options.split_column, split_columns(table, options) or _resembling_splits(table, columns)),
        "group": has(options.group_column, named_like(columns, "group") or named_like(columns, "identity")),
    }
    return {role for role, present in found.items() if present}


def possible_labels(table: Table, options: Data) -> list[str]:
    """The columns that have no other evident use."""
    columns = _own_columns(table)
    taken = {
        options.split_column,
        options.group_column,
        *split_columns(table, options),
        *_resembling_splits(table, columns),
    }
    taken.update(*(named_like(columns, role) for role in ("group", "identity", "note", "id")))
    return [column for column in columns if column not in taken]


def find_splits(table: Table, columns: list[str], options: Data) -> tuple[str | None, list[str] | None]:
    """The one of `columns` that has the splits, if any, and each row's split. One that would be ignored is an error."""
    parts, named = table.text(PART) if PART in table.columns else None, options.split_column
    if named == "":
        return None, parts
    usual = [column for column in split_columns(table, options) if column in columns]
    if named or (usual and len(set(parts or ())) < 2):
        column = choose_column("split_column", named, usual, columns, table.name)
        cells = _as_splits(table, column, options)
        return column, [cell or part for cell, part in zip(cells, parts, strict=True)] if parts else cells
    for column in usual + _resembling_splits(table, columns):
        cells = _as_splits(table, column, options)
        pairs = {pair for pair in zip(parts or [""] * len(cells), cells, strict=True) if pair[1]}
        if len(pairs) > len(dict(pairs)):
            raise UserError(
                f"The column {column!r} of {table.name} looks like a split, and would not be used. To use it, add "
                f"{setting('split_column', column)}; to ignore it, {setting('split_column', '')}"
            )
    if len(set(parts or ())) < 2 and options.group_column is None and "group" not in roles_of(table, options):
        for column in (each for each in columns if _OF_FOLDS.fullmatch(plain(each)) and len(set(table.text(each))) > 1):
            raise UserError(
                f"The column {column!r} of {table.name} looks like folds, and would not be used. To keep each in one "
                f"split, add {setting('group_column', column)}; to ignore it, {setting('split_column', '')}"
            )
    return next(iter(usual), None), parts


def _own_columns(table: Table) -> list[str]:
    return [column for column in table.columns if column not in (IMAGE, PART)]


def split_columns(table: Table, options: Data) -> list[str]:
    """By name. One called `dataset` may as well say which clinic an image is from, so its cells must agree."""
    named = {part.lower() for part in named_splits(options).values()}
    return [
        column
        for column in named_like(_own_columns(table), "split")
        if plain(column) not in ("dataset", "set")
        or any(split_of(cell) or cell.lower() in named for cell in set(table.text(column)))
    ]


def _resembling_splits(table: Table, columns: list[str]) -> list[str]:
    """Columns such as `is_valid`, and those whose cells all name splits."""

    def resembles(column: str) -> bool:
        if (flag := _SPLIT_FLAG.fullmatch(plain(column))) and is_flag(table.columns[column]):
            return bool(flag[1] or named_like(columns, "label"))  # among 0/1 classes, `train` is a vehicle
        if _OF_SPLITS.fullmatch(plain(column)) and named_like(columns, "label"):
            return 1 < len(set(table.text(column))) < 6
        if not split_of(next((cell for cell in table.columns[column] if cell and isinstance(cell, str)), "")):
            return False
        cells = set(table.text(column)) - {""}
        return len(cells) < 6 and all(map(split_of, cells)) and len(set(map(split_of, cells))) > 1

    return [column for column in columns if column not in named_like(columns, "label") and resembles(column)]


def _as_splits(table: Table, column: str, options: Data) -> list[str]:
    """A column's cells under the usual names, where they have such a meaning and the config names none."""
    cells = table.text(column)
    if named_splits(options):
        return cells
    if (flag := _SPLIT_FLAG.fullmatch(plain(column))) and is_flag(cells):
        marked = flag[2].replace("holdout", "test")
        rest = "test" if marked == "train" else "train"
        return [cell and (marked if cell.lower() in YES else rest) for cell in cells]
    counts = Counter(cells)
    if counts.keys() == {"0", "1", "2"} and counts["0"] == max(counts.values()):
        say(f"Reading 0, 1 and 2 in the column {column!r} as train, validation and test.")
        return [("train", "validation", "test")[int(cell)] for cell in cells]
    names = under_usual_names(counts)
    return [names[cell] for cell in cells]
