"""Open the MODELs that an objective may call, and keep a run from going on with other weights for them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from imgcls.config import Config
from imgcls.data.classes import same_classes
from imgcls.data.dataset import Dataset
from imgcls.models import is_baseline
from imgcls.runs.opening import Model, open_model
from imgcls.runs.run_folder import Run
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

if TYPE_CHECKING:
    from imgcls.objectives.frozen import Frozen

DIGESTS = "frozen_models.json"


def open_frozen(config: Config, trust_code: bool) -> dict[str, Model]:
    """By the names that the objective knows them by."""
    models = {name: open_model(place, trust_code) for name, place in (config.train.frozen_models or {}).items()}
    for name, model in models.items():
        if is_baseline(model.spec.architecture):
            raise UserError(f"train.frozen_models: {name} is a baseline, and an objective can call only networks.")
    return models


def digests_of(models: Mapping[str, Model], run: Run | None) -> dict[str, str]:
    """Of their weights, which must be those that the `run` began with."""
    from imgcls.inference.variables import weights_digest

    digests = {name: weights_digest(model.variables()) for name, model in models.items()}
    if run and run.read_bytes(DIGESTS) and run.read(DIGESTS) != digests:
        raise UserError(
            f"The weights of train.frozen_models have changed since {run.path} began. Choose another workdir."
        )
    return digests


def aligned(name: str, model: Model, dataset: Dataset) -> Frozen:
    """With its logits in the order and the form of the data's classes, if it has those."""
    from imgcls.objectives.frozen import Frozen
    from imgcls.training.transfer import reordered_head

    spec, variables = model.spec, model.variables()
    if order := same_classes(dataset.classes, spec.classes):
        spec = spec.model_copy(update={"classes": dataset.classes, "task": dataset.task})
        head = reordered_head(variables["params"]["head"], order, spec.outputs)
        variables = variables | {"params": variables["params"] | {"head": head}}
    elif spec.classes and dataset.classes:
        say(f"The frozen model {name} has other classes than the data, so its logits do not match the model's.")
    return Frozen(spec, variables)
