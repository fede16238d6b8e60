"""The pictures of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from imgcls.comparison.differences import same_examples
from imgcls.comparison.rows import Row, curves
from imgcls.comparison.table import Comparison
from imgcls.evaluation.summaries import leaked_count
from imgcls.runtime.errors import UserError, suggestion
from imgcls.runtime.outputs import OutputFile
from imgcls.visualize import drawing

MOST_IN_A_LEGEND = 20


def save_curves(output: OutputFile, rows: Sequence[Row], metric: str) -> None:
    """The mean over a row's runs, in a band from the lowest to the highest."""
    logs = [[curves(run) for run in row.runs] for row in rows]
    logged = {name for runs in logs for lines in runs for line in lines if line["step"] for name in line}
    names = [name for name in dict.fromkeys(["loss", "validation_loss", f"validation_{metric}"]) if name in logged]
    if not names:
        raise UserError("These runs took no training steps, so they have no learning curves.")
    with drawing.figure(3.6 * len(names), 3.4, output) as figure:
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            lines = [_draw_band(axes, runs, name, _style(number)) for number, runs in enumerate(logs)]
            axes.set(xlabel="step", ylabel="training loss" if name == "loss" else name.replace("_", " ", 1))
        _legend(figure, lines, [row.name for row in rows])
        _caveats(figure, rows, "validation")


def _draw_band(axes: Any, runs: Sequence[list[dict[str, float]]], name: str, style: dict[str, str]) -> Any:
    """As far as the shortest run goes. Folds differ in size, so runs need not log the same steps."""
    logged = (np.array([(line["step"], line[name]) for line in lines if name in line]) for lines in runs)
    points = [curve for curve in logged if len(curve)]
    steps = min(points, key=lambda each: each[-1, 0])[:, 0] if points else np.zeros(0)
    values = np.array([np.interp(steps, *each.T) for each in points] or [steps])
    axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=style["color"], alpha=0.2, linewidth=0)
    return axes.plot(steps, values.mean(axis=0), marker="." if len(steps) < 15 else None, **style)[0]


def save_scores(output: OutputFile, rows: Sequence[Row], comparison: Comparison, against: str | None) -> None:
    """A dot for each fold or seed. Rows that differ in nothing but `against` are joined by their means."""
    split, metric, keys = comparison[0]["compared_on"], comparison.metric, comparison.varied
    records = [record for record in comparison if record[split] is not None]
    rows = [row for row in rows if row.values(split, metric)]
    if not rows:
        raise UserError(f"There is no {split} score to draw.")
    if not all(same_examples(row.scores[split], rows[0].scores[split]) for row in rows if not row.problems):
        raise UserError("These runs were scored on different examples, so one picture would mislead.")
    if against is not None and against not in keys:
        raise UserError(f"The runs do not differ in {against!r}. {suggestion(against, keys) if keys else ''}")
    numeric = [key for key in keys if all(type(record[key]) in (int, float) for record in records)]
    if against is None and not any(row.sweep and "=" not in row.name for row in rows):
        against = max(numeric, key=lambda key: len({record[key] for record in records}), default=None)
    xs = [record[against or "name"] for record in records]
    ticks = sorted(set(xs)) if against in numeric else list(dict.fromkeys(xs))
    place = {tick: tick if against in numeric else number for number, tick in enumerate(ticks)}
    # A key that follows from the one on the axis, as a rate from the batch size, makes no line of its own.
    free = [key for key in keys if against and len({(each[against], each[key]) for each in records}) > len(ticks)]
    groups: dict[str, list[tuple[float, list[float]]]] = {}
    for x, row, record in zip(xs, rows, records, strict=True):
        name = ", ".join(f"{key}={record[key]}" for key in free)
        groups.setdefault(name, []).append((place[x], row.values(split, metric)))
    with drawing.figure(6.4, 4, output) as figure:
        axes, lines = figure.subplots(), []
        for number, points in enumerate(map(sorted, groups.values())):
            style: dict[str, Any] = _style(number) | ({} if against in numeric else {"linestyle": "none"})
            for x, values in points:
                axes.plot([x] * len(values), values, "o", color=style["color"], markersize=3.5, alpha=0.5)
            means = [np.mean(values) for _, values in points]
            lines += axes.plot([x for x, _ in points], means, marker="_", markersize=14, **style)
        if against in numeric and ticks[0] > 0 and ticks[-1] >= 20 * ticks[0]:
            axes.set_xscale("log")
        shown = ticks[:: len(ticks) // 13 + 1]
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(len(str(tick)) for tick in shown) > 60 else {}
        axes.set_xticks([place[tick] for tick in shown], list(map(drawing.label, shown)), **slanted)
        axes.minorticks_off()
        axes.margins(x=0.05 if against in numeric else 0.5 / len(ticks))
        axes.set(xlabel=against or "", ylabel=f"{split} {metric}")
        _caveats(figure, rows, split)
        if len(groups) > 1:
            _legend(figure, lines, list(groups))


def _caveats(figure: Any, rows: Sequence[Row], split: str) -> None:
    """A picture is passed on without the table's notes."""
    scores = [score.metrics for row in rows for score in row.scores[split]]
    share = max((leaked_count(each) / each["count"] for each in scores), default=0)
    lines = [f"Leak: up to {share:.1%} of the {split} images are copies of training images."] * bool(share)
    positives = dict.fromkeys(drawing.label(each["positive_class"]) for each in scores if "positive_class" in each)
    if lines := lines + [f"The positive class is {' or '.join(positives)}."] * bool(positives):
        figure.suptitle("\n".join(lines), fontsize=9)


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def _legend(figure: Any, lines: list[Any], names: list[str]) -> None:
    labels = [f" {drawing.label(name, 48)}" for name in names[:MOST_IN_A_LEGEND]]  # "_x" would be hidden
    columns = max(min(int(figure.get_figwidth() * 12 / (max(map(len, labels)) + 6)), len(labels)), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
    figure.legend(lines[: len(labels)], labels, loc="outside lower center", ncols=columns)
