"""A table of text, whose rows know where they came from."""

import dataclasses
from collections.abc import Callable, Sequence

from imgcls.data.rows import Rows

Cell = str | list[str]  # blank is ""
# The columns that have each row's file, and the split whose table it came from. No table can have these names.
IMAGE, PART = "\0image", "\0part"


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, list[Cell]]
    describe: Callable[[int], str]  # how a message names a row
    has_header: bool = True

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), []))

    def text(self, column: str) -> list[str]:
        return [cell if isinstance(cell, str) else ", ".join(cell) for cell in self.columns[column]]

    def with_column(self, name: str, cells: Sequence[Cell]) -> Table:
        return dataclasses.replace(self, columns=self.columns | {name: list(cells)})

    def without(self, *names: str) -> Table:
        return dataclasses.replace(
            self, columns={name: cells for name, cells in self.columns.items() if name not in names}
        )

    def take(self, rows: Sequence[int]) -> Table:
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return dataclasses.replace(self, columns=columns, describe=lambda row: self.describe(rows[row]))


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
    rows = Rows(map(len, tables))
    for table, start in zip(tables, rows.starts, strict=False):
        for column, cells in table.columns.items():
            columns.setdefault(spellings.get(column.lower(), column), [""] * start).extend(cells)
        spellings = {column.lower(): column for column in columns}
        for cells in columns.values():
            cells.extend([""] * (start + len(table) - len(cells)))

    def describe(row: int) -> str:
        number, index = rows.locate(row)
        return tables[number].describe(index)

    return Table(name, columns, describe, any(table.has_header for table in tables))
