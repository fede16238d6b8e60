"""Image classification on JAX. Each verb of the command line is a function here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imgcls.api.compare import compare
    from imgcls.api.compile import compile
    from imgcls.api.create_model import create_model
    from imgcls.api.create_trainer import create_trainer
    from imgcls.api.embed import embed
    from imgcls.api.eval import eval, examples
    from imgcls.api.export import export
    from imgcls.api.few_shot import few_shot
    from imgcls.api.inspect import inspect
    from imgcls.api.locate import locate
    from imgcls.api.neighbors import neighbors
    from imgcls.api.pack import pack
    from imgcls.api.predict import load, predict
    from imgcls.api.report import report
    from imgcls.api.sweep import sweep
    from imgcls.api.train import train
    from imgcls.config import configs, default_config
    from imgcls.fitting.trainer import Trainer
    from imgcls.inference.classifier import Classifier, Prediction
    from imgcls.runtime.errors import UserError
    from imgcls.training.state import State

__all__ = [
    "Classifier",
    "Prediction",
    "State",
    "Trainer",
    "UserError",
    "compare",
    "compile",
    "configs",
    "create_model",
    "create_trainer",
    "default_config",
    "embed",
    "eval",
    "examples",
    "export",
    "few_shot",
    "inspect",
    "load",
    "locate",
    "neighbors",
    "pack",
    "predict",
    "report",
    "sweep",
    "train",
]

# The others lie in `api`, in files of their own names.
_HOMES = {
    "Classifier": "inference.classifier",
    "Prediction": "inference.classifier",
    "State": "training.state",
    "Trainer": "fitting.trainer",
    "UserError": "runtime.errors",
    "configs": "config",
    "default_config": "config",
    "examples": "api.eval",
    "load": "api.predict",
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that `--help` and a mistake in a config answer at once."""
    if name not in __all__:
        raise AttributeError(f"module 'imgcls' has no attribute {name!r}")
    return getattr(importlib.import_module(f"imgcls.{_HOMES.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
