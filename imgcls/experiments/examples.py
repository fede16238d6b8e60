"""Which examples `eval` scores: those that a run recorded, or a split of the source that is given."""

import dataclasses
from typing import Any

import numpy as np

from imgcls.config.schema import SplitNames
from imgcls.data.checks import check
from imgcls.data.dataset import SPLITS, Dataset, Split
from imgcls.data.sources import Source, open_source, source_name
from imgcls.data.sources.split_names import USUAL
from imgcls.errors import UserError, listing
from imgcls.experiments.run_folder import Run
from imgcls.spec import Spec

_CHANGED = "The run's examples cannot be scored again. To score the data as it is now, give --data and no --split."


def examples_to_score(run: Run, spec: Spec, data: Source | None, wanted: str | None) -> tuple[str, Dataset]:
    """A name for the examples, and a checked Dataset of them alone, labelled by the model's classes."""
    options, source = run.config.data, run.config.data.source if data is None else data
    if source is None:
        raise UserError(f"{run.path} was trained on arrays in memory, which it did not keep. Give the data.")
    name = wanted and USUAL.get(wanted.lower(), wanted)
    if data is None:
        name = name or ("validation" if "test" not in run.splits and "validation" in run.splits else "test")
        if name in SPLITS and name not in run.splits:
            raise UserError(f"The run has no {name} split, only {listing(run.splits)}. Give --split or --data.")
    if name and name not in SPLITS:
        return name, _checked(_other_part(source, name, run, spec), name, run, spec)
    dataset = open_source(source, options, spec.task)
    # A split that the source lacks is one that the run made, from this data or from a copy.
    if name and name in run.splits and (source_name(source) == options.source or name not in dataset.splits):
        return name, _recorded(dataset, name, run, spec)
    part = name or list(dataset.splits)[-1]
    name = name or ("all" if part == "train" else part)
    return name, _checked(_only(dataset, part), name, run, spec)


def provenance(name: str, split: Split, trained: np.ndarray) -> dict[str, Any]:
    """Which split was scored, and how many of its images were, byte for byte, among those `trained` on."""
    return {"split": name, "trained_on": int(np.isin(split.fact("digest"), trained).sum())}


def _only(dataset: Dataset, name: str) -> Dataset:
    if name not in dataset.splits:
        raise UserError(f"The source has no labelled {name} split, only {listing(dataset.splits)}.")
    return dataclasses.replace(dataset, splits={name: dataset.splits[name]})


def _other_part(source: Source, name: str, run: Run, spec: Spec) -> Dataset:
    """A folder under another name, or a TFDS slice."""
    options = run.config.data.model_copy(update={"splits": SplitNames(test=name)})
    try:
        return _only(open_source(source, options, spec.task), "test")
    except UserError as error:
        raise UserError(
            f"{name!r} is none of the run's splits, {listing(run.splits)}, nor the source's. {error}"
        ) from error


def _checked(dataset: Dataset, name: str, run: Run, spec: Spec) -> Dataset:
    (split,) = dataset.splits.values()
    renamed = dataclasses.replace(dataset, splits={name: split})
    return check(renamed.with_classes(spec.classes), run.config.data.skip_unreadable)


def _recorded(dataset: Dataset, name: str, run: Run, spec: Spec) -> Dataset:
    record = run.recorded(name)
    (origin,) = _only(dataset, record["origin"]).splits.values()
    positions = {identity: position for position, identity in enumerate(origin.ids.tolist())}
    if missing := [identity for identity in record["ids"] if identity not in positions]:
        raise UserError(f"The source lacks {listing(missing, 3)} of the run's {name} split. {_CHANGED}")
    split = origin.take(np.array([positions[identity] for identity in record["ids"]]))
    dataset = _checked(dataclasses.replace(dataset, splits={name: split}), name, run, spec)

    split, digests = dataset.splits[name], dict(zip(record["ids"], record["digests"], strict=True))
    pairs = zip(split.ids.tolist(), split.fact("digest").tolist(), strict=True)
    if changed := [identity for identity, digest in pairs if digests[identity] != digest]:
        raise UserError(f"{listing(changed, 3)} changed since the run began. {_CHANGED}")
    split = dataclasses.replace(split, skipped=(*split.skipped, *record["skipped"]))
    return dataclasses.replace(dataset, splits={name: split})
