"""Run a plan: fit its model or go on with that, and score it."""

import functools
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imgcls.config import Config, flatten
from imgcls.data import lineage
from imgcls.data.copies import near_copies
from imgcls.data.splitting import groups_across_splits
from imgcls.fitting.frozen_models import DIGESTS
from imgcls.fitting.planning import Plan
from imgcls.runs.opening import needs_no_fitting
from imgcls.runs.run_folder import RESULTS, SPEC, SUMMARY, claim, has_finished, open_run, read_checked, split_record
from imgcls.runtime import accelerators, checksums, cluster, code
from imgcls.runtime.errors import listing
from imgcls.runtime.files import json_bytes
from imgcls.runtime.progress import say

if TYPE_CHECKING:
    from imgcls.fitting.scores import FromFolds
    from imgcls.training.job import Job
    from imgcls.training.progress import Progress


def start_devices(config: Config) -> None:
    """What must come before the data is read. Otherwise JAX is imported later, so that mistakes are answered first."""
    if config.train.cpu_devices > 1 and cluster.count == 1:
        from imgcls.runtime import devices

        devices.divide_cpu(config.train.cpu_devices)
    if accelerators.wanted():
        from imgcls.runtime import devices

        devices.mesh()


def run_plan(plan: Plan, folder: Path, tested: bool = True, from_folds: FromFolds | None = None) -> dict[str, Any]:
    """Fit what the plan describes, or go on with it, and return the summary."""
    from imgcls.fitting.scores import final_scores

    began, origin = time.monotonic(), plan.origin
    with claim(folder, plan.config, plan.dataset, origin and origin.model_dump(), _description(plan)):
        saved = None
        if plan.job:
            from imgcls.training.restoring import resume  # with Orbax, which a baseline does without

            saved = resume(plan.job, folder)
        if cluster.gather(_is_summarised(folder, saved[0] if saved else None))[0]:
            lost = (
                f" Its checkpoints are gone. To train it anew, delete its {SUMMARY}." if plan.job and not saved else ""
            )
            say(f"{folder} has finished already.{lost}")
            return read_checked(folder, SUMMARY)
        if cluster.index == 0:
            checksums.write(folder, dict.fromkeys(RESULTS))
        _announce(plan)
        earlier = saved[0].seconds if saved else 0.0
        summary = _fit_network(plan, plan.job, folder, saved) if plan.job else _fit_baseline(plan, folder)
        scores, contents = final_scores(plan, folder, summary, tested, from_folds)
        summary |= scores | {"seconds": earlier + plan.seconds + time.monotonic() - began}
        summary["started_from"] = origin and origin.model_dump(include={"model", "revision", "sha256"})
        written = json_bytes(cluster.gather(summary)[0])
        if cluster.index == 0:
            checksums.write(folder, contents | {SUMMARY: written})
        cluster.gather()
        return json.loads(written)


def _description(plan: Plan) -> dict[str, bytes]:
    """The files that a run has from its start, besides its config."""
    if cluster.index:
        return {}
    records = {
        f"splits/{name}.json": split_record(plan.given, plan.dataset, name, plan.config.data, plan.leaks.get(name))
        for name in plan.dataset.splits
    }
    records[SPEC] = plan.spec.model_dump(exclude={"calibration"})
    records |= {DIGESTS: plan.frozen_digests} if plan.frozen_digests else {}
    own = code.copies({*plan.spec.code, *code.references(flatten(plan.config.model_dump()).values())})
    return (
        {name: json_bytes(record) for name, record in records.items()} | {lineage.FILE: plan.lineage.to_bytes()} | own
    )


def _announce(plan: Plan) -> None:
    dataset, positive = plan.dataset, plan.spec.positive_class
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    classes = f"with {positive!r} as the positive class" if positive else f"{len(dataset.classes):,} classes"
    say(f"Data: {dataset.task}, {classes}; {sizes}." if dataset.classes else f"Data: no labels; {sizes}.")
    if groups := near_copies(dataset):
        say(
            f"Near-copies: {len(groups):,} {'groups hold' if len(groups) > 1 else 'group holds'} "
            f"{sum(map(len, groups)):,} images, the largest {len(groups[0]):,}. `imgcls inspect` lists them."
        )
    if both := groups_across_splits(dataset):
        say(f"The splits that were given divide the groups {listing(both, 5)}.")
    for name, leaks in plan.leaks.items():
        if leaks.any() and plan.spec.classes:
            say(f"{leaks.sum():,} {name} images are {lineage.LEAKED}, so the final score is also given without them.")
    accelerators.suggest_plugin()


def _is_summarised(folder: Path, progress: Progress | None) -> bool:
    """Also if its checkpoints have been deleted since; but not if damage has changed what the run serves."""
    if progress is None:
        return needs_no_fitting(open_run(folder))
    return (
        has_finished(folder)
        and progress.finished
        and read_checked(folder, SUMMARY)["weights"]["step"] == progress.served_step
    )


def _fit_network(plan: Plan, job: Job, folder: Path, saved: Any) -> dict[str, Any]:
    from imgcls.training.loop import fit
    from imgcls.training.transfer import start_from

    start = functools.partial(start_from, job, plan.init.spec, plan.init.variables()) if plan.init else None
    progress = fit(job, folder, saved, start, plan.few_shot)
    return {
        "steps": progress.step,
        "parameters": job.parameters,
        "flops": job.learner.forward_flops,
        "stopped_early": progress.step < job.steps,
        "weights": {
            "step": progress.served_step,
            "chosen_by": "latest" if progress.best_step is None else f"best validation {job.metric}",
            "averaged": bool(job.config.train.average_decay),
        },
        "head": progress.head,
        "few_shot": progress.few_shot,
    }


def _fit_baseline(plan: Plan, folder: Path) -> dict[str, Any]:
    import jax

    from imgcls import baselines
    from imgcls.baselines import storing

    init = (plan.init.spec, plan.init.variables()) if plan.init else None
    variables, head = baselines.fit(plan.config, plan.spec, plan.dataset, init)
    storing.write(folder, variables)
    return {
        "steps": 0,
        "parameters": sum(array.size for array in jax.tree.leaves(variables)),
        "flops": None,
        "stopped_early": False,
        "weights": {"step": 0, "chosen_by": "latest", "averaged": False},
        "head": head,
        "few_shot": None,
    }
