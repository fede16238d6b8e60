"""Lists with no header: on each line an image, and perhaps its label and its split."""

import io
import re
import sys
from collections import Counter
from collections.abc import Sequence

from imgcls.data.listing import has_image_suffix
from imgcls.data.sources.split_names import SPLIT_WORD, split_of
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.flags import is_flag
from imgcls.data.tables.table import Cell
from imgcls.runtime.errors import UserError

OF_BOXES = re.compile("box|landmark", re.IGNORECASE)  # in the name of a file
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?")
_WORD = re.compile(r'"([^"]*)"|(\S+)')


def read_list(
    text: str, name: str, delimited: dict[int, list[str]] | None, spaces_in_paths: bool
) -> tuple[dict[str, list[Cell]], list[int], bool]:
    """The columns, each row's line, and whether a header named them. Without `delimited` rows, spaces separate."""
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    kept = ((number, line) for number, line in lines if line.strip() and not line.startswith("#"))
    rows = delimited or {number: _words(line, spaces_in_paths) for number, line in kept}
    first = next((number for number, row in rows.items() if any(map(has_image_suffix, row))), None)
    above = [number for number in rows if number < first] if first else list(rows)[:1]
    if not first and above and not (named_like(rows[above[0]], "image") or named_like(rows[above[0]], "id")):
        above = []
    titles = [rows.pop(number) for number in above]
    if not rows:
        raise UserError(f"{name} has no rows of data.")
    width, cells = max(map(len, rows.values())), list(rows.values())
    header = titles[-1] if titles else []
    header = ["path", *header] if len(header) == width - 1 > 1 else header
    has_header = len(set(header)) == len(header) == width and all(header)
    if not delimited and spaces_in_paths and not (has_header and width > 2) and not _are_columns(cells):
        has_splits = width > 2 and _are_splits([row[-1] for row in cells])
        cells = [
            [*_with_one_label(row[:-1]), row[-1]] if has_splits and row[1:] else _with_one_label(row) for row in cells
        ]
        width = max(map(len, cells))
        has_header = len(header) == width
    columns: list[list[Cell]] = [[sys.intern(row[n]) if n < len(row) else "" for row in cells] for n in range(width)]
    return dict(zip(header if has_header else _names(columns, name), columns, strict=True)), list(rows), has_header


def _words(line: str, spaces_in_paths: bool) -> list[str]:
    """A path may have spaces, up to its extension. A number before it is a column of its own."""
    words = [quoted or bare for quoted, bare in _WORD.findall(line)] if '"' in line else line.split()
    end = next((place for place, word in enumerate(words) if spaces_in_paths and has_image_suffix(word)), 0)
    start = next(place for place, word in enumerate(words) if place == end or not word.isdecimal())
    return [*words[:start], " ".join(words[start : end + 1]), *words[end + 1 :]]


def _are_columns(rows: list[list[str]]) -> bool:
    """Rather than the words of one label: all rows are as long, and end in numbers or splits."""
    return len(set(map(len, rows))) == 1 and all(
        _NUMBER.fullmatch(word) or SPLIT_WORD.fullmatch(word) or has_image_suffix(word)
        for word in {w for row in rows for w in row[2:]}
    )


def _are_splits(cells: Sequence[Cell]) -> bool:
    """Most are, so that a typing mistake is refused rather than the splits being lost. `train` alone may be a class."""
    counts = Counter(map(str, cells))
    words = [word for word in counts if SPLIT_WORD.fullmatch(word)]
    is_most = len(set(map(split_of, words))) > 1 and 2 * sum(counts[word] for word in words) > len(cells)
    return is_most or set(words) == counts.keys() - {""}


def _with_one_label(row: list[str]) -> list[str]:
    return [row[0], " ".join(row[1:])]


def _names(columns: list[list[Cell]], name: str) -> list[str]:
    """Columns are called by their place, from 1, unless their cells or the file's name show what they are."""
    names = [str(place + 1) for place in range(len(columns))]
    image = next((place for place, cells in enumerate(columns) if has_image_suffix(str(cells[0]))), 0)
    names[image], rest = "path", []
    for place, cells in enumerate(columns):
        distinct = set(map(str, cells)) - {""}
        is_counter = place < image and len(distinct) == len(cells) > 2
        if place == image or is_counter or not distinct:
            continue
        if "split" not in names and _are_splits(cells):
            names[place] = "split"
        else:
            rest.append(place)
    stem = re.split(r"[/\\]", name)[-1].lower()
    if len(rest) == 1 and "split" not in names and re.search("split|partition", stem) and not split_of(stem):
        names[rest[0]] = "split"
    elif len(rest) == 1 and re.search("identit|subject|patient|group", stem):
        names[rest[0]] = "group"
    elif rest and not OF_BOXES.search(stem) and not (len(rest) > 1 and all(is_flag(columns[n]) for n in rest)):
        names[next((place for place in rest if place > image), rest[0])] = "label"
    return names
