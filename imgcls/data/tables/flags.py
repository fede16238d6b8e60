"""Labels as a column for each class, of 0 and 1 or of -1 and 1."""

from collections import Counter
from collections.abc import Sequence

from imgcls.data.labels import class_key
from imgcls.data.tables.cells import Labels
from imgcls.data.tables.table import Cell, Table
from imgcls.runtime.errors import UserError, setting

YES, NO, MINUS = {"1", "+1", "1.0", "1,0", "true", "yes"}, {"0", "0.0", "0,0", "false", "no"}, {"-1", "-1.0", "-1,0"}
BLANK = {"", "na", "n/a", "nan"}  # as R and NumPy write it too


def is_flag(cells: Sequence[Cell]) -> bool:
    """Nearly all 0, 1 or -1, so that a typing mistake is refused rather than the class being lost."""
    counts = Counter(cell.lower() if isinstance(cell, str) else "[]" for cell in cells)
    counts = Counter({word: count for word, count in counts.items() if word not in BLANK})
    flags = sum(counts[word] for word in YES | NO | MINUS)
    odd = counts.keys() - YES - NO - MINUS
    return flags > 0 and (not odd or (len(odd) == 1 and flags >= 0.75 * counts.total()))


def flag_labels(table: Table, columns: list[str], unsure: str | None) -> list[Labels]:
    """Each row's classes. -1 is no, unless the table has 0 or blanks too: then it is `unsure`, as they are."""
    cells = [["" if word in BLANK else word for word in map(str.lower, table.text(column))] for column in columns]
    filled = [row for row in zip(*cells, strict=True) if any(row)]
    signed = unsure is None and all(NO.isdisjoint(row) and "" not in row for row in filled)
    yes = YES | (MINUS if unsure == "positive" else set())
    known = YES | NO | (MINUS if signed else MINUS | {""} if unsure in ("negative", "positive") else set())
    keys, rows = list(map(class_key, columns)), list[Labels]()
    for row, words in enumerate(zip(*cells, strict=True)):
        if known.issuperset(words):
            rows.append(tuple(key for key, word in zip(keys, words, strict=True) if word in yes))
        elif not any(words) or (unsure == "skip" and (known | MINUS | {""}).issuperset(words)):
            rows.append(None)
        else:
            column, word = next(pair for pair in zip(columns, words, strict=True) if pair[1] not in known)
            hint = (
                f" To count blank cells and -1 as 0, add {setting('unsure_labels', 'negative')}; "
                "`positive` counts -1 as 1, and `skip` leaves such rows out."
            )
            raise UserError(
                f"{table.describe(row)} has {table.text(column)[row]!r} for {column!r}, where 0 or 1 belongs."
                + (hint if word in MINUS | {""} else "")
            )
    return rows
