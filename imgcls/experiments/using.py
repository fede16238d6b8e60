"""The verbs that use a trained MODEL: `load`, `predict` and `eval`."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from imgcls.config import Overrides, flatten, resolve
from imgcls.data.checks import settle_bit_depth
from imgcls.data.dataset import SPLITS
from imgcls.data.inputs import Images
from imgcls.data.sources import Source, source_name
from imgcls.errors import UserError, listing
from imgcls.experiments.examples import examples_to_score, provenance
from imgcls.experiments.run_folder import Run, open_run
from imgcls.files import PathLike, read_json
from imgcls.spec import Spec

if TYPE_CHECKING:
    from imgcls.classifier import Classifier, Prediction

# These describe a run's own source, and mean nothing in another.
OWN_SOURCE = [
    *(f"data.splits.{name}" for name in SPLITS),
    "data.image_folder",
    "data.split_column",
    "data.group_column",
]
# Once a model is trained, only how data is found and read may change.
ADJUSTABLE = [
    "data.skip_unreadable",
    "data.bit_depth",
    "data.image_column",
    "data.label_column",
    "data.label_columns",
    "data.label_separator",
    "eval.batch_size",
    *OWN_SOURCE,
]


def load(model: PathLike, overrides: Overrides = None) -> "Classifier":
    """The Classifier that a run serves."""
    run = _adjusted(open_run(model), overrides)
    return _classifier(run, _spec(run))


def predict(model: PathLike, images: Images, top: int | None = None, overrides: Overrides = None) -> "list[Prediction]":
    """Label files, folders at any depth, PIL images or arrays. See `Classifier.predict`."""
    return load(model, overrides).predict(images, top)


def evaluate(
    model: PathLike, data: Source | None = None, split: str | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Score a model on its own test split, or on another split or source."""
    run = open_run(model)
    own_source = data is None or (source_name(data) or "") == run.config.data.source
    run = _adjusted(run, ({} if own_source else dict.fromkeys(OWN_SOURCE)) | flatten(overrides or {}))
    spec = _spec(run)
    name, dataset = examples_to_score(run, spec, data, split)
    (examples,) = dataset.splits.values()
    spec = spec.with_bit_depth(settle_bit_depth(dataset, spec.preprocessing.bit_depth))

    from imgcls import evaluation

    metrics = evaluation.evaluate(_classifier(run, spec), examples)
    return metrics | provenance(name, examples, np.array(run.recorded("train")["digests"], np.uint64))


def _adjusted(run: Run, overrides: Overrides) -> Run:
    config = resolve(run.config.model_dump(), overrides)
    for key in flatten(overrides or {}):
        if key not in ADJUSTABLE:
            raise UserError(f"{key} cannot change once a model is trained. These can: {listing(ADJUSTABLE, 20)}.")
    return dataclasses.replace(run, config=config)


def _spec(run: Run) -> Spec:
    path = run.path / "classifier.json"
    try:
        spec = Spec.model_validate(read_json(path))
    except ValidationError as error:
        raise UserError(f"{path} is damaged.") from error
    return spec.with_bit_depth(run.config.data.bit_depth or spec.preprocessing.bit_depth)


def _classifier(run: Run, spec: Spec) -> "Classifier":
    from imgcls.training.serving import served_classifier

    classifier = served_classifier(run.path, spec, run.config)
    return dataclasses.replace(classifier, skip_unreadable=run.config.data.skip_unreadable)
