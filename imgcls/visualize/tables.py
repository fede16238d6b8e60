"""Rows as plain text, Markdown, LaTeX and CSV, in each of which text stays text."""

import csv
import io
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.cells import cell_len

from imgcls.runtime.errors import printable, printable_lines

Cells = Sequence[Sequence[str]]  # a header, and then the rows
Line = tuple[str, ...]

# In digits of LaTeX's \footnotesize, and in its lines: what the text block of an article holds.
PAGE_WIDTH, PAGE_LINES = 78, 40

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"×": r"$\times$", '"': "''"} | {character: f"\\{character}" for character in "#$%&_{}"}
_SET_WIDTHS = {
    character: width
    for characters, width in {"MW": 2.1, "mw%&#@+=<>±×": 1.7, "0123456789aceoz": 1.0, " .,:()-filjrst": 0.8}.items()
    for character in characters
}


def as_text(cells: Cells, notes: Iterable[str], width: int = 80) -> str:
    """No line is wider than `width`. Columns that do not fit go into a further table below."""
    paragraphs = []
    for head, *rows in _blocks([list(map(printable, row)) for row in cells], width, 2, cell_len):
        lines = list(itertools.chain(head, *rows))
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        padded = (
            [text + " " * (room - cell_len(text)) for text, room in zip(line, widths, strict=True)] for line in lines
        )
        paragraphs.append("\n".join("  ".join(line).rstrip() for line in padded))
    return "\n\n".join([*paragraphs, wrapped_lines(notes, width)]).rstrip()


def wrapped_lines(paragraphs: Iterable[str], width: int = 80) -> str:
    """Each begins a line."""
    return "\n".join(line for each in paragraphs for line in _wrapped(printable(each), width, cell_len))


def as_markdown(cells: Cells, notes: Iterable[str]) -> str:
    def escaped(text: str) -> str:
        text = re.sub(r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    head, *body = (f"| {' | '.join(map(escaped, row))} |" for row in cells)
    return "\n\n".join(["\n".join([head, "| --- " * len(cells[0]) + "|", *body]), *map(escaped, notes)])


def as_latex(cells: Cells, notes: Iterable[str]) -> str:
    """It needs the package booktabs. What would not fit an article's page goes into further tables."""

    def typeset(lines: Iterable[Line]) -> list[str]:
        return [" & ".join(map(_escaped, line)) + r" \\" for line in lines]

    parts = []
    for head, *rows in _blocks([list(map(_typable, row)) for row in cells], PAGE_WIDTH, 2, _set_width):
        for some in _filled(rows, len, PAGE_LINES - len(head) - 2):
            lines = [rf"\begin{{tabular}}{{@{{}}{'l' * len(head[0])}@{{}}}}", r"\toprule", *typeset(head), r"\midrule"]
            parts.append([*lines, *typeset(itertools.chain(*some)), r"\bottomrule", r"\end{tabular}\par\medskip"])
    # The notes come as paragraphs, since a caption that is long, or a long word in it, would not fit.
    parts += [
        [r"\raggedright", *map(_escaped, _wrapped(_typable(note), PAGE_WIDTH, _set_width)), r"\par"] for note in notes
    ]
    opening = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    pages = ([*opening, *itertools.chain(*some), r"\end{table}"] for some in _filled(parts, len, PAGE_LINES + 12))
    return "\n\\clearpage\n".join(map("\n".join, pages))


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """An apostrophe goes before text that a spreadsheet would take for a formula."""

    def guarded(value: object) -> object:
        if not isinstance(value, str):
            return value
        return ("'" if re.match(r"\s*[=+\-@]|[\t\r]", value) else "") + printable_lines(value)

    text = io.StringIO()
    csv.writer(text).writerows(map(guarded, row) for row in rows)
    return text.getvalue()


def _blocks(cells: Cells, width: float, gap: float, measure: Callable[[str], float]) -> Iterator[list[list[Line]]]:
    """Tables that fit `width`, each beginning with the first column. A row is the lines that it is wrapped into."""

    def wrapped(column: Sequence[str], most: float) -> list[list[str]]:
        needed = max(map(measure, ["", *column[0].split(), *column[1:]]))  # the header wraps between its words
        return [_wrapped(text, min(needed, most), measure) for text in column]

    def room(column: list[list[str]]) -> float:
        return gap + max(measure(line) for cell in column for line in cell)

    first, *others = zip(*cells, strict=True)
    names = wrapped(first, 0.4 * width if others else width)
    left = width + gap - room(names)
    for block in list(_filled([wrapped(column, left - gap) for column in others], room, left)) or [[]]:
        yield [list(itertools.zip_longest(*row, fillvalue="")) for row in zip(names, *block, strict=True)]


def _filled[Item](items: Iterable[Item], size: Callable[[Item], float], most: float) -> Iterator[list[Item]]:
    """Runs of items whose sizes sum to `most` or less."""
    run: list[Item] = []
    for item in items:
        if run and sum(map(size, [*run, item])) > most:
            yield run
            run = []
        run.append(item)
    yield from [run] if run else []


def _wrapped(text: str, most: float, measure: Callable[[str], float]) -> list[str]:
    lines, count = [text], int(2 * most)
    while count and max(map(measure, lines)) > most:
        lines, count = textwrap.wrap(text, count, break_on_hyphens=False) or [""], count - 1
    return lines


def _typable(text: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so that is given by its number."""

    def one(character: str) -> str:
        is_accented = character <= "ÿ" and unicodedata.normalize("NFD", character)[0].isascii()
        return character if is_accented or character in "±×ß" else f"<U+{ord(character):04X}>"

    return "".join(map(one, printable(unicodedata.normalize("NFC", text))))


def _set_width(text: str) -> float:
    """In digits, and never too little."""
    return sum(_SET_WIDTHS.get(each, 1.7 if each.isupper() else 1.15) for each in text)


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(character, character) for character in text))
