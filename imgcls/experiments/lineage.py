"""Which images' labels a model's features have learnt, in its own run or in those before it."""

import numpy as np

from imgcls.config.architectures import PIXELS, encoder_of, is_baseline
from imgcls.data.dataset import Split
from imgcls.errors import UserError
from imgcls.experiments.opening import Model, open_model
from imgcls.experiments.run_folder import SUMMARY
from imgcls.files import read_json

NONE = np.zeros(0, np.uint64)


def learnt_images(model: Model, trust_code: bool) -> tuple[np.ndarray, bool]:
    """Their digests, and whether those are all. Published weights are taken to have learnt none of a user's."""
    shape, run = encoder_of(model.spec.architecture), model.run
    if shape == PIXELS or is_baseline(shape) or shape["family"] == "linear" or model.is_published:
        return NONE, True
    if not run:
        return NONE, False
    stepped = not (run.path / SUMMARY).exists() or read_json(run.path / SUMMARY)["weights"]["step"] > 0
    own = run.digests("train") if stepped else NONE
    if not run.started_from or run.started_from["revision"]:
        return own, True
    origin = origin_model(model, trust_code)
    earlier, complete = learnt_images(origin, trust_code) if origin else (NONE, False)
    return np.concatenate([own, earlier]), complete


def never_learnt(model: Model, split: Split, trust_code: bool) -> bool:
    digests, complete = learnt_images(model, trust_code)
    return complete and not np.isin(split.identities(), digests).any()


def origin_model(model: Model, trust_code: bool) -> Model | None:
    """The MODEL that a run began as, if it is still there and the same."""
    from imgcls.classifier import weights_digest

    if not (model.run and (about := model.run.started_from)):
        return None
    try:
        origin = open_model(about["model"], trust_code)
        is_itself = origin.run and origin.run.path == model.run.path
        return origin if not is_itself and weights_digest(origin.variables()) == about["sha256"] else None
    except UserError:
        return None
