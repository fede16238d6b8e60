"""The report's page, and its list of suspect labels."""

import functools
from typing import Any

import jinja2
import numpy as np

from imgcls.checks import class_templates
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared_array
from imgcls.inference.classifier import Classifier
from imgcls.reports import figures
from imgcls.reports.findings import mark_name
from imgcls.visualize import drawing, tables

MOST_CLASSES, MOST_CELL = 1000, 300  # rows of a table; characters of a user's text
SUSPECT_COLUMNS = ("id", "given", "suggested", "chance", "flagged")
MOST_IN_THE_PAGE = 5000  # rows of the CSV within it


def suspects_csv(results: dict[str, Any], most: int | None = None) -> bytes:
    """With the mark by which spreadsheets know UTF-8."""
    rows = [
        (results["split"] if name == "scored" else name, *(suspect[column] for column in SUSPECT_COLUMNS))
        for name, found in results["labels"].items()
        for suspect in (found["suspects"][:most] if found else ())
    ]
    return tables.as_csv([("split", *SUSPECT_COLUMNS), *rows]).encode("utf-8-sig", "backslashreplace")


def rendered(
    results: dict[str, Any], classifier: Classifier, splits: dict[str, Split], model: str, source: str | None
) -> str:
    def pixels(identity: str, name: str = "scored") -> np.ndarray:
        """An image as the model sees it."""
        example = splits[name].take(np.flatnonzero(splits[name].ids == identity))
        return prepared_array(example, classifier.spec.preprocessing)[-1]

    columns = results["quality"]["per_class"]
    classes = [
        {"name": name} | {column: values[number] for column, values in columns.items()}
        for number, name in enumerate(results["quality"]["class_names"])
        if columns["count"][number]
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("imgcls.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": lambda value: "–" if value is None else f"{value:.1%}",
        "number": lambda value: f"{value:,}" if isinstance(value, int) else f"{value:.3f}",
        "text": functools.partial(drawing.label, most=MOST_CELL),
    }
    return environment.get_template("page.html").render(
        results,
        model=model,
        source=source,
        mark_name=mark_name(results),
        classes=sorted(classes, key=lambda row: row["f1"])[:MOST_CLASSES],
        templates=class_templates(classifier),
        suspects_uri=figures.data_uri("text/csv", suspects_csv(results, MOST_IN_THE_PAGE)),
        figures=figures,
        pixels=pixels,
    )
