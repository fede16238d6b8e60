"""A table of text, whose rows know where they came from."""

import dataclasses
from collections.abc import Callable, Sequence

from imgcls.data.rows import Rows

Cell = str | list[str]  # blank is ""


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, list[Cell]]
    describe: Callable[[int], str]  # how a message names a row

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), []))

    def text(self, column: str) -> list[str]:
        return [cell if isinstance(cell, str) else ", ".join(cell) for cell in self.columns[column]]


def as_cell(value: object) -> Cell:
    if isinstance(value, list):
        return [str(as_cell(item)) for item in value]
    return (
        "" if value is None or value != value else str(value).lower() if isinstance(value, bool) else str(value).strip()
    )


def concatenate(name: str, tables: Sequence[Table]) -> Table:
    """Columns are matched whatever their letter case, and are blank where a table lacks them."""
    columns: dict[str, list[Cell]] = {}
    spellings: dict[str, str] = {}
    count = 0
    for table in tables:
        for column, cells in table.columns.items():
            columns.setdefault(spellings.get(column.lower(), column), [""] * count).extend(cells)
        spellings = {column.lower(): column for column in columns}
        count += len(table)
        for cells in columns.values():
            cells.extend([""] * (count - len(cells)))

    rows = Rows(map(len, tables))

    def describe(row: int) -> str:
        number, index = rows.locate(row)
        return tables[number].describe(index)

    return Table(name, columns, describe)
