"""Open a checkpoint of timm or Transformers, from the Hub or from a folder of the same files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from imgcls.inference.spec import Spec
from imgcls.pretrained import hub, timm, transformers
from imgcls.pretrained.weights import INDEX, from_pytorch, read_tensors, weight_files
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import read_json


def is_published(config: Any) -> bool:
    return isinstance(config, dict) and ("architecture" in config or "model_type" in config)


def fetch(model: str) -> Path:
    """Download `hf:OWNER/NAME`. An architecture that is not supported is refused before its weights come."""
    if not (described := hub.download(model, "config.json")):
        raise UserError(f"{model} cannot be loaded: it has no config.json.")
    folder = described.parent
    with naming(model):
        if not is_published(config := read_json(described)):
            raise UserError("it has no config.json of timm or Transformers.")
        (timm.describe if "architecture" in config else transformers.architecture_of)(config)
    if "architecture" not in config:
        hub.download(model, "preprocessor_config.json", folder.name)
    if not weight_files(folder) and not hub.download(model, "model.safetensors", folder.name):
        hub.download(model, INDEX, folder.name)
    for path in weight_files(folder):
        hub.download(model, path.name, folder.name)
    return folder


def read_published(folder: Path) -> tuple[Spec, Any]:
    """Of a folder whose config `is_published`."""
    config = read_json(folder / "config.json")
    if "architecture" in config:
        (spec, names), tensors = timm.describe(config), read_tensors(folder)
    else:
        transformers.architecture_of(config)
        tensors = read_tensors(folder)
        spec, names = transformers.describe(config, read_json(folder / "preprocessor_config.json"), tensors)
    return spec, from_pytorch(tensors, names, spec)


@contextmanager
def naming(model: object) -> Iterator[None]:
    """Put the model's name on whatever is wrong with its files."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{model} cannot be loaded: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UserError(f"{model} cannot be loaded: its {place} is not supported. {first['msg']}.") from error
    except KeyError as error:
        raise UserError(f"{model} cannot be loaded: its config lacks {error}.") from error
