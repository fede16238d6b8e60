"""An export: a folder of safetensors, JSON and StableHLO that needs neither a run nor Orbax."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import code
from imgcls.config.architectures import is_baseline
from imgcls.errors import UserError
from imgcls.files import new_folder, read_json, write_json
from imgcls.pretrained.weights import filled, read_tensors
from imgcls.spec import Spec

if TYPE_CHECKING:
    from imgcls.classifier import Classifier

FORMAT = 2  # 1 has neither calibration, baselines nor code
DESCRIPTION, WEIGHTS, PROGRAM = "model.json", "model.safetensors", "model.stablehlo"
PLATFORMS = ("cpu", "cuda", "tpu")


def is_export(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() and "imgcls" in read_json(folder / DESCRIPTION)


def export_spec(folder: Path) -> Spec:
    stored = read_json(folder / DESCRIPTION)
    if stored["format"] > FORMAT:
        raise UserError(f"it was exported by imgcls {stored['imgcls']}, in a newer format. Upgrade.")
    return Spec.model_validate(stored)


def export_variables(folder: Path, spec: Spec) -> Any:
    from flax.traverse_util import unflatten_dict

    tensors = read_tensors(folder)
    return unflatten_dict(tensors, sep="/") if is_baseline(spec.architecture) else filled(tensors, spec)


def write_export(classifier: "Classifier", folder: Path) -> list[str]:
    """Whole or not at all, into a folder that is new or empty. Returns the names of its files."""
    from flax.traverse_util import flatten_dict
    from safetensors.numpy import save

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Choose a new or empty folder for the export.")
    weights = {name: np.ascontiguousarray(value) for name, value in flatten_dict(classifier.variables, sep="/").items()}
    with new_folder(folder) as partial:
        (partial / WEIGHTS).write_bytes(save(weights))
        if classifier.apply:
            (partial / PROGRAM).write_bytes(_program(classifier.spec, classifier.apply, weights))
        copies = code.keep(classifier.spec.code, partial)
        header = {"format": FORMAT, "imgcls": version("imgcls")}
        write_json(partial / DESCRIPTION, header | classifier.spec.model_dump())
    return [DESCRIPTION, WEIGHTS, *([PROGRAM] if classifier.apply else []), *copies]


def _program(spec: Spec, apply: Any, weights: dict[str, np.ndarray]) -> bytes:
    """`(weights, uint8 images) -> probabilities` at any batch size; a model without classes gives its features."""
    import jax
    from flax.traverse_util import unflatten_dict

    pixels = spec.preprocessing

    def probabilities(weights: dict[str, jax.Array], images: jax.Array) -> jax.Array:
        scores, features = apply(unflatten_dict(weights, sep="/"), images)
        if not spec.classes:
            return features
        scores /= spec.calibration.temperature
        return jax.nn.sigmoid(scores) if spec.task == "multilabel" else jax.nn.softmax(scores)

    shape = (*jax.export.symbolic_shape("batch"), *pixels.image_size, pixels.channels)
    exporter = jax.export.export(jax.jit(probabilities), platforms=PLATFORMS)
    return bytes(exporter(weights, jax.ShapeDtypeStruct(shape, np.uint8)).serialize())
