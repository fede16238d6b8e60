"""Open a MODEL: a run folder, a sweep, an export, or a published checkpoint on the Hub or in a folder."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from safetensors.numpy import load

from imgcls.config import Config, Overrides, flatten, resolve
from imgcls.data.dataset import SPLITS
from imgcls.exports import export_folder
from imgcls.inference.spec import REFERENCE, Calibration, Spec
from imgcls.models import BASELINES, is_baseline
from imgcls.pretrained import hub, published
from imgcls.runs.run_folder import CALIBRATION, SPEC, SUMMARY, Run, has_finished, is_calibrated, is_run, open_run
from imgcls.runs.sweep_folder import is_sweep, served_run
from imgcls.runtime import cloud, code
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.files import PathLike, any_path, local_path, read_json
from imgcls.runtime.progress import say

if TYPE_CHECKING:
    from imgcls.inference.classifier import Classifier

# These describe a run's own source, and mean nothing in another.
OWN_SOURCE = [
    *(f"data.splits.{name}" for name in SPLITS),
    "data.image_folder",
    "data.manifest",
    "data.exclude",
    "data.split_column",
    "data.group_column",
    "data.caption_column",
]
# Once a model is trained, only how data is found and read may change.
ADJUSTABLE = [
    "data.skip_unreadable",
    "data.bit_depth",
    "data.image_column",
    "data.label_column",
    "data.label_columns",
    "data.label_separator",
    "data.label_pattern",
    "data.unsure_labels",
    "data.encoding",
    "data.near_copies",
    "eval.batch_size",
    "eval.precision",
    "eval.calibrate",
    *OWN_SOURCE,
]


@dataclasses.dataclass(frozen=True)
class Model:
    spec: Spec
    variables: Callable[[], Any]
    config: Config = dataclasses.field(default_factory=Config)  # how to find and read data
    run: Run | None = None
    revision: str | None = None  # the Hub's commit
    is_published: bool = False
    has_finished: bool = True
    read: Callable[[str], bytes | None] = lambda _: None  # a file beside its weights, checked

    def adjusted(self, overrides: Overrides) -> Model:
        config = resolve(self.config.model_dump(), overrides)
        for key in flatten(overrides or {}):
            if key not in ADJUSTABLE:
                raise UserError(f"{key} cannot change once a model is trained. These can: {listing(ADJUSTABLE, 30)}.")
        spec = self.spec.with_bit_depth(config.data.bit_depth or self.spec.preprocessing.bit_depth)
        spec = spec if config.eval.calibrate else spec.with_calibration(Calibration())
        return dataclasses.replace(self, spec=spec, config=config)

    def classifier(self) -> Classifier:
        from imgcls.inference.networks import from_network
        from imgcls.runtime import devices

        if is_baseline(self.spec.architecture):
            from imgcls.baselines import from_baseline

            classifier = from_baseline(self.spec, self.variables(), self.config.eval)
        else:
            variables = devices.place(self.variables(), self.config.train.is_sharded)
            classifier = from_network(self.spec, variables, self.config.eval)
        stored = self.read(REFERENCE) if self.spec.calibration.distances else None
        if self.spec.calibration.distances and not stored:
            raise UserError(f"This model's {REFERENCE} is missing. Train or export it again.")
        reference = load(stored)["features"] if stored else None
        return dataclasses.replace(classifier, skip_unreadable=self.config.data.skip_unreadable, reference=reference)


def model_name(model: PathLike) -> str:
    """What finds the model again from any folder."""
    return str(model) if str(model).startswith((hub.PREFIX, cloud.SCHEME)) else str(local_path(model))


def open_model(model: PathLike, trust_code: bool = False) -> Model:
    on_hub = str(model).startswith(hub.PREFIX)
    folder = published.fetch(str(model)) if on_hub else any_path(model)
    if not folder.exists():
        raise UserError(f"{model} does not exist. A MODEL is a folder, or {hub.PREFIX}OWNER/NAME on the Hub.")
    if not on_hub and is_sweep(folder):
        folder = served_run(folder)
    if not on_hub and is_run(folder):
        trust(folder, (opened := model_of(open_run(folder))).spec, trust_code)
        if not opened.has_finished:
            say(f"{folder} has not finished, and is not calibrated. Its `imgcls train` command again finishes it.")
        return opened
    if cloud.is_remote(folder):
        raise UserError(f"{model} is not a run folder of imgcls. Any other MODEL must be copied out of its bucket.")
    if not on_hub and export_folder.is_export(folder):
        with published.naming(model):
            spec = export_folder.export_spec(folder)
        trust(folder, spec, trust_code)
        with published.naming(model):
            variables = export_folder.export_variables(folder, spec)
        if not (is_finished := read_json(folder / export_folder.DESCRIPTION).get("finished", True)):
            say(f"{folder} is the export of a run that has not finished, and is not calibrated.")
        read = functools.partial(export_folder.export_file, folder)
        return Model(spec, lambda: variables, has_finished=is_finished, read=read)
    if (folder / "config.json").is_file() and published.is_published(read_json(folder / "config.json")):
        with published.naming(model):
            spec, variables = published.read_published(folder)
        return Model(spec, lambda: variables, revision=folder.name if on_hub else None, is_published=True)
    raise UserError(f"{model} is not a run folder of imgcls, an export, or a folder of timm's or Transformers'.")


def trust(folder: Path, spec: Spec, trust_code: bool) -> None:
    if trust_code:
        code.trust(folder)
        if changed := [code.shown(each) for each in spec.code if not code.is_trusted(each)]:
            raise UserError(
                f"The copy of {listing(changed)} in {folder / code.FOLDER} is missing, or has been changed. "
                "The command that made the folder restores it."
            )
    elif spec.code:
        raise UserError(
            f"{folder} is made with {listing(map(code.shown, spec.code))}, and using it runs that code. "
            f"If you trust what is in {folder / code.FOLDER}, add --trust-code, or in Python trust_code=True."
        )


def model_of(run: Run) -> Model:
    """Until it has finished, it has no calibration."""
    is_finished = (run.path / SUMMARY).exists()
    try:
        spec = Spec.model_validate(run.read(name := SPEC))
        if is_finished and (run.read_bytes(CALIBRATION) or is_calibrated(run.read(SUMMARY))):
            spec = spec.with_calibration(Calibration.model_validate(run.read(name := CALIBRATION)))
    except ValidationError as error:
        raise UserError(f"{run.path / name} is damaged.") from error

    @functools.cache
    def variables() -> Any:
        if is_baseline(spec.architecture):
            from imgcls.baselines import storing

            return storing.read(run.path)
        from imgcls.training.restoring import served_variables

        return served_variables(run.path, spec, run.config)

    return Model(spec, variables, run.config, run, has_finished=is_finished, read=run.read_bytes)


def needs_no_fitting(run: Run) -> bool:
    """Whether its results stand. A baseline or a probe must have its weights too; a training is never repeated."""
    if run.config.model.name in BASELINES:
        from imgcls.baselines import storing

        return has_finished(run.path) and storing.is_whole(run.path)
    from imgcls.training.checkpoints import saved_steps

    if run.config.train.steps == 0:
        return has_finished(run.path) and bool(saved_steps(run.path / "checkpoints"))
    return has_finished(run.path, [SUMMARY])
