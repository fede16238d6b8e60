"""Find a table's labels: one column of names, one of lists, or a 0/1 column for each class."""

from collections import Counter
from collections.abc import Sequence

from imgcls.config import Data, Task
from imgcls.data.labels import class_key
from imgcls.data.tables.cells import Labels, column_labels
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.table import Cell, Table
from imgcls.errors import UserError, listing
from imgcls.progress import say

_YES, _NO = {"1", "1.0", "1,0", "true", "yes"}, {"0", "0.0", "0,0", "false", "no"}


def find_labels(
    table: Table, free: list[str], options: Data, task: Task | None
) -> tuple[list[str], list[Labels], bool]:
    """Among the `free` columns, those that hold labels; each row's labels; and whether the columns are classes."""
    if not free:
        raise UserError(f"{table.name} has no column of labels.")
    flags = [column for column in free if is_flag(table.columns[column])]
    if options.label_columns:
        wanted = flags if options.label_columns == ("*",) else options.label_columns
        return _from_flags(table, [choose_column("label_columns", name, [], free, table.name) for name in wanted], free)
    candidates = usual = named_like(free, "label")
    if options.label_column is None:
        others = [column for column in free if column not in flags + named_like(free, "note")]
        repeating = [column for column in others if _repeats(table.text(column))]
        # `target` among 0/1 columns may be a class like them; `label` may not.
        if len(flags) > 1 and all(each in flags and each.lower() != "label" for each in usual):
            if not (rivals := usual + repeating):
                return _from_flags(table, flags, free)
            raise UserError(
                f"The labels of {table.name} may be the column {listing(rivals)}, or the 0/1 columns {listing(flags)}. "
                "Choose with --config.data.label_column=NAME, or take the latter with --config.data.label_columns='*'."
            )
        candidates = usual or [each for each in others if each in repeating or not named_like([each], "id")] + flags
    column = choose_column("label_column", options.label_column, candidates, free, table.name)
    if options.label_column is None and not usual:
        say(f"Taking the labels from the column {column!r}.")
    return [column], column_labels(table, column, options.label_separator, task), False


def is_flag(cells: Sequence[Cell]) -> bool:
    """Nearly all 0 or 1, so that a typing mistake is refused rather than the class being lost."""
    counts = Counter(cell.lower() if isinstance(cell, str) else "[]" for cell in cells if cell != "")
    flags = sum(counts[word] for word in _YES | _NO)
    odd = counts.keys() - _YES - _NO
    return flags > 0 and (not odd or (len(odd) == 1 and flags >= 0.75 * counts.total()))


def _repeats(cells: list[str]) -> bool:
    return 1 < len(set(cells) - {""}) < sum(map(bool, cells))


def _from_flags(table: Table, columns: list[str], free: list[str]) -> tuple[list[str], list[Labels], bool]:
    if not columns:
        raise UserError(f"data.label_columns: {table.name} has no 0/1 columns.")
    rows: list[Labels] = []
    for row, cells in enumerate(zip(*map(table.text, columns), strict=True)):
        words = [cell.lower() for cell in cells]
        for column, cell in zip(columns, cells, strict=True) if any(cells) else ():
            if cell.lower() not in _YES and cell.lower() not in _NO:
                raise UserError(f"{table.describe(row)} has {cell!r} for {column!r}, where 0 or 1 belongs.")
        present = tuple(class_key(column) for column, word in zip(columns, words, strict=True) if word in _YES)
        rows.append(present if any(cells) else None)
    rest = [column for column in free if column not in columns]
    say(f"Taking the 0/1 columns {listing(columns, 30)} as classes{f', and not {listing(rest)}' if rest else ''}.")
    return columns, rows, True
