"""The verb `train`: from a config and a source to a run folder."""

import time
from typing import Any

from imgcls.config import Config, ConfigLike, Overrides, resolve
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.sources import Source, open_source, source_name
from imgcls.data.splitting import groups_across_splits, make_splits
from imgcls.errors import UserError, listing
from imgcls.experiments.examples import provenance
from imgcls.experiments.run_folder import claim, resumable
from imgcls.experiments.trainable import ordered_classes, refuse_unsound_splits
from imgcls.files import PathLike, local_path, read_json, write_json
from imgcls.progress import say


def train(
    config: ConfigLike, workdir: PathLike, data: Source | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Train in `workdir`, or resume there, and return the run's summary.

    `data` replaces the config's `data.source`. `overrides` maps dotted keys to values.
    """
    began, folder = time.monotonic(), local_path(workdir)
    settings, source = _with_source(resolve(config, overrides), data)
    resumable(folder, settings)
    given = ordered_classes(open_source(source, settings.data, settings.task), settings)
    given = check(given, settings.data.skip_unreadable)
    refuse_unsound_splits(given)
    dataset = make_splits(given, settings.data)
    preprocessing = settings.data.preprocessing(settle_bit_depth(dataset, settings.data.bit_depth))
    if shared := groups_across_splits(dataset):
        say(f"The source puts images of the groups {listing(shared, 5)} in several splits, which flatters the scores.")

    from imgcls.evaluation import evaluate
    from imgcls.training.job import make_job
    from imgcls.training.loop import fit
    from imgcls.training.serving import served_classifier

    job = make_job(settings, dataset, preprocessing)
    with claim(folder, settings, given, dataset, job.spec.model_dump()):
        if (folder / "summary.json").exists():
            say(f"{folder} has finished already.")
            return read_json(folder / "summary.json")
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
        say(f"Data: {dataset.task}, {len(dataset.classes):,} classes; {sizes}.")
        preparing = time.monotonic() - began
        progress = fit(job, folder)
        testing, test = time.monotonic(), dataset.splits.get("test")
        scores = {"validation": progress.best_validation, "test": None}
        if test:
            scores["test"] = evaluate(served_classifier(folder, job.spec, settings), test)
        summary = {
            "steps": progress.step,
            "seconds": preparing + progress.seconds + time.monotonic() - testing,
            "parameters": job.parameters,
            "stopped_early": progress.step < job.steps,
            "weights": {
                "step": progress.served_step,
                "chosen_by": f"best validation {job.metric}" if progress.best_step else "latest",
                "averaged": bool(settings.train.average_decay),
            },
        }
        trained = dataset.splits["train"].fact("digest")
        for name, metrics in scores.items():
            summary[name] = metrics and metrics | provenance(name, dataset.splits[name], trained)
        write_json(folder / "summary.json", summary)
        return summary


def _with_source(config: Config, data: Source | None) -> tuple[Config, Source]:
    source = config.data.source if data is None else data
    if source is None:
        raise UserError("This config names no data. Give --data SOURCE.")
    named = config.data.model_copy(update={"source": source_name(source)})
    return config.model_copy(update={"data": named}), source
