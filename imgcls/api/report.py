"""The verb `report`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from imgcls.config import Overrides, flatten
from imgcls.data.sources import Source, source_name
from imgcls.data.sources.digits import SOURCES
from imgcls.reports.findings import conclusions
from imgcls.runs.opening import ADJUSTABLE, Model
from imgcls.runs.sweep_folder import is_sweep
from imgcls.runs.using import open_for
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, any_path
from imgcls.runtime.outputs import output_file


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
    """Check a model for overconfidence, shortcuts, data leakage and wrong labels, with all of `imgcls.checks`.

    Args:
      model: a MODEL: a run, a sweep, an export or published weights.
      data: a SOURCE to score, in place of the run's own. In memory, it is `(images, labels)` of the shapes
        `[count, height, width, channels]` and `[count]`.
      out: an `.html` file for the report, as one self-contained page.
      split: the split to score. By default it is the one that `imgcls.eval` scores.
      other: a second SOURCE with the same classes, to test distribution shift.
      unknown: a SOURCE with images of none of the classes, to test out-of-distribution detection.
      samples: how many images the expensive checks use. By default 128, or up to 1,280 if they are small.
      training_samples: how many training labels are judged. By default 5,000, or up to 50,000 if the images are small.
      csv: a `.csv` file for the suspect labels, ranked.
      overrides: values by dotted key, for the keys that a MODEL lets you change, such as `data.skip_unreadable`.
      trust_code: whether to run the code that the model carries.
      overwrite: whether to replace a file that imgcls did not write, or that has been changed.

    Returns:
      The `verdict`, the `findings`, and each check's result under its own key, such as `quality` or `labels`. The
      verdict and each finding have a `text`, and a `status` of "warning", "unjudged" or "fine". A finding also has the
      key of its `check`, and may have `advice` and a `command`. `skipped` says why a check did not run.

    Example:
      >>> results = imgcls.report("runs/digits", out="report.html")
      >>> results["count"], results["findings"][0]["check"]
      (360, 'quality')
    """
    if any(count is not None and count < 1 for count in (samples, training_samples)):
        raise UserError("A sample has at least 1 image.")
    opened = open_for(model, data, overrides, trust_code)
    inputs = [data, opened.config.data.source, other, unknown]
    page, sheet = output_file(out, [".html", ".htm"], inputs, overwrite), output_file(csv, [".csv"], inputs, overwrite)
    sweep = any_path(model) if opened.run and is_sweep(any_path(model)) else None

    from imgcls.reports.examination import Request, examine
    from imgcls.reports.page import rendered, suspects_csv

    request = Request(data, split, other, unknown, samples, training_samples, sweep, trust_code)
    results, classifier, splits = examine(opened, request)
    source = opened.config.data.source if data is None else source_name(data)

    def concluded(name: Callable[[PathLike], str | None]) -> dict[str, Any]:
        named = shlex.quote((source and name(source)) or "SOURCE")
        names = {"model": shlex.quote(name(model) or "MODEL") + " --trust-code" * trust_code, "source": named}
        names |= {"data": f" --data {named}" * (data is not None), "keys": _reading_keys(opened)}
        return conclusions(results, names) | results

    if page:
        text = rendered(concluded(_relative), classifier, splits, _short(model), source and _short(source))
        page.write(text.encode(errors="backslashreplace"))
    if sheet:
        sheet.write(suspects_csv(results))
    return concluded(str)


def _short(name: PathLike) -> str:
    """A page is passed around, so it does not say where things lie."""
    return str(name) if str(name).startswith(("hf:", "tfds:")) else any_path(name).name


def _relative(name: PathLike) -> str | None:
    """For a command in the page: from the current folder, unless it lies elsewhere."""
    if str(name).startswith(("hf:", "tfds:")) or str(name) in SOURCES:
        return str(name)
    return str(path.relative_to(Path.cwd())) if (path := Path(str(any_path(name)))).is_relative_to(Path.cwd()) else None


def _reading_keys(model: Model) -> str:
    """The options by which another run would read the source as this model does, but seek near-copies in any case."""
    values = flatten(model.config.model_dump(mode="json", exclude_defaults=True))
    values |= {"task": model.spec.task, "data.near_copies": None}
    names = ("task", "data.positive_class", *(key for key in ADJUSTABLE if key.startswith("data.")))
    words = {key: values[key] for key in names if values.get(key) not in (None, "multiclass")}
    joined = {key: ",".join(value) if isinstance(value, list) else str(value) for key, value in words.items()}
    return "".join(f" --config.{key}={shlex.quote(value)}" for key, value in joined.items())
