"""Read CSV, TSV and JSON Lines as people and spreadsheets write them."""

import csv
import io
import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from imgcls.data.listing import has_image_suffix
from imgcls.data.tables.columns import USUAL_NAMES, named_like
from imgcls.data.tables.lists import read_list
from imgcls.data.tables.table import Cell, Table, as_cell
from imgcls.runtime.errors import UserError, setting

SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson")
LIST_SUFFIXES = (".txt", ".lst", ".list")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 30  # rows that are not empty


class _Header(NamedTuple):
    merit: tuple[int, ...]
    delimiter: str
    line: int
    names: list[str]


def read_table(path: str, data: bytes, encoding: str | None, spaces_in_paths: bool = True) -> Table:
    """The table whose file, at `path`, has these bytes. In a list, the words before an image may be its path."""
    text, has_header = _decode(path, data, encoding), True
    if path.lower().endswith((".jsonl", ".ndjson")):
        columns, lines = _json_lines(text, path)
    elif header := _find_header(text, path):
        columns, lines = _delimited(text, header, path)
    else:
        columns, lines, has_header = read_list(text, path, _delimited_rows(text, path), spaces_in_paths)
    if not lines:
        raise UserError(f"{path} has no rows of data.")
    return Table(path, columns, lambda row: f"{path}, line {lines[row]},", has_header)


def _decode(path: str, data: bytes, encoding: str | None) -> str:
    step = "Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its encoding, as with "
    step += setting("encoding", "utf-16" if b"\0" in data else "cp1252")
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise UserError(f"data.encoding: there is no text encoding {encoding!r}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not {encoding or 'UTF-8'}. {step}") from error
    if "\0" in text:
        raise UserError(f"{path} is not {encoding or 'UTF-8'} text. {step}")
    return text


def _delimited_rows(text: str, path: str) -> dict[int, list[str]] | None:
    """A list's rows by line, if a delimiter follows the image on most of them; None if spaces do."""
    for delimiter in "\t;,|":
        rows = list(itertools.islice(_rows(text[:1_000_000], delimiter, 1, None), HEADER_WITHIN))
        if not _is_spaced(rows) and 2 * sum(len(row) > 1 for _, row in rows) > len(rows):
            return dict(_rows(text, delimiter, 1, path))
    return None


def _json_lines(text: str, path: str) -> tuple[dict[str, list[Cell]], list[int]]:
    columns: dict[str, list[Cell]] = {}
    lines: list[int] = []
    if text.lstrip().startswith("["):
        raise UserError(f"{path} is one JSON array. Give each image one object on one line.")
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except ValueError as error:
            raise UserError(f"{path}, line {number}, is not JSON: {getattr(error, 'msg', error)}.") from error
        if not isinstance(row, dict):
            raise UserError(f"{path}, line {number}, is not a JSON object. Give each image one object on one line.")
        for name in row:
            if name not in columns:
                columns[name] = [""] * len(lines)
        for name, cells in columns.items():
            cells.append(as_cell(row.get(name)))
        lines.append(number)
    return columns, lines


def _delimited(text: str, header: _Header, path: str) -> tuple[dict[str, list[Cell]], list[int]]:
    named = {place: name for place, name in enumerate(header.names) if name}
    for name, count in Counter(named.values()).most_common(1):
        if count > 1:
            raise UserError(f"{path}, line {header.line}, names {count} columns {name!r}.")
    columns: dict[str, list[Cell]] = {name: [] for name in named.values()}
    lines, width = [], max(named) + 1
    for line, row in _rows(text, header.delimiter, header.line, path):
        if row == header.names:  # the header itself, or that of a second table pasted below
            continue
        if any(row[width:]):
            raise UserError(
                f"{path}, line {line}, has more cells than its header has names. "
                f"Put quotes around a cell that contains {header.delimiter!r}."
            )
        for place, name in named.items():
            columns[name].append(sys.intern(row[place]) if place < len(row) else "")
        lines.append(line)
    return columns, lines


def _rows(text: str, delimiter: str, start: int, path: str | None) -> Iterator[tuple[int, list[str]]]:
    """Rows that are neither empty nor comments, from line `start`. Given a `path`, broken quotes are an error."""
    lines = itertools.islice(io.StringIO(text, newline=""), start - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=path is not None)
    line = start
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not (len(cells) == 1 and cells[0].startswith("# ")):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        if path:
            raise UserError(f"{path}, line {line}, has a quote that is open or misplaced: {error}.") from error


def _find_header(text: str, path: str) -> _Header | None:
    """Above the first file name, the row with the most usual column names; else the first that spans the table."""
    candidates, is_csv = [], path.lower().endswith(".csv")
    for delimiter in DELIMITERS:
        rows = list(itertools.islice(_rows(text[:1_000_000], delimiter, 1, None), HEADER_WITHIN))
        widths = Counter(len(row) for _, row in rows)
        has_files = any(has_image_suffix(cell) for _, row in rows for cell in row)
        for line, row in itertools.takewhile(lambda entry: not any(map(has_image_suffix, entry[1])), rows):
            if sum(map(bool, row)) > 1 or (max(widths) == 1 and named_like(row, "image") + named_like(row, "id")):
                usual = sum(bool(named_like(row, role)) for role in USUAL_NAMES if role not in ("note", "person"))
                names_one = named_like(row, "image") or named_like(row, "id")
                is_likely = names_one or (has_files and widths[len(row)] > 1) or (is_csv and not _recurs(row, rows))
                if is_likely and not _is_spaced(rows) and not (row[0].startswith("#") and not names_one):
                    candidates.append(_Header((len(row) > 1, usual, widths[len(row)], -line), delimiter, line, row))
    return max(candidates, default=None)


def _recurs(row: list[str], rows: list[tuple[int, list[str]]]) -> bool:
    """Whether a cell comes again in its column, as a label does and the name of a column does not."""
    return any(
        cell and cell == each for _, other in rows if other != row for cell, each in zip(row, other, strict=False)
    )


def _is_spaced(rows: list[tuple[int, list[str]]]) -> bool:
    """Whether spaces are what separates a file's name from the rest."""
    words = [word for _, row in rows if not any(map(has_image_suffix, row)) for word in row[0].split()[:-1]]
    return 2 * sum(map(has_image_suffix, words)) > len(rows)
