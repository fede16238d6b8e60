"""Which examples `eval` scores: those that a run recorded, or a split of the source that is given."""

import dataclasses
from typing import Any

import numpy as np

from imgcls.config import Task
from imgcls.config.schema import SplitNames
from imgcls.data.checks import check
from imgcls.data.dataset import SPLITS, Class, Dataset, Split
from imgcls.data.sources import Source, open_source, source_name
from imgcls.data.sources.split_names import USUAL
from imgcls.errors import UserError, listing
from imgcls.experiments.run_folder import Run

_CHANGED = "The run's examples cannot be scored again. To score the data as it is now, give --data and no --split."


def examples_to_score(
    run: Run, task: Task, classes: list[list[str]], data: Source | None, wanted: str | None
) -> tuple[str, Dataset]:
    """A name for the examples, and a checked Dataset of them alone, labelled by `classes`."""
    options, source = run.config.data, run.config.data.source if data is None else data
    if source is None:
        raise UserError(f"{run.path} was trained on arrays in memory, which it did not keep. Give the data.")
    name, record = wanted and USUAL.get(wanted.lower(), wanted), None
    if name and name not in SPLITS:  # a folder under another name, or a TFDS slice
        dataset = open_source(source, options.model_copy(update={"splits": SplitNames(test=name)}), task)
        split = _given(dataset, "test", name)
    elif data is None:
        name = name or ("validation" if "test" not in run.splits and "validation" in run.splits else "test")
        if name not in run.splits:
            raise UserError(f"The run has no {name} split, only {listing(run.splits)}. Give --split or --data.")
        dataset, record = open_source(source, options, task), run.recorded(name)
        split = _find_again(dataset, record, name)
    else:
        dataset = open_source(source, options, task)
        if name and name in run.splits and (name not in dataset.splits or source_name(source) == options.source):
            record = run.recorded(name)
            split = _find_again(dataset, record, name)
        else:
            last = list(dataset.splits)[-1]
            split, name = (_given(dataset, name or last, name or last), name or ("all" if last == "train" else last))

    dataset = dataclasses.replace(dataset, splits={name: split}).with_classes([Class(*entry) for entry in classes])
    dataset = check(dataset, options.skip_unreadable)
    if record:
        _check_unchanged(dataset.splits[name], record)
        unreadable = dataset.splits[name].skipped + tuple(record["skipped"])
        dataset.splits[name] = dataclasses.replace(dataset.splits[name], skipped=unreadable)
    return name, dataset


def provenance(name: str, split: Split, trained: np.ndarray) -> dict[str, Any]:
    """Which split was scored, and how many of its images were, byte for byte, among those `trained` on."""
    return {"split": name, "trained_on": int(np.isin(split.fact("digest"), trained).sum())}


def _given(dataset: Dataset, split: str, name: str) -> Split:
    if split not in dataset.splits:
        raise UserError(f"The source has no labelled split {name!r}, only {listing(dataset.splits)}.")
    return dataset.splits[split]


def _find_again(dataset: Dataset, record: dict[str, Any], name: str) -> Split:
    origin = _given(dataset, record["origin"], name)
    positions = {identity: position for position, identity in enumerate(origin.ids.tolist())}
    if missing := [identity for identity in record["ids"] if identity not in positions]:
        raise UserError(f"The source lacks {listing(missing, 3)} of the run's {name} split. {_CHANGED}")
    return origin.take(np.array([positions[identity] for identity in record["ids"]]))


def _check_unchanged(split: Split, record: dict[str, Any]) -> None:
    digests = dict(zip(record["ids"], record["digests"], strict=True))
    pairs = zip(split.ids.tolist(), split.fact("digest").tolist(), strict=True)
    if changed := [identity for identity, digest in pairs if digests[identity] != digest]:
        raise UserError(f"{listing(changed, 3)} changed since the run began. {_CHANGED}")
