"""The verb `report`."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import Overrides, flatten
from imgcls.data.sources import Source, source_name
from imgcls.data.sources.digits import SOURCES
from imgcls.errors import UserError
from imgcls.experiments.opening import ADJUSTABLE, Model
from imgcls.experiments.sweeps.folder import is_sweep
from imgcls.experiments.using import open_for
from imgcls.files import PathLike, any_path
from imgcls.outputs import output_file
from imgcls.reporting import drawing, tables
from imgcls.reporting.page.findings import conclusions, mark_name

if TYPE_CHECKING:
    from imgcls.experiments.examination import Examination

MOST_CLASSES, MOST_CELL = 1000, 300  # rows of a table; characters of a user's text
SUSPECT_COLUMNS = ("id", "given", "suggested", "chance", "flagged")
MOST_IN_THE_PAGE = 5000  # rows of the CSV within it


def report(
    model: PathLike,
    data: Source | None = None,
    out: PathLike | None = None,
    split: str | None = None,
    other: Source | None = None,
    unknown: Source | None = None,
    samples: int | None = None,
    training_samples: int | None = None,
    csv: PathLike | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Check whether a model can be trusted, and return the `verdict`, the `findings` and every figure.

    `out` names the page, and `csv` a file for the suspect labels. `other` is a second data set of the same classes,
    and `unknown` has images of none of them. `samples` is how many images the costly checks use, and
    `training_samples` how many training labels are judged.
    """
    if any(count is not None and count < 1 for count in (samples, training_samples)):
        raise UserError("A sample has at least 1 image.")
    opened = open_for(model, data, overrides, trust_code)
    inputs = [data, opened.config.data.source, other, unknown]
    page, sheet = output_file(out, [".html", ".htm"], inputs, overwrite), output_file(csv, [".csv"], inputs, overwrite)
    sweep = any_path(model) if opened.run and is_sweep(any_path(model)) else None

    from imgcls.experiments.examination import Request, examine

    examination = examine(opened, Request(data, split, other, unknown, samples, training_samples, sweep, trust_code))
    results, source = examination.results, opened.config.data.source if data is None else source_name(data)

    def concluded(name: Callable[[PathLike], str | None]) -> dict[str, Any]:
        named = shlex.quote((source and name(source)) or "SOURCE")
        names = {"model": shlex.quote(name(model) or "MODEL") + " --trust-code" * trust_code, "source": named}
        names |= {"data": f" --data {named}" * (data is not None), "keys": _reading_keys(opened)}
        return conclusions(results, names) | results

    if page:
        text = _rendered(examination, concluded(_relative), _short(model), source and _short(source))
        page.write(text.encode(errors="backslashreplace"))
    if sheet:
        sheet.write(suspects_csv(results))
    return concluded(str)


def suspects_csv(results: dict[str, Any], most: int | None = None) -> bytes:
    """With the mark by which spreadsheets know UTF-8."""
    rows = [
        (results["split"] if name == "scored" else name, *(suspect[column] for column in SUSPECT_COLUMNS))
        for name, found in results["labels"].items()
        for suspect in (found["suspects"][:most] if found else ())
    ]
    return tables.as_csv([("split", *SUSPECT_COLUMNS), *rows]).encode("utf-8-sig", "backslashreplace")


def _short(name: PathLike) -> str:
    """A page is passed around, so it does not say where things lie."""
    return str(name) if str(name).startswith(("hf:", "tfds:")) else any_path(name).name


def _relative(name: PathLike) -> str | None:
    """For a command in the page: from the current folder, unless it lies elsewhere."""
    if str(name).startswith(("hf:", "tfds:")) or str(name) in SOURCES:
        return str(name)
    return str(path.relative_to(Path.cwd())) if (path := Path(str(any_path(name)))).is_relative_to(Path.cwd()) else None


def _reading_keys(model: Model) -> str:
    """The options by which another run would read the source as this model does."""
    values = flatten(model.config.model_dump(mode="json", exclude_defaults=True)) | {"task": model.spec.task}
    names = ("task", "data.positive_class", *(key for key in ADJUSTABLE if key.startswith("data.")))
    words = {key: values[key] for key in names if values.get(key) not in (None, "multiclass")}
    joined = {key: ",".join(value) if isinstance(value, list) else str(value) for key, value in words.items()}
    return "".join(f" --config.{key}={shlex.quote(value)}" for key, value in joined.items())


def _rendered(examination: "Examination", results: dict[str, Any], model: str, source: str | None) -> str:
    import jinja2

    from imgcls.checks import class_templates
    from imgcls.data.preprocessing import prepared_array
    from imgcls.reporting.page import figures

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
        loader=jinja2.PackageLoader("imgcls.reporting.page", ""),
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
