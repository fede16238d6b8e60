"""The verb `export`."""

from typing import Any

from imgcls.config import Overrides, flatten
from imgcls.data import lineage
from imgcls.exports.export_folder import is_export, write_export
from imgcls.runs.lineage import lineage_of
from imgcls.runs.opening import open_model
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import output_folder


def export(
    model: PathLike, out: PathLike, overrides: Overrides = None, trust_code: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Write a folder that `load` opens: the weights as safetensors, a JSON description, and StableHLO."""
    opened = open_model(model, trust_code).adjusted({"eval.precision": "float32"} | flatten(overrides or {}))
    folder = output_folder(out, [model, opened.config.init, opened.config.data.source], overwrite, is_export)
    beside = {lineage.FILE: lineage_of(opened, trust_code).unsigned().to_bytes()}
    written = write_export(opened.classifier(), folder, beside, opened.has_finished)
    positive = {"positive_class": opened.spec.positive_class} if opened.spec.positive_class else {}
    return {"path": str(folder), "files": written} | positive
