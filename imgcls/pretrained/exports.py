"""An export: a folder of safetensors, JSON and StableHLO that needs neither a run nor Orbax."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.errors import UserError
from imgcls.files import new_folder, read_json, write_json
from imgcls.pretrained.weights import filled, read_tensors
from imgcls.spec import Spec

if TYPE_CHECKING:
    from imgcls.classifier import Classifier

FORMAT = 1
DESCRIPTION, WEIGHTS, PROGRAM = "model.json", "model.safetensors", "model.stablehlo"
PLATFORMS = ("cpu", "cuda", "tpu")


def is_export(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() and "imgcls" in read_json(folder / DESCRIPTION)


def read_export(folder: Path) -> tuple[Spec, Any]:
    stored = read_json(folder / DESCRIPTION)
    if stored["format"] > FORMAT:
        raise UserError(f"it was exported by imgcls {stored['imgcls']}, in a newer format. Upgrade.")
    spec = Spec.model_validate(stored)
    return spec, filled(read_tensors(folder), spec)


def write_export(classifier: "Classifier", folder: Path) -> list[str]:
    """Whole or not at all, into a folder that is new or empty. Returns the names of its files."""
    from flax.traverse_util import flatten_dict
    from safetensors.numpy import save

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Choose a new or empty folder for the export.")
    weights = {name: np.ascontiguousarray(value) for name, value in flatten_dict(classifier.variables, sep="/").items()}
    with new_folder(folder) as partial:
        (partial / WEIGHTS).write_bytes(save(weights))
        (partial / PROGRAM).write_bytes(_program(classifier, weights))
        header = {"format": FORMAT, "imgcls": version("imgcls")}
        write_json(partial / DESCRIPTION, header | classifier.spec.model_dump())
    return [DESCRIPTION, WEIGHTS, PROGRAM]


def _program(classifier: "Classifier", weights: dict[str, np.ndarray]) -> bytes:
    """`(weights, uint8 images) -> probabilities` at any batch size; a model without classes gives its features."""
    import jax
    from flax.traverse_util import unflatten_dict

    spec, pixels = classifier.spec, classifier.spec.preprocessing

    def probabilities(weights: dict[str, jax.Array], images: jax.Array) -> jax.Array:
        scores, features = classifier.apply(unflatten_dict(weights, sep="/"), images)
        if not spec.classes:
            return features
        return jax.nn.sigmoid(scores) if spec.task == "multilabel" else jax.nn.softmax(scores)

    shape = (*jax.export.symbolic_shape("batch"), *pixels.image_size, pixels.channels)
    exporter = jax.export.export(jax.jit(probabilities), platforms=PLATFORMS)
    return bytes(exporter(weights, jax.ShapeDtypeStruct(shape, np.uint8)).serialize())
