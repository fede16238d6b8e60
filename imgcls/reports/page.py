"""The report's page, and its list of suspect labels."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.reports.findings import mark_name
from imgcls.visualize import drawing, tables

if TYPE_CHECKING:
    from imgcls.reports.examination import Examination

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


def rendered(examination: Examination, results: dict[str, Any], model: str, source: str | None) -> str:
    import jinja2

    from imgcls.checks import class_templates
    from imgcls.data.preprocessing import prepared_array
    from imgcls.reports import figures

    splits, pixels = examination.splits, examination.classifier.spec.preprocessing
    positions = {
        name: {each: number for number, each in enumerate(split.ids.tolist())} for name, split in splits.items()
    }

    def as_seen(identity: str, name: str = "scored") -> np.ndarray:
        return prepared_array(splits[name].take(np.array([positions[name][identity]])), pixels)[0]

    def thumbnail(identity: str, name: str = "scored") -> str:
        return figures.picture(as_seen(identity, name))

    def occlusion(found: dict[str, Any]) -> list[str]:
        image = as_seen(found["id"])
        weights = np.array(found["map"]) / max(np.max(found["map"]), 1e-9)
        return [figures.picture(image), figures.picture(figures.overlaid(image, weights))]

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
        templates=class_templates(examination.classifier),
        suspects_uri=figures.data_uri("text/csv", suspects_csv(results, MOST_IN_THE_PAGE)),
        figures=figures,
        thumbnail=thumbnail,
        occlusion=occlusion,
    )
