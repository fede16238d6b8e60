"""What a run records of the MODEL that it starts from. With a checkpoint of its own, it needs no more."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from imgcls.config import Preprocessing
from imgcls.runs.opening import Model, needs_no_fitting, open_model
from imgcls.runs.run_folder import SUMMARY, Run
from imgcls.runtime.errors import UserError
from imgcls.runtime.sharing import shared


class Origin(BaseModel, frozen=True):
    model: str
    revision: str | None  # the Hub's commit
    sha256: str  # of the weights
    preprocessing: Preprocessing
    architecture: dict[str, Any]


def find_origin(init: str | None, run: Run | None, trust_code: bool) -> tuple[Origin | None, Model | None]:
    """The origin, and its model unless the `run` has started already."""
    if init is None:
        return None, None
    from imgcls.training.checkpoints import saved_steps

    if run and run.started_from and (run.path / SUMMARY).exists():
        refuse_changed(Origin.model_validate(run.started_from), run.path, trust_code)
    if run and (saved_steps(run.path / "checkpoints") or needs_no_fitting(run)):
        return Origin.model_validate(run.started_from) if run.started_from else None, None
    return shared("init", init, lambda: _opened(init, trust_code))


def refuse_changed(origin: Origin, workdir: Path, trust_code: bool) -> None:
    """Refuse to give the results of other weights than `init` has now. It may be gone, and the Hub is not asked."""
    try:
        now = None if origin.revision else shared("init", origin.model, lambda: _opened(origin.model, trust_code))[0]
    except UserError:
        return
    if now and now.sha256 != origin.sha256:
        raise UserError(f"{origin.model} has changed since {workdir} began with it. Choose another workdir.")


def _opened(init: str, trust_code: bool) -> tuple[Origin, Model]:
    from imgcls.inference.variables import weights_digest

    model = open_model(init, trust_code)
    origin = Origin(
        model=init,
        revision=model.revision,
        sha256=weights_digest(model.variables()),
        preprocessing=model.spec.preprocessing,
        architecture=model.spec.resizable_architecture,
    )
    return origin, model
