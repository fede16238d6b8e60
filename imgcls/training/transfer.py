"""The variables that a run takes from its `init`: the body, and a head that is kept, fitted or new."""

from typing import Any, NamedTuple

import jax
import numpy as np

from imgcls.data.classes import same_classes
from imgcls.evaluation.features import features_of
from imgcls.evaluation.summaries import Metrics
from imgcls.inference.networks import from_network
from imgcls.inference.spec import Spec
from imgcls.inference.variables import variable_shapes, weights_digest
from imgcls.models.building import initial_variables
from imgcls.runtime import cluster, devices
from imgcls.runtime.progress import say
from imgcls.training.job import Job
from imgcls.training.matching import PARTS, has_new_parts, matched, refuse_misfit
from imgcls.training.probe import Probe, fit_probe
from imgcls.training.state import State


class Start(NamedTuple):
    variables: Any  # all, or all but the head
    head: dict[str, Any] | None  # where it is from
    validation: Metrics | None = None  # if it is known already


def check_fit(job: Job, source: Spec) -> None:
    """Refuse a body whose weights do not fit the run's images."""
    own, given = ((spec.preprocessing.mean, spec.preprocessing.deviation) for spec in (job.spec, source))
    if own != given:
        say(f"The config's mean and deviation, {own}, replace those of {job.config.init}, {given}. `auto` takes those.")
    refuse_misfit(variable_shapes(job.spec), job.spec.architecture, source, str(job.config.init))


def starting_state(job: Job, start: Start | None) -> State:
    """On the devices, with the variables that `start` lacks drawn."""
    initial, seed = job.learner.jitted_start, np.uint32(job.config.seed)
    if start is None:
        return initial(seed)
    salt = np.uint32(int(weights_digest(start.variables)[:8], 16))  # or a new head would be the one init began with
    return initial(seed, devices.place(start.variables, job.config.train.is_sharded), salt)


def start_from(job: Job, source: Spec, variables: Any) -> Start:
    options, variables = job.config.head, jax.device_get(variables)
    old_head = variables["params"].get("head")
    if has_new_parts(job.spec.architecture, source):
        draw = jax.jit(
            lambda: initial_variables(job.learner.problem.network, job.spec.preprocessing.shape, job.config.seed)
        )
        variables = jax.device_get(matched(draw, variables, str(job.config.init), keeps_head=False))
    body = {name: value for name, value in variables["params"].items() if name != "head"}
    if not job.spec.classes:
        return Start(variables | {"params": body}, None)
    shapes = variable_shapes(job.spec)["params"]["head"]

    def with_head(head: Any) -> Any:
        return variables | {"params": body | {"head": head}}

    order = same_classes(job.spec.classes, source.classes) if options.keep else None
    if order and len(old_head["kernel"]) == shapes["kernel"].shape[0]:
        say(f"Keeping the head of {job.config.init}, whose classes have the same names. head.keep=false drops it.")
        return Start(with_head(reordered_head(old_head, order, job.spec.outputs)), {"from": "init"})
    if options.start != "probe":
        untrained = " With 0 steps it learns nothing: set head.start=probe." * (job.steps == 0)
        say(f"The head is new, and starts from {'zeros' if options.start == 'zeros' else 'random weights'}.{untrained}")
        return Start(with_head({}), {"from": options.start})
    say("The head is new, and is fitted to the features as a probe.")
    parts = {key: job.spec.architecture[key] for key in PARTS if key in job.spec.architecture}
    headless = Spec.headless(job.spec.preprocessing, source.resizable_architecture | parts)
    extractor = from_network(headless, devices.place(with_head({}), job.config.train.is_sharded), job.config.eval)
    held_out = features_of(extractor, job.validation) if job.validation and job.chooses else None
    probe = fit_probe(job, features_of(extractor, job.train), held_out)
    if cluster.count > 1:  # unlike CPUs may round unlike, and all must start from the same head
        listed = probe._replace(head=jax.tree.map(np.ndarray.tolist, probe.head))
        head, *rest = cluster.gather(None if cluster.index else listed)[0]
        probe = Probe({name: np.array(value, np.float32) for name, value in head.items()}, *rest)
    return Start(with_head(probe.head), {"from": "probe", "penalty": probe.penalty}, probe.validation)


def reordered_head(head: Any, order: list[int], outputs: int) -> Any:
    """For the same classes in another `order`. A binary task's one logit is the difference of two."""

    def reordered(value: np.ndarray) -> np.ndarray:
        both = np.concatenate([-value / 2, value / 2], axis=-1) if value.shape[-1] < len(order) else value
        return both[..., order] if outputs == len(order) else np.diff(both[..., order])

    return jax.tree.map(reordered, head)
