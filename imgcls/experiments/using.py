"""The verbs that use a MODEL."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import Overrides, code, flatten, resolve
from imgcls.data import lineage
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.copies import with_copies
from imgcls.data.dataset import Dataset, Split
from imgcls.data.inputs import Images
from imgcls.data.sources import Source, open_source, source_name
from imgcls.experiments.examples import examples_to_embed, examples_to_score, held_out_split
from imgcls.experiments.lineage import leaks_of, lineage_of
from imgcls.experiments.opening import OWN_SOURCE, Model, open_model
from imgcls.files import PathLike
from imgcls.outputs import output_file, output_folder
from imgcls.pretrained.exports import is_export, write_export
from imgcls.progress import say

if TYPE_CHECKING:
    from imgcls.classifier import Classifier, Prediction


def load(model: PathLike, overrides: Overrides = None, trust_code: bool = False) -> "Classifier":
    """The Classifier of a run folder, an export, `hf:OWNER/NAME`, or a folder of such a model's files.

    A model that is made with a user's own code needs `trust_code`, since loading it runs that code.
    """
    return open_model(model, trust_code).adjusted(overrides).classifier()


def predict(
    model: PathLike,
    images: Images,
    top: int | None = None,
    overrides: Overrides = None,
    unknown: float | None = None,
    trust_code: bool = False,
    threshold: float | None = None,
    coverage: float | None = None,
) -> "list[Prediction]":
    """Label files, folders at any depth, PIL images or arrays. See `Classifier.predict`."""
    classifier = load(model, overrides, trust_code)
    predictions, spec = classifier.predict(images, top, unknown, threshold, coverage), classifier.spec
    if spec.positive_class and coverage is None:
        least = (spec.calibration.thresholds or (0.5,))[0] if threshold is None else threshold
        say(f"The positive class is {spec.positive_class!r}. It comes first from a probability of {least:.3g}.")
    return predictions


def evaluate(
    model: PathLike,
    data: Source | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Score a model on its own test split, or on another split or source."""
    opened = open_for(model, data, overrides, trust_code)
    opened.spec.require_classes()
    name, dataset = examples_to_score(opened, data, split)
    (scored,) = dataset.splits.values()

    from imgcls.evaluation.scoring import assess, scores_of

    leaks = leaks_of(opened, dataset, lineage_of(opened, trust_code))
    classifier, options = classifier_for(opened, dataset), opened.config.eval
    if options.function and not trust_code:
        say(f"The run's own evaluator, {code.shown(options.function)}, is left out without --trust-code.")
        options = options.model_copy(update={"function": None})
    metrics, _ = assess(classifier.spec, scored, scores_of(classifier, scored), options, leaks.copies)
    return metrics | {"split": name, "trained_on": leaks.trained_on}


def examples(
    model: PathLike,
    data: Source | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> Split:
    """What `eval` would score, labelled by the model's classes: for the functions of `imgcls.checks`."""
    name, dataset = examples_to_score(open_for(model, data, overrides, trust_code), data, split)
    return dataset.splits[name]


def embed(
    model: PathLike,
    data: Source,
    out: PathLike | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """`features`, `ids`, `splits`, `labels` and `class_names` of a source's examples, saved in `out` if given."""
    output, opened = output_file(out, [".npz"], [data], overwrite), open_for(model, data, overrides, trust_code)
    dataset = examples_to_embed(opened, data, split)

    from imgcls.evaluation.features import features_of

    classifier, parts = classifier_for(opened, dataset), dataset.splits.values()
    arrays = {
        "features": np.concatenate([features_of(classifier, part, cached=False) for part in parts], dtype=np.float32),
        "ids": np.concatenate([part.ids for part in parts]).astype(str),
        "splits": np.repeat(list(dataset.splits), list(map(len, parts))),
        "labels": dataset.label_array(),
        "class_names": np.array([entry.name for entry in dataset.classes], str),
    }
    if output:
        with output.writing() as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    return arrays


def few_shot(
    model: PathLike,
    data: Source,
    shots: int | Sequence[int] | str = (1, 5),
    ways: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Accuracy from `shots` examples a class: by linear probes, or by prototypes in episodes of `ways` classes."""
    config = resolve({}, {"seed": seed, "few_shot": {"shots": shots, "ways": ways, "draws": draws}})
    opened = open_for(model, data, overrides, trust_code)
    dataset, held_out = held_out_split(open_source(data, opened.config.data))
    dataset = check(dataset, opened.config.data.skip_unreadable)
    dataset = with_copies(dataset) if opened.config.data.near_copies else dataset

    from imgcls.evaluation.features import features_of
    from imgcls.evaluation.few_shot import Trials

    learnt = lineage_of(opened, trust_code).of_features().recognised(dataset, opened.config.data.near_copies)
    trials = Trials(dataset, held_out, config.few_shot, config.seed, learnt)
    if opened.is_published:  # its crop is for its own head
        pixels = opened.spec.preprocessing.model_copy(update={"crop_ratio": None})
        opened = dataclasses.replace(opened, spec=opened.spec.model_copy(update={"preprocessing": pixels}))
    classifier = classifier_for(opened, dataset)
    return trials.score(lambda split: features_of(classifier, split).astype(np.float32, copy=False))


def export(
    model: PathLike, out: PathLike, overrides: Overrides = None, trust_code: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Write a folder that `load` opens: the weights as safetensors, a JSON description, and StableHLO."""
    opened = open_model(model, trust_code).adjusted({"eval.precision": "float32"} | flatten(overrides or {}))
    folder = output_folder(out, [model, opened.config.init, opened.config.data.source], overwrite, is_export)
    beside = {lineage.FILE: lineage_of(opened, trust_code).unsigned().to_bytes()}
    written = write_export(opened.classifier(), folder, beside, opened.has_finished)
    positive = {"positive_class": opened.spec.positive_class} if opened.spec.positive_class else {}
    return {"path": str(folder), "files": written} | positive


def open_for(model: PathLike, data: Source | None, overrides: Overrides, trust_code: bool) -> Model:
    opened = open_model(model, trust_code)
    own_source = data is None or (source_name(data) or "") == opened.config.data.source
    return opened.adjusted(({} if own_source else dict.fromkeys(OWN_SOURCE)) | flatten(overrides or {}))


def classifier_for(model: Model, dataset: Dataset) -> "Classifier":
    spec = model.spec.with_bit_depth(settle_bit_depth(dataset, model.spec.preprocessing.bit_depth))
    return dataclasses.replace(model, spec=spec).classifier()
