"""The one account of what a MODEL was trained on, in its own run and in those before it."""

import dataclasses

import numpy as np

from imgcls.config import Config
from imgcls.data.classes import Class, same_classes
from imgcls.data.dataset import Dataset
from imgcls.data.lineage import FILE, NOTHING, UNKNOWN, Lineage
from imgcls.inference.spec import Spec
from imgcls.models import BASELINES, encoder_of, family_of, is_baseline
from imgcls.runs.opening import Model, open_model
from imgcls.runs.run_folder import SUMMARY, Run
from imgcls.runtime.checksums import DamagedError
from imgcls.runtime.errors import UserError


def lineage_of(model: Model, trust_code: bool) -> Lineage:
    """Published weights are taken to have learnt none of a user's images."""
    run, stored = model.run, model.read(FILE)
    if not run:
        return Lineage.from_bytes(stored) if stored else NOTHING if model.is_published else UNKNOWN
    own = run.digests("train")
    found = (
        Lineage.from_bytes(stored) if stored else Lineage.of_digests(own).joined(traced(run, model.spec, trust_code))
    )
    stepped = not model.has_finished or run.read(SUMMARY)["weights"]["step"] > 0
    return found.with_features_of(own) if stepped and learns_features(model.spec) else found


def learns_features(spec: Spec) -> bool:
    """Whether training changes more than a head."""
    shape = encoder_of(spec.architecture)
    return not (is_baseline(shape) or family_of(shape).features_are_pixels)


def keeps_head(config: Config, init: Spec, classes: tuple[Class, ...]) -> bool:
    """Whether a run would start with the head of `init`."""
    return config.head.keep and config.model.name not in BASELINES and bool(same_classes(classes, init.classes))


def inherited(config: Config, init: Model, classes: tuple[Class, ...], whole: Lineage) -> Lineage:
    """The part of the `whole` lineage of `init` that passes to a run."""
    return whole if keeps_head(config, init.spec, classes) else whole.of_features()


def traced(run: Run, spec: Spec, trust_code: bool) -> Lineage:
    """What a run has inherited, from its `init` itself. That is for a run that has no record of it."""
    if not run.started_from or run.started_from["revision"]:
        return NOTHING
    origin = origin_model(run, trust_code)
    return inherited(run.config, origin, spec.classes, lineage_of(origin, trust_code)) if origin else UNKNOWN


def recorded_lineage(run: Run) -> Lineage | None:
    """None if it is absent or damaged, and must be made again."""
    try:
        return Lineage.from_bytes(stored) if (stored := run.read_bytes(FILE)) else None
    except DamagedError:
        return None


def origin_model(run: Run, trust_code: bool) -> Model | None:
    """The MODEL that a run began as, if it is still there and the same."""
    from imgcls.inference.variables import weights_digest

    if not (about := run.started_from):
        return None
    try:
        origin = open_model(about["model"], trust_code)
        is_itself = origin.run and origin.run.path == run.path
        return origin if not is_itself and weights_digest(origin.variables()) == about["sha256"] else None
    except UserError:
        return None


@dataclasses.dataclass(frozen=True)
class Leaks:
    """Of the images that are scored."""

    trained_on: int | None  # byte for byte; None if the model does not say what it was trained on
    copies: np.ndarray  # whether each is such an image, a near-copy of one, or from the group of one


def leaks_of(model: Model, dataset: Dataset, lineage: Lineage) -> Leaks:
    """For a dataset of one split. A run has recorded the leaks of those that it holds out."""
    ((name, split),), run = dataset.splits.items(), model.run
    same, held_out = lineage.has(split), [each for each in run.splits if each != "train"] if run else []
    count = lineage.count(split)
    if name == "train":
        return Leaks(count, np.zeros(len(split), bool))
    known = np.isin(
        split.identities(), np.concatenate([NOTHING.digests, *(run.digests(each) for each in held_out if run)])
    )
    rest = dataclasses.replace(dataset, splits={name: split.take(np.flatnonzero(~known))})
    found = [lineage.recognised(rest, model.config.data.near_copies), *([run.copies()] if run else [])]
    return Leaks(count, same | np.isin(split.identities(), np.concatenate(found)))
