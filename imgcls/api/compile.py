"""The verb `compile`: what a config needs on GPUs, without a GPU and without its images."""

from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import Config, ConfigLike, Draft, Overrides, draft_of
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split
from imgcls.data.sources import Source, open_source, source_name, tfds
from imgcls.data.stores import Arrays
from imgcls.fitting.frozen_models import aligned, open_frozen
from imgcls.fitting.planning import completed
from imgcls.inference.spec import Spec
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
    """Compile a config's training step and evaluation for GPUs that need not be present.

    Args:
      config: a shipped config's name, a config file, a `ConfigDict` or a dict.
      devices: their kind and number, such as "h100:8", or "h100:2x4" for two hosts of four.
      data: a SOURCE, in place of the config's `data.source`. Its labels are read, and its images are not.
      classes: the number of classes, so that no source is opened.
      overrides: values by dotted key, such as `{"train.strategy": "sharded"}`.
      trust_code: whether to run the code that `init` or a frozen model carries.

    Returns:
      Whether the run `fits`, its `gigabytes_per_device`, its `collectives`, and `advice` if it does not fit.

    Example:
      >>> imgcls.compile("imagenet_vit_s16", "h100:8", classes=1000)["fits"]
      True
    """
    machines, draft = parse_machines(devices), draft_of(config, overrides)
    if draft.config.model.name in BASELINES:
        raise UserError(f"{draft.config.model.name} takes no gradient steps, so there is nothing to compile.")
    dataset = outline(draft.config, data, classes)
    # JAX loads the plugin without a GPU only if it is held to the CPU from its start. The caller's must stay free.
    with workers.worker({"JAX_PLATFORMS": "cpu", accelerators.VARIABLE: ""}) as call:
        return call(_measure, draft, dataset, machines, code.trusted, trust_code)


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


def job_for(draft: Draft, dataset: Dataset, target: Target, trust_code: bool = False) -> Job:
    """The job that `train` would make of a config, for another target."""
    from imgcls.training.job import make_job

    origin, _ = find_origin(draft.config.init, None, trust_code)
    config, shape = completed(draft, origin, len(dataset.splits["train"]))
    frozen = {name: aligned(name, model, dataset) for name, model in open_frozen(config, trust_code).items()}
    return make_job(config, dataset, Spec.of(config, dataset, shape, config.data.bit_depth), frozen, target)


def _measure(
    draft: Draft, dataset: Dataset, machines: Machines, trusted: dict[str, Any], trust_code: bool
) -> dict[str, Any]:
    from imgcls.sizing.absent import absent_target, compiled
    from imgcls.sizing.needs import needs

    code.trusted.update(trusted)
    with code.blaming(draft.values.values()):
        job = job_for(draft, dataset, absent_target(machines), trust_code)
        return needs(job, machines, compiled(job.trace_step()) if job.steps else None)
