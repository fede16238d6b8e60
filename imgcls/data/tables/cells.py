"""Read the labels in one column: a name in each cell, or a list of them."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence

from imgcls.config import Task
from imgcls.data.labels import class_key
from imgcls.data.tables.columns import plain
from imgcls.data.tables.table import Table
from imgcls.runtime.errors import UserError, setting
from imgcls.runtime.progress import say

Labels = tuple[str, ...] | None  # of one row; None where it is blank

_QUOTED_LIST = re.compile(r"""[\[({]\s*['"].*|\[.*['"].*\]""", re.DOTALL)
_NUMBER_LIST = re.compile(r"\[[-+\d.e,\s]*\]")
_BRACKETS = re.compile(r"\[.*\]", re.DOTALL)
_PLURAL = re.compile("labels|classes|categories|tags|genres|targets")
_BOX = r"[^\s\d]\S*( -?[\d.]+){4}"
_BOXES = re.compile(rf"{_BOX}( {_BOX})*")
_BITS = {"0": False, "0.": False, "0.0": False, "1": True, "1.": True, "1.0": True}


def column_labels(table: Table, column: str, separator: str | None, task: Task | None) -> list[Labels]:
    cells = table.columns[column]
    distinct = {cell for cell in cells if isinstance(cell, str) and cell}
    if separator is None and holds_boxes(distinct):
        say(f"Reading the column {column!r} as labels with boxes, and leaving the boxes out.")
        return [tuple(dict.fromkeys(map(class_key, cell.split()[::5]))) or None for cell in table.text(column)]
    lists = {cell for cell in distinct if _QUOTED_LIST.fullmatch(cell) or _NUMBER_LIST.fullmatch(cell)}
    lists = set() if separator == "" else distinct if all(map(_BRACKETS.fullmatch, distinct)) else lists
    if separator is None and task in (None, "multilabel"):
        separator = _find_separator(distinct - lists, column, table.name, task)
    # -1 among class numbers marks a missing label. Beside 1 alone, or among words, it is a name.
    missing = {"", "-1"} if "0" in distinct and all(cell.isdecimal() for cell in distinct - {"-1"}) else {""}

    @functools.cache
    def labels(cell: str | tuple[str, ...]) -> Labels:
        names = cell if isinstance(cell, tuple) else _list(cell) if cell in lists else _split(cell, separator)
        blank = cell in missing or not all(name.strip() for name in names)
        return None if blank else tuple(class_key(name.strip()) for name in names)

    rows = []
    for row, cell in enumerate(cells):
        try:
            rows.append(labels(cell if isinstance(cell, str) else tuple(cell)))
        except (ValueError, SyntaxError, TypeError) as error:
            raise UserError(f"{table.describe(row)} has a list of labels that cannot be read: {cell}") from error
    return _from_vectors(rows, table, column)


def holds_boxes(cells: Collection[str]) -> bool:
    """Whether each cell is a label and four numbers, once or more."""
    return any(cells) and all(_BOXES.fullmatch(cell) for cell in cells if cell)


def _from_vectors(rows: list[Labels], table: Table, column: str) -> list[Labels]:
    """Lists of one length that hold only 0 and 1 mark classes by their place."""
    distinct = {row for row in rows if row is not None}
    lengths, values = set(map(len, distinct)), {value for row in distinct for value in row}
    if (
        len(lengths) != 1
        or max(lengths) < 2
        or not all(re.fullmatch(r"0|1|[01]\.\d*(e-\d+)?", each) for each in values)
    ):
        return rows
    if not values <= _BITS.keys():
        raise UserError(f"The column {column!r} of {table.name} holds soft labels, which only arrays and .npz can.")
    say(f"Reading the column {column!r} as 0/1 vectors. Classes are named by their place, from 0.")
    places = {row: tuple(str(place) for place, value in enumerate(row) if _BITS[value]) for row in distinct}
    return [row and places[row] for row in rows]


def _split(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()] or [""] if separator else [cell]


def _list(cell: str) -> Sequence[str]:
    """`['a', 'b']` as Python and JSON write it, `[1 2]` as NumPy does, or `[a, b]`."""
    if _NUMBER_LIST.fullmatch(cell):
        return cell[1:-1].replace(",", " ").split()
    if not _QUOTED_LIST.fullmatch(cell):
        return [part for part in cell[1:-1].split(",") if part.strip()]
    names = ast.literal_eval(cell)
    if isinstance(names, dict) or re.fullmatch(r"\[\s*('[^']*'\s+)+'[^']*'\s*\]", cell):  # Python joins 'a' 'b'
        raise ValueError(cell)
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _find_separator(cells: Collection[str], column: str, place: str, task: Task | None) -> str | None:
    """A mark separates labels if the column's name is plural, or if the parts between such marks recur."""
    plural = bool(_PLURAL.search(plain(column)))
    for separator in "|;,":
        compound = sorted(cell for cell in cells if separator in cell)
        if not compound:
            continue
        parts = {part for cell in compound for part in _split(cell, separator)}
        uses = Counter(part for cell in cells for part in set(_split(cell, separator)))
        recur, stand_alone = 2 * sum(uses[part] > 1 for part in parts) > len(parts), not parts.isdisjoint(cells)
        signs = plural + recur + stand_alone + (separator != ",")  # commas are common within names
        if task or (signs > 1 and (plural or recur)):
            say(f"Reading the column {column!r} as lists of labels, separated by {separator!r}.")
            return separator
        if signs:
            raise UserError(
                f"In {place}, {compound[0]!r} may be one label or several. For several, add "
                f"--config.data.label_separator='{separator}'; for one, --config.data.label_separator=''."
            )
    _refuse_spaced_labels(cells, place, plural or task is not None)
    return None


def _refuse_spaced_labels(cells: Collection[str], place: str, expected: bool) -> None:
    """Names often have spaces. Sets of labels differ in length, and make many cells out of few words."""
    sets = [cell.split() for cell in cells]
    uses = Counter(word for words in sets for word in set(words))
    recur = 2 * sum(count > 1 for count in uses.values()) > len(uses)
    if recur and (expected or (len(cells) > len(uses) and len(set(map(len, sets))) > 1)):
        raise UserError(
            f"In {place}, {max(sorted(cells), key=len)!r} may be one label or several. For {len(uses):,} labels, add "
            f"{setting('label_separator', ' ')}; for {len(cells):,} classes, {setting('label_separator', '')}"
        )
