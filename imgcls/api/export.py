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
    """Write a model as a folder that needs no run: safetensors, a JSON description and a StableHLO program.

    The folder is itself a MODEL. Its program takes the weights and preprocessed uint8 images
    `[batch, height, width, channels]`, and gives probabilities `[batch, classes]`, or features if there is no head.
    A baseline on hand-crafted features has no program.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      out: a new or empty folder.
      overrides: values by dotted key, such as `{"eval.calibrate": False}`. `eval.precision` is float32 unless set here.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.
      overwrite: whether `out` may hold other files. They are kept unless their names clash.

    Returns:
      The folder's `path`, the names of the `files` that were written, and a binary task's `positive_class`.

    Example:
      >>> imgcls.export("runs/digits", "exports/digits")["files"][:3]
      ['model.json', 'model.safetensors', 'model.stablehlo']
    """
    opened = open_model(model, trust_code).adjusted({"eval.precision": "float32"} | flatten(overrides or {}))
    folder = output_folder(out, [model, opened.config.init, opened.config.data.source], overwrite, is_export)
    beside = {lineage.FILE: lineage_of(opened, trust_code).unsigned().to_bytes()}
    written = write_export(opened.classifier(), folder, beside, opened.has_finished)
    positive = {"positive_class": opened.spec.positive_class} if opened.spec.positive_class else {}
    return {"path": str(folder), "files": written} | positive
