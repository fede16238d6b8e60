"""The groups of a table's rows: the column that says so, or else one that looks like an identity."""

import numpy as np

from imgcls.config import Data
from imgcls.data.labels import class_key
from imgcls.data.tables.cells import Labels
from imgcls.data.tables.columns import choose_column, named_like, plain
from imgcls.data.tables.flags import is_flag
from imgcls.data.tables.table import Table
from imgcls.runtime.errors import listing, setting
from imgcls.runtime.progress import say

_UNKNOWN = {"", "na", "n/a", "nan", "none", "null", "unknown", "?", "-", "-1"}


def find_group(table: Table, columns: list[str], options: Data) -> str | None:
    """The column that the config names, or that is plainly called a group. An empty name says that there is none."""
    named, candidates = options.group_column, named_like(columns, "group")
    if named == "" or (named is None and not candidates):
        return None
    return choose_column("group_column", named, candidates, columns, table.name)


def find_groups(table: Table, columns: list[str], labels: list[Labels], options: Data) -> np.ndarray | None:
    """Each row's group, or a blank. People go before things and coarse before fine; the next column fills blanks."""
    called = find_group(table, columns, options)
    if options.group_column is not None or (called and plain(called).startswith("group")):
        return np.array(_names(table, called), object) if called else None
    found = {called: _names(table, called)} if called else {}
    for column in named_like(columns, "identity"):
        cells = ["" if cell.lower() in _UNKNOWN else cell for cell in _names(table, column)]
        if column != called and not is_flag(cells) and _divides_a_class(cells, labels):
            found[column] = cells
    if not found:
        return None
    first, *rest = sorted(found, key=lambda column: (not named_like([column], "person"), len(set(found[column]))))
    groups, used = np.array(found[first], object), [first]
    for column in rest:
        if rows := [row for row in np.flatnonzero(groups == "").tolist() if found[column][row]]:
            groups[rows], used = [f"{column} {found[column][row]}" for row in rows], [*used, column]
    if used != [called]:
        say(f"Keeping the rows of each {listing(used)} in one split. To stop that, add {setting('group_column', '')}")
    return groups


def _names(table: Table, column: str) -> list[str]:
    return list(map(class_key, table.text(column)))


def _divides_a_class(cells: list[str], labels: list[Labels]) -> bool:
    """Otherwise it is the label itself, or coarser, and keeping it whole would hold out whole classes."""
    pairs = {pair for pair in zip(labels, cells, strict=True) if all(pair)}
    return len(pairs) > len(dict(pairs))
