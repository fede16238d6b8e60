"""Which examples a verb works on: those that a run recorded, or a split of the source that is given."""

import dataclasses

import numpy as np

from imgcls.config import Data, Task
from imgcls.config.schema import SplitNames
from imgcls.data.checks import check
from imgcls.data.dataset import SPLITS, Dataset
from imgcls.data.sources import Source, open_source, source_name, unlabelled
from imgcls.data.sources.split_names import USUAL
from imgcls.runs.former import read_as_begun
from imgcls.runs.opening import Model
from imgcls.runs.run_folder import Run
from imgcls.runtime.errors import UserError, listing

_CHANGED = "The run's examples cannot be scored again. To score the data as it is now, give --data and no --split."


def examples_to_score(model: Model, data: Source | None, wanted: str | None) -> tuple[str, Dataset]:
    """A name for the examples, and a checked Dataset of them alone, labelled by the model's classes."""
    name, dataset = _chosen(model, data, wanted, model.spec.task)
    return name, dataset.with_classes(model.spec.classes)


def examples_to_embed(model: Model, data: Source, wanted: str | None) -> Dataset:
    """A checked Dataset with the source's own classes: one split, or all. Images without labels will do too."""
    if wanted:
        return _chosen(model, data, wanted, None)[1]
    dataset = unlabelled(data) or open_source(data, model.config.data)
    if list(dataset.splits) == ["train"]:  # which would pass for the model's own training split
        return _checked(dataset, "all", model.config.data)
    return check(dataset, model.config.data.skip_unreadable)


def held_out_split(dataset: Dataset) -> tuple[Dataset, str | None]:
    """The first split as `train`, with the last if there are several; and the name of that one."""
    (first, pool), *others = dataset.splits.items()
    if others and first != "train":
        raise UserError(f"The source has no train split, only {listing(dataset.splits)}.")
    return dataclasses.replace(dataset, splits={"train": pool, **dict(others[-1:])}), others[-1][0] if others else None


def _chosen(model: Model, data: Source | None, wanted: str | None, task: Task | None) -> tuple[str, Dataset]:
    run, source = model.run, model.config.data.source if data is None else data
    if source is None:
        why = (
            f"{run.path} was trained on arrays in memory, which it did not keep"
            if run
            else "This model has no data of its own"
        )
        raise UserError(f"{why}. Give the data, with --data SOURCE.")
    name, recorded = wanted and USUAL.get(wanted.lower(), wanted), run.splits if run else []
    if data is None:
        name = name or ("validation" if "test" not in recorded and "validation" in recorded else "test")
        if name in SPLITS and name not in recorded:
            raise UserError(f"The run has no {name} split, only {listing(recorded)}. Give --split or --data.")
    is_own_source = source_name(source) == model.config.data.source

    def read(options: Data) -> tuple[str, Dataset]:
        if name and name not in SPLITS:
            return name, _checked(_other_part(source, name, options, task), name, options)
        dataset = open_source(source, options, task)
        # A split that the source lacks is one that the run made, from this data or from a copy.
        if run and name in recorded and (is_own_source or name not in dataset.splits):
            return name, _recorded(dataset, name, run, options)
        part = name or list(dataset.splits)[-1]
        shown = name or ("all" if part == "train" else part)
        return shown, _checked(_only(dataset, part), shown, options)

    return read_as_begun(read, model.config.data, run if data is None or is_own_source else None)


def _only(dataset: Dataset, name: str) -> Dataset:
    if name not in dataset.splits:
        raise UserError(f"The source has no labelled {name} split, only {listing(dataset.splits)}.")
    return dataclasses.replace(dataset, splits={name: dataset.splits[name]})


def _other_part(source: Source, name: str, options: Data, task: Task | None) -> Dataset:
    """A folder under another name, or a TFDS slice."""
    try:
        return _only(open_source(source, options.model_copy(update={"splits": SplitNames(test=name)}), task), "test")
    except UserError as error:
        raise UserError(
            f"{name!r} is none of the run's splits, {listing(SPLITS)}, nor the source's. {error}"
        ) from error


def _checked(dataset: Dataset, name: str, options: Data) -> Dataset:
    (split,) = dataset.splits.values()
    return check(dataclasses.replace(dataset, splits={name: split}), options.skip_unreadable)


def _recorded(dataset: Dataset, name: str, run: Run, options: Data) -> Dataset:
    record = run.recorded(name)
    (origin,) = _only(dataset, record["origin"]).splits.values()
    positions = {identity: position for position, identity in enumerate(origin.ids.tolist())}
    if missing := [identity for identity in record["ids"] if identity not in positions]:
        raise UserError(f"The source lacks {listing(missing, 3)} of the run's {name} split. {_CHANGED}")
    split = dataclasses.replace(origin.take(np.array([positions[identity] for identity in record["ids"]])), skipped=())
    dataset = _checked(dataclasses.replace(dataset, splits={name: split}), name, options)

    split, digests = dataset.splits[name], dict(zip(record["ids"], record["digests"], strict=True))
    pairs = zip(split.ids.tolist(), split.identities().tolist(), strict=True)
    if changed := [identity for identity, digest in pairs if digests[identity] != digest]:
        raise UserError(f"{listing(changed, 3)} changed since the run began. {_CHANGED}")
    split = dataclasses.replace(split, skipped=(*split.skipped, *record["skipped"]))
    return dataclasses.replace(dataset, splits={name: split})
