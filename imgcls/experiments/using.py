"""The verbs that use a MODEL."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls import files
from imgcls.config import Overrides, flatten, resolve
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.inputs import Images
from imgcls.data.sources import Source, open_source, source_name
from imgcls.errors import UserError
from imgcls.experiments.examples import examples_to_embed, examples_to_score, held_out_split, provenance
from imgcls.experiments.opening import OWN_SOURCE, Model, open_model
from imgcls.files import PathLike, local_path
from imgcls.pretrained.exports import write_export

if TYPE_CHECKING:
    from imgcls.classifier import Classifier, Prediction


def load(model: PathLike, overrides: Overrides = None) -> "Classifier":
    """The Classifier of a run folder, an export, `hf:OWNER/NAME`, or a folder of such a model's files."""
    return open_model(model).adjusted(overrides).classifier()


def predict(model: PathLike, images: Images, top: int | None = None, overrides: Overrides = None) -> "list[Prediction]":
    """Label files, folders at any depth, PIL images or arrays. See `Classifier.predict`."""
    return load(model, overrides).predict(images, top)


def evaluate(
    model: PathLike, data: Source | None = None, split: str | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Score a model on its own test split, or on another split or source."""
    opened = _open_for(model, data, overrides)
    opened.spec.require_classes()
    name, dataset = examples_to_score(opened, data, split)
    (examples,) = dataset.splits.values()

    from imgcls import evaluation

    trained = np.array(opened.run.recorded("train")["digests"], np.uint64) if opened.run else None
    return evaluation.evaluate(_classifier_for(opened, dataset), examples) | provenance(name, examples, trained)


def embed(
    model: PathLike, data: Source, out: PathLike | None = None, split: str | None = None, overrides: Overrides = None
) -> dict[str, np.ndarray]:
    """`features`, `ids`, `splits`, `labels` and `class_names` of a source's examples, saved in `out` if given."""
    path = local_path(out) if out else None
    if path and path.suffix != ".npz":
        raise UserError(f"The file of features, {out}, must end in .npz.")
    if path and source_name(data) == str(path):
        raise UserError(f"The features would replace the source, {out}.")
    opened = _open_for(model, data, overrides)
    dataset = examples_to_embed(opened, data, split)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)

    from imgcls.evaluation.features import features_of

    classifier, parts = _classifier_for(opened, dataset), dataset.splits.values()
    arrays = {
        "features": np.concatenate([features_of(classifier, part, cached=False) for part in parts]),
        "ids": np.concatenate([part.ids for part in parts]).astype(str),
        "splits": np.repeat(list(dataset.splits), list(map(len, parts))),
        "labels": dataset.label_array(),
        "class_names": np.array([entry.name for entry in dataset.classes], str),
    }
    if path:
        with files.replacing(path) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
    return arrays


def few_shot(
    model: PathLike,
    data: Source,
    shots: int | Sequence[int] | str = (1, 5),
    ways: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    overrides: Overrides = None,
) -> dict[str, Any]:
    """Accuracy from `shots` examples a class: by linear probes, or by prototypes in episodes of `ways` classes."""
    config = resolve({}, {"seed": seed, "few_shot": {"shots": shots, "ways": ways, "draws": draws}})
    opened = _open_for(model, data, overrides)
    dataset, held_out = held_out_split(open_source(data, opened.config.data))
    dataset = check(dataset, opened.config.data.skip_unreadable)

    from imgcls.evaluation.features import features_of
    from imgcls.evaluation.few_shot import Trials

    trials = Trials(dataset, held_out, config.few_shot, config.seed)
    return trials.score(functools.partial(features_of, _classifier_for(opened, dataset)))


def export(model: PathLike, out: PathLike, overrides: Overrides = None) -> dict[str, Any]:
    """Write a folder that `load` opens: the weights as safetensors, a JSON description, and StableHLO."""
    folder = local_path(out)
    classifier = load(model, {"eval.precision": "float32"} | flatten(overrides or {}))
    return {"path": str(folder), "files": write_export(classifier, folder)}


def _open_for(model: PathLike, data: Source | None, overrides: Overrides) -> Model:
    opened = open_model(model)
    own_source = data is None or (source_name(data) or "") == opened.config.data.source
    return opened.adjusted(({} if own_source else dict.fromkeys(OWN_SOURCE)) | flatten(overrides or {}))


def _classifier_for(model: Model, dataset: Dataset) -> "Classifier":
    spec = model.spec.with_bit_depth(settle_bit_depth(dataset, model.spec.preprocessing.bit_depth))
    return dataclasses.replace(model, spec=spec).classifier()
