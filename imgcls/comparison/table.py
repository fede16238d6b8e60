"""A comparison, and its forms as text."""

import re
from typing import Any

from imgcls.visualize import tables

SPLITS = ("validation", "test")
SHARES = "top[1-5]|balanced_accuracy|precision|recall|f1|map|exact_match|roc_auc|pr_auc"
COLUMNS = ("name", *SPLITS, "difference", "verdict", "runs", "parameters", "flops", "seconds")


class Comparison(list[dict[str, Any]]):
    """Rows that `pandas.DataFrame` takes as they are, with what a reader must know in `notes`.

    `varied` are the config keys among its columns. `columns` are those that the user has chosen, if any.
    """

    def __init__(
        self, records: list[dict[str, Any]], varied: list[str], metric: str, notes: list[str], columns: list[str]
    ) -> None:
        super().__init__(records)
        self.varied, self.metric, self.notes, self.columns = varied, metric, notes, columns

    def text(self, width: int = 80) -> str:
        """For a terminal of this many columns."""
        return tables.as_text(self.cells(), self.notes, width)

    def markdown(self) -> str:
        return tables.as_markdown(self.cells(), self.notes)

    def latex(self) -> str:
        return tables.as_latex(self.cells(), self.notes)

    def csv(self) -> str:
        """Every figure of the columns, unrounded."""
        parts = {"difference": ["compared_on", "difference", "low", "high"]}
        parts |= {split: [key for key in self[0] if key.startswith(split)] for split in SPLITS}
        keys = [key for name in self.columns for key in parts.get(name, [name])] if self.columns else list(self[0])
        return tables.as_csv([keys, *([row[key] for key in keys] for row in self)])

    def cells(self) -> list[list[str]]:
        """For people: a header and the rows, less the columns that are empty."""
        rows, unit = list(map(self._cells_of, self)), " (%)" if re.fullmatch(SHARES, self.metric) else ""
        heads = {split: f"{split} {self.metric}{unit}" for split in SPLITS}
        heads |= {f"{split}_without_copies": f"{split} without copies" for split in SPLITS}
        heads |= {"difference": "difference (95% interval)", "flops": "FLOPs"}
        keys_name_it = all(row["name"].startswith(tuple(f"{key}=" for key in self.varied)) for row in self)
        first = self.varied if keys_name_it and len(self.varied) == 1 else ["name"]
        usual = [*first, *SPLITS, "difference", "verdict", *self.varied, "runs", "parameters", "flops", "seconds"]
        names = [
            each
            for name in dict.fromkeys(self.columns or usual)
            for each in (name, f"{name}_without_copies")  # a leak is shown wherever its score is
            if each in self.columns or any(row.get(each) for row in rows)
        ]
        return [[heads.get(name, name) for name in names], *([row[name] for name in names] for row in rows)]

    def _cells_of(self, row: dict[str, Any]) -> dict[str, str]:
        scale, digits = (100, 2) if re.fullmatch(SHARES, self.metric) else (1, 4)

        def number(value: float | None, sign: str = "") -> str:
            return "" if value is None else f"{scale * value:{sign}.{digits}f}"

        cells = {key: str(row[key]) for key in ("name", *self.varied, "runs", "verdict")}
        for split in SPLITS:
            share = row[f"{split}_leaked"]
            mean_and_spread = filter(None, [number(row[split]), number(row[f"{split}_spread"])])
            cells[split] = " ± ".join(mean_and_spread) + ("*" if share else "")
            cells[f"{split}_without_copies"] = number(row[f"{split}_without_copies"]) or "none left" * (share == 1)
        interval = "" if row["low"] is None else f" ({number(row['low'], '+')} to {number(row['high'], '+')})"
        return cells | {
            "difference": number(row["difference"], "+") + interval,
            "parameters": _short(row["parameters"]),
            "flops": _short(row["flops"]),
            "seconds": "" if row["seconds"] is None else f"{row['seconds']:,.1f}",
        }


def _short(count: int | None) -> str:
    if count is None:
        return ""
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.4g}{' kMGT'[power]}".strip()
