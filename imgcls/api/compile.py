"""The verb `compile`: what a config needs on GPUs, without a GPU and without its images."""

from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import Config, ConfigLike, Overrides, settle, values_of
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split
from imgcls.data.sources import Source, open_source, source_name, tfds
from imgcls.data.stores import Arrays
from imgcls.models import BASELINES
from imgcls.runs.origins import find_origin
from imgcls.runtime import accelerators, code, workers
from imgcls.runtime.errors import UserError
from imgcls.sizing.hardware import Machines, parse_machines

if TYPE_CHECKING:
    from imgcls.runtime.devices import Target
    from imgcls.training.job import Job

USUAL_EXAMPLES = 1_000_000  # where the source does not say
MOST_CLASSES = 1_000_000


def compile(
    config: ConfigLike,
    devices: str,
    data: Source | None = None,
    classes: int | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Compile a config's training step and evaluation for `devices`, such as `h100:8`, which need not be present.

    The result says whether the run `fits`, its `gigabytes_per_device`, its `collectives`, and `advice` if it does not
    fit. With `classes`, the number of classes, the source is not opened.
    """
    machines, values = parse_machines(devices), values_of(config, overrides)
    if values["model.name"] in BASELINES:
        raise UserError(f"{values['model.name']} takes no gradient steps, so there is nothing to compile.")
    dataset = outline(settle(values), data, classes)
    # JAX loads the plugin without a GPU only if it is held to the CPU from its start. The caller's must stay free.
    with workers.worker({"JAX_PLATFORMS": "cpu", accelerators.VARIABLE: ""}) as call:
        return call(_measure, values, dataset, machines, code.trusted, trust_code)


def outline(config: Config, data: Source | None, classes: int | None) -> Dataset:
    """A Dataset with the classes and the training labels of the source, or stand-ins for them, and no images."""
    source, matrix = config.data.source if data is None else data, None
    if classes is not None:
        if not 2 - (config.task == "multilabel") <= classes <= (2 if config.task == "binary" else MOST_CLASSES):
            raise UserError(f"A {config.task or 'multiclass'} task cannot have {classes:,} classes.")
        weights = config.train.class_weights
        names = [*dict.fromkeys([*(weights if isinstance(weights, dict) else ()), *map(str, range(classes))])]
        found, count = Dataset(labels.as_classes(names[:classes]), "multiclass", {}), None
    elif source is None:
        raise UserError("This config names no data. Give the number of classes as --classes N, or give --data SOURCE.")
    else:
        try:
            if (name := source_name(source) or "").startswith("tfds:"):
                found, count = tfds.describe(name.removeprefix("tfds:"), config.data)
            else:
                found = open_source(source, config.data, config.task)
                matrix = found.splits.get("train", next(iter(found.splits.values()))).labels
        except UserError as error:
            raise UserError(f"{error} To compile without the source, give --classes N.") from error
    if matrix is None:
        matrix = labels.from_numbers(np.arange(count or USUAL_EXAMPLES) % len(found.classes), len(found.classes), str)
    rows = np.arange(matrix.shape[0])
    train = Split(rows, matrix, Arrays("no images", np.zeros(0)), rows)
    splits = {"train": train, "validation": train.take(rows[:1])}
    return Dataset(found.classes, config.task or found.task, splits)


def job_for(values: dict[str, Any], dataset: Dataset, target: "Target", trust_code: bool = False) -> "Job":
    """The job that `train` would make of a config's values, for another target."""
    from imgcls.training.job import make_job

    origin, _ = find_origin(values["init"], None, trust_code)
    pixels, shape = (origin.preprocessing, origin.architecture) if origin else (None, None)
    config = settle(values, pixels, shape["family"] if shape else "*", len(dataset.splits["train"]))
    return make_job(config, dataset, config.data.preprocessing(config.data.bit_depth), shape, target)


def _measure(
    values: dict[str, Any], dataset: Dataset, machines: Machines, trusted: dict[str, Any], trust_code: bool
) -> dict[str, Any]:
    from imgcls.sizing.absent import absent_target, compiled
    from imgcls.sizing.needs import needs

    code.trusted.update(trusted)
    with code.blaming(values.values()):
        job = job_for(values, dataset, absent_target(machines), trust_code)
        return needs(job, machines, compiled(job.trace_step()) if job.steps else None)
