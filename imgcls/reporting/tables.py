"""Rows as Markdown, LaTeX and CSV, in each of which text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Controls, line breaks, changes of direction, and what UTF-8 or XML cannot hold.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "#$%&_{}"}


def printable(text: str) -> str:
    """On one line, with no character that a terminal would obey."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def as_markdown(cells: Sequence[Sequence[str]], notes: Iterable[str]) -> str:
    def escaped(text: str) -> str:
        text = re.sub(r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    head, *body = (f"| {' | '.join(map(escaped, row))} |" for row in cells)
    return "\n\n".join(["\n".join([head, "| --- " * len(cells[0]) + "|", *body]), *map(escaped, notes)])


def as_latex(cells: Sequence[Sequence[str]], notes: Iterable[str]) -> str:
    """It needs the package booktabs."""

    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(character, character) for character in printable(text)))

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
    lines = [r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}", r"\toprule", head]
    lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", rf"\caption{{{escaped(' '.join(notes))}}}"]
    return "\n".join([*lines, r"\end{table}"])


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """An apostrophe goes before text that a spreadsheet would take for a formula."""

    def guarded(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(guarded, row) for row in rows)
    return text.getvalue()
