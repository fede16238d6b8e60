"""Find a table's labels: one column of names, one of lists, or a 0/1 column for each class."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from imgcls.config import Data, Task
from imgcls.data.labels import class_key
from imgcls.data.tables.columns import choose_column, named_like, plain
from imgcls.data.tables.table import Cell, Table
from imgcls.errors import UserError, listing
from imgcls.progress import say

Labels = tuple[str, ...] | None  # of one row; None where it is blank

_YES, _NO = {"1", "1.0", "1,0", "true", "yes"}, {"0", "0.0", "0,0", "false", "no"}
_LIST = re.compile(r"""\[(\s*['"].*|[\d,\s]*)\]""", re.DOTALL)  # of quoted names, of numbers, or empty
_BRACKETS = re.compile(r"\[.*\]", re.DOTALL)
_PLURAL = re.compile("labels|classes|categories|tags|genres|targets")


def find_labels(
    table: Table, free: list[str], options: Data, task: Task | None
) -> tuple[list[str], list[Labels], bool]:
    """Among the `free` columns, those that hold labels; each row's labels; and whether the columns are classes."""
    flags = [column for column in free if _is_flag(table.columns[column])]
    if options.label_columns:
        wanted = flags if options.label_columns == ("*",) else options.label_columns
        chosen = [choose_column("label_columns", name, [], free, table.name) for name in wanted]
        return chosen, _from_flags(table, chosen), True
    candidates = named_like(free, "label")
    if not candidates and options.label_column is None:
        others = [column for column in free if column not in flags + named_like(free, "note") + named_like(free, "id")]
        rivals = [column for column in others if _repeats_names(table.text(column))]
        if len(flags) > 1 and not rivals:
            return flags, _from_flags(table, flags), True
        if len(flags) > 1:
            raise UserError(
                f"The labels of {table.name} may be the column {listing(rivals)}, or the 0/1 columns {listing(flags)}. "
                "Choose with --config.data.label_column=NAME, or take the latter with --config.data.label_columns='*'."
            )
        candidates = others + flags
    column = choose_column("label_column", options.label_column, candidates, free, table.name)
    if options.label_column is None and not named_like([column], "label"):
        say(f"Taking the labels from the column {column!r}.")
    return [column], _from_column(table, column, options.label_separator, task), False


def _is_flag(cells: Sequence[Cell]) -> bool:
    """Nearly all 0 or 1, so that a typing mistake is refused rather than the class being lost."""
    counts = Counter(cell.lower() if isinstance(cell, str) else "[]" for cell in cells if cell != "")
    flags = sum(counts[word] for word in _YES | _NO)
    odd = counts.keys() - _YES - _NO
    return flags > 0 and (not odd or (len(odd) == 1 and flags >= 0.75 * counts.total()))


def _repeats_names(cells: list[str]) -> bool:
    distinct = set(cells) - {""}
    is_numeric = all(re.fullmatch(r"[-+]?\d*[.,]\d+|\d{4,}", cell) for cell in distinct)
    return 1 < len(distinct) < sum(map(bool, cells)) and not is_numeric


def _from_flags(table: Table, columns: list[str]) -> list[Labels]:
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
    return rows


def _from_column(table: Table, column: str, separator: str | None, task: Task | None) -> list[Labels]:
    cells = table.columns[column]
    distinct = {cell for cell in cells if isinstance(cell, str) and cell}
    parse: Callable[[str], Sequence[str]]
    if separator is None and (any(map(_LIST.fullmatch, distinct)) or all(map(_BRACKETS.fullmatch, distinct))):
        parse = _bracketed
    else:
        if separator is None and task in (None, "multilabel"):
            separator = _find_separator(distinct, column, table.name, task)
        parse = functools.partial(_split, separator=separator)

    @functools.cache
    def labels(cell: str | tuple[str, ...]) -> Labels:
        names = parse(cell) if isinstance(cell, str) else cell
        blank = cell == "" or not all(name.strip() for name in names)
        return None if blank else tuple(class_key(name.strip()) for name in names)

    rows = []
    for row, cell in enumerate(cells):
        try:
            rows.append(labels(cell if isinstance(cell, str) else tuple(cell)))
        except (ValueError, SyntaxError) as error:
            raise UserError(f"{table.describe(row)} has a list of labels that cannot be read: {cell}") from error
    return rows


def _split(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()] or [""] if separator else [cell]


def _bracketed(cell: str) -> list[str]:
    """`['a', 'b']`, as Python and JSON write a list, or `[a, b]`; anything else is one label."""
    if not cell.startswith("["):
        return [cell]
    if not cell.endswith("]") or re.search(r"['\"]\s+['\"]", cell):  # Python would join 'a' 'b' into one
        raise ValueError(cell)
    if re.match(r"\[\s*['\"]", cell):
        return [str(name) for name in ast.literal_eval(cell)]
    return [part for part in cell[1:-1].split(",") if part.strip()]


def _find_separator(cells: Collection[str], column: str, place: str, task: Task | None) -> str | None:
    """A mark separates labels if most of the parts between such marks turn up in other cells too."""
    plural = bool(_PLURAL.search(plain(column)))
    for separator in "|;,":
        compound = sorted(cell for cell in cells if separator in cell)
        if not compound:
            continue
        parts = {part for cell in compound for part in _split(cell, separator)}
        uses = Counter(part for cell in cells for part in set(_split(cell, separator)))
        if task or 2 * sum(uses[part] > 1 for part in parts) > len(parts) or (plural and separator != ","):
            say(f"Reading the column {column!r} as lists of labels, separated by {separator!r}.")
            return separator
        if separator != "," or plural or not parts.isdisjoint(cells):
            raise UserError(
                f"In {place}, {compound[0]!r} may be one label or several. For several, add "
                f"--config.data.label_separator='{separator}'; for one, --config.data.label_separator=''."
            )
    return None
