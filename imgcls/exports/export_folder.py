"""An export: a folder of safetensors, JSON and StableHLO that needs neither a run nor Orbax."""

from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.inference.spec import REFERENCE, Spec
from imgcls.models import is_baseline
from imgcls.pretrained.weights import filled, nested_like, read_tensors
from imgcls.runtime import checksums, code, files
from imgcls.runtime.errors import UserError

if TYPE_CHECKING:
    from imgcls.inference.classifier import Classifier

FORMAT = 3  # 2 has neither checksums, a lineage nor a reference; 1 has neither calibration, baselines nor code
DESCRIPTION, WEIGHTS, PROGRAM = "model.json", "model.safetensors", "model.stablehlo"
PLATFORMS = ("cpu", "cuda", "tpu")
_REMEDY = "Copy it again, or export it again."


def is_export(folder: Path) -> bool:
    stored = files.read_json(folder / DESCRIPTION) if (folder / DESCRIPTION).is_file() else None
    return isinstance(stored, dict) and "imgcls" in stored


def export_spec(folder: Path) -> Spec:
    stored = files.read_json(folder / DESCRIPTION)
    if stored["format"] > FORMAT:
        raise UserError(f"it was exported by imgcls {stored['imgcls']}, in a newer format. Upgrade.")
    remedy = f'{_REMEDY} If you changed it yourself, remove its line "checksum".'
    return Spec.model_validate(checksums.unsealed(stored, folder / DESCRIPTION, remedy))


def export_file(folder: Path, name: str) -> bytes | None:
    """Checked, or None if this export has no such file."""
    expected = files.read_json(folder / DESCRIPTION).get("checksums", {})
    return checksums.read(folder, name, _REMEDY, expected)


def export_variables(folder: Path, spec: Spec) -> Any:
    from flax.traverse_util import unflatten_dict

    from imgcls.inference.variables import variable_shapes

    for name in (WEIGHTS, PROGRAM) if (folder / PROGRAM).exists() else (WEIGHTS,):
        export_file(folder, name)
    tensors = read_tensors(folder)
    if is_baseline(spec.architecture):
        return unflatten_dict(tensors, sep="/")
    return filled(tensors, variable_shapes(spec))


def write_export(classifier: Classifier, folder: Path, beside: dict[str, bytes], finished: bool) -> list[str]:
    """A new folder appears whole or not at all. `beside` has further files. Returns the names of all."""
    from flax.traverse_util import flatten_dict
    from safetensors.numpy import save

    spec, variables = classifier.spec, classifier.variables
    weights = {name: np.asarray(value, order="C") for name, value in flatten_dict(variables, sep="/").items()}
    contents = {WEIGHTS: save(weights)} | ({PROGRAM: _program(classifier, weights)} if classifier.apply else {})
    contents |= beside | code.copies(spec.code)
    if classifier.reference is not None:
        contents[REFERENCE] = save({"features": classifier.reference})
    header = {"format": FORMAT, "imgcls": version("imgcls"), "finished": finished}
    description = header | spec.model_dump(mode="json") | {"positive_class": spec.positive_class}
    sums = {name: checksums.checksum(data) for name, data in contents.items()}
    contents = {DESCRIPTION: files.json_bytes(checksums.sealed(description | {"checksums": sums}))} | contents
    holds_files = folder.exists() and any(folder.iterdir())
    with nullcontext(folder) if holds_files else files.new_folder(folder.resolve()) as target:
        for name, data in contents.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(target / name, data)
    return list(contents)


def _program(classifier: Classifier, weights: dict[str, np.ndarray]) -> bytes:
    """`(weights, uint8 images) -> probabilities` at any batch size; a model without classes gives its features."""
    import jax

    from imgcls.models.building import for_any_batch

    spec, pixels = classifier.spec, classifier.spec.preprocessing

    def probabilities(weights: dict[str, jax.Array], images: jax.Array) -> jax.Array:
        assert classifier.apply
        scores, features = for_any_batch(classifier.apply)(nested_like(classifier.variables, weights), images)
        if not spec.classes:
            return features
        scores /= spec.calibration.temperature
        return jax.nn.sigmoid(scores) if spec.task == "multilabel" else jax.nn.softmax(scores)

    shape = (*jax.export.symbolic_shape("batch"), *pixels.image_size, pixels.channels)
    exporter = jax.export.export(jax.jit(probabilities), platforms=PLATFORMS)
    with code.blaming(spec.code):
        return bytes(exporter(weights, jax.ShapeDtypeStruct(shape, np.uint8)).serialize())
