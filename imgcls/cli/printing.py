"""Results as text for people."""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from imgcls.evaluation.summaries import of_the_positive
from imgcls.runtime.errors import listing, printable
from imgcls.visualize.tables import wrapped_lines

HEADLINES = ("top1", "top5", "balanced_accuracy", "roc_auc", "pr_auc", "map", "exact_match", "f1", "loss", "ece")
OTHERS = ("top2", "top3", "top4", "precision", "recall")  # what is in neither comes from the user's own evaluator
MOST_CLASSES = 30
MOST_FINDINGS = 15
MEMORY_PARTS = {
    "state": "weights and optimizer",
    "input": "input",
    "step": "during a step",
    "evaluation": "or during evaluation",
}


def text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return printable("-" if value is None else f"{value:,}" if isinstance(value, int) else str(value))


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[text(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def headline(metrics: Mapping[str, Any]) -> str:
    names = [name for name in HEADLINES if name in metrics and (name != "top5" or len(metrics["class_names"]) > 5)]
    names += [name for name, value in metrics.items() if isinstance(value, float) and name not in HEADLINES + OTHERS]
    figures = ", ".join(f"{text(name)} {text(metrics[name])}" for name in names)
    lines = [f"{text(metrics['split'])} ({metrics['count']:,} images): {figures}"]
    if "positive_class" in metrics:
        figures = f"precision {text(metrics['precision'])}, recall {text(metrics['recall'])}"
        lines.append(f"  The positive class is {text(repr(metrics['positive_class']))}: {figures}")
    lines += [f"  {line}" for line in leaks(metrics, names)]
    if metrics["skipped"]:
        lines.append(f"  {metrics['skipped']:,} unreadable images were left out.")
    return "\n".join(lines)


def leaks(metrics: Mapping[str, Any], names: Sequence[str]) -> Iterator[str]:
    if metrics.get("trained_on"):
        yield f"The model was trained on {metrics['trained_on']:,} of these images."
    if rest := metrics.get("without_copies"):  # which a summary from before 0.5.0 lacks
        figures = ", ".join(f"{text(name)} {text(rest[name])}" for name in names if name in rest)
        count = metrics["count"] - rest["count"]
        yield f"Without the {count:,} copies or near-copies of training images: {figures or 'none is left'}"


def positive_class(result: Mapping[str, Any]) -> str:
    return f" The positive class is {result['positive_class']!r}." if result.get("positive_class") else ""


def width() -> int:
    """Of the terminal; 80 for a file or a pipe."""
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else 80


def summary(result: Mapping[str, Any], workdir: str) -> str:
    weights = result["weights"]
    first = (
        f"{result['steps']:,} steps in {result['seconds']:,.1f} s. {text(workdir)} serves the "
        f"{'averaged ' if weights['averaged'] else ''}weights of step {weights['step']:,} ({weights['chosen_by']})."
    )
    if result["steps"] == 0:
        origin = result["started_from"] and f", on the features of {text(result['started_from']['model'])}"
        first = f"Made {text(workdir)} in {result['seconds']:,.1f} s{origin or ''}."
    headlines = [headline(of_the_positive(result[name])) for name in ("validation", "test") if result[name]]
    return "\n".join([first, *headlines])


def needs(result: Mapping[str, Any]) -> str:
    hosts = f" on {result['hosts']:,} hosts" if result["hosts"] > 1 else ""
    memory = [(f"  {words}", f"{result['gigabytes'][part]:.2f} GB") for part, words in MEMORY_PARTS.items()]
    traffic = [
        (f"  {kind}", each["count"], f"{each['megabytes']:,.1f} MB", ", ".join(each["types"]))
        for kind, each in result["collectives"].items()
    ]
    lines = [
        f"{result['parameters']:,} parameters, {result['classes']:,} classes and batches of {result['batch_size']:,}, "
        f"for {result['devices']:,} × {result['device']}{hosts}.",
        f"It {'fits' if result['fits'] else 'does not fit'}: each device needs {result['gigabytes_per_device']:.1f} GB "
        f"of the {result['gigabytes_available']:.1f} GB that JAX takes.",
        table(memory),
        table([("Traffic in a step", "count", "from each device", "as"), *traffic])
        if traffic
        else "There is no traffic between devices.",
        *(f"A step waits for the host at {cause}: {count:,}." for cause, count in result["host_waits"].items()),
        *result["notes"],
        *(["What helps:"] if result["advice"] else []),
        *(f"  {each}" for each in result["advice"]),
    ]
    return "\n".join(lines)


def few_shot(result: Mapping[str, Any]) -> str:
    rows = [(each["shots"], each["top1"], each["margin"], len(each["draws"])) for each in result["results"]]
    title = f"{result['ways']:,} classes, {result['method']}, scored on {text(result['split'])}:"
    return "\n".join([title, table([("shots", "top1", "± (95%)", "draws"), *rows]), *leaks(result, [])])


def evaluation(metrics: Mapping[str, Any]) -> str:
    columns = {name: values for name, values in metrics["per_class"].items() if name != "accuracy"}
    rows = list(zip(metrics["class_names"], *columns.values(), strict=True))
    title = ""
    if len(rows) > MOST_CLASSES:
        occurring = [number for number, count in enumerate(columns["count"]) if count]
        rows = [rows[number] for number in sorted(occurring, key=lambda number: columns["f1"][number])[:MOST_CLASSES]]
        title = f"The {len(rows)} classes of lowest f1 (--json has all):\n"
    return f"{headline(metrics)}\n\n{title}{table([('class', *columns), *rows])}"


def prediction(result: Mapping[str, Any]) -> str:
    pairs = zip(result["labels"], result["probabilities"], strict=True)
    labels = ", ".join(f"{text(label)} {share:.3f}" for label, share in pairs)
    return f"{text(result['path'])}: {labels or ('unknown' if result.get('unknown') else 'no label')}"


def neighbours(result: Mapping[str, Any]) -> str:
    title = f"{text(result.get('text', result.get('path')))}: {text(result['caption'] or '')}".rstrip()
    rows = [
        ("", each.get("distance", each.get("similarity")), each["id"], ", ".join(each["labels"]), each["caption"] or "")
        for each in result["neighbors"]
    ]
    return f"{title}\n{table(rows) if rows else '  no caption has any of these words'}"


def winner(best: Mapping[str, Any], metric: str) -> str:
    scores = {name: best[name] for name in ("validation", "test") if best[name]}
    figures = " and ".join(f"{name} {metric} {text(each.get(metric))}" for name, each in scores.items())
    lines = [f"Best: {best['variant']}, with {figures}.{positive_class(scores['validation'])}"]
    lines += [f"On {name}: {line}" for name, each in scores.items() for line in leaks(each, [metric])]
    run = f"Its refit failed: {text(best['error'])}" if best["error"] else f"Its run is {text(best['path'])}"
    return f"{wrapped_lines(lines, width())}\n{run}"


def findings(results: Mapping[str, Any], page: str) -> str:
    lines, marks = [text(results["verdict"]["text"]), ""], {"warning": "Warning: ", "unjudged": "Not judged: "}
    for finding in results["findings"]:
        lines.append(marks.get(finding["status"], "") + text(finding["text"]))
        lines += [f"  {text(each)}" for each in (finding["advice"], finding["command"]) if each]
    return "\n".join([*lines, f"The evidence is in {text(page)}."])


def inspection(findings: Mapping[str, Any]) -> str:
    names, splits = findings["class_names"], findings["splits"]
    rows = [(name, *(split["class_counts"][name] for split in splits.values())) for name in names[:MOST_CLASSES]]
    rows += [(f"({len(names) - MOST_CLASSES:,} more)", *[""] * len(splits))] if len(names) > MOST_CLASSES else []
    lines = [
        f"Task: {findings['task']}, {len(names):,} classes.{text(positive_class(findings))}\n",
        table([("class", *splits), *rows, ("all images", *(split["count"] for split in splits.values()))]),
        "",
    ]
    for side, span in findings["image_sizes"].items():
        lines.append(f"{side.capitalize()}: {span['least']:,} to {span['most']:,} pixels, median {span['median']:,}")
    if findings["imbalance"]:
        lines.append(f"Imbalance: the commonest class has {findings['imbalance']:,.1f} times the images of the rarest")
    lines += [f"Passed over: {text(line)}" for line in findings["passed_over"]]
    lines += map(text, findings["problems"])
    groups, leaked = findings["near_copies"], findings["copies_of_train"]
    lines.append(f"Near-copies: {len(groups):,} groups hold {sum(map(len, groups)):,} images")
    lines += _first_few([f"{len(ids):,} images: {listing(ids, 3)}" for ids in groups])
    lines += [f"Images of {name} with a copy or a near-copy in train: {count:,}" for name, count in leaked.items()]
    for name in ("unreadable", "duplicates_across_splits", "conflicting_duplicates", "groups_across_splits"):
        if findings[name] is not None:
            found = [entry if isinstance(entry, str) else " = ".join(entry) for entry in findings[name]]
            lines.append(f"{name.replace('_', ' ').capitalize()}: {len(found):,}")
            lines += _first_few(found)
    return "\n".join(lines)


def _first_few(entries: list[str]) -> list[str]:
    lines = [f"  {text(entry)}" for entry in entries[:MOST_FINDINGS]]
    return [*lines, "  ... (--json has all)"] if len(entries) > MOST_FINDINGS else lines


def config(resolved: Mapping[str, Any]) -> str:
    from imgcls.config import flatten

    return "\n".join(f"{key} = {value!r}" for key, value in flatten(resolved).items())
