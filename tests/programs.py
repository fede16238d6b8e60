"""A config's real step for other devices, and what must not be in it."""

import dataclasses
import math

import jax
from jax.extend.core import jaxprs_in_params
from jaxlib.mlir import ir

from imgcls.api.compile import job_for, outline
from imgcls.config import draft_of
from imgcls.sizing import programs


def job_on(target, config, overrides=None, classes=1000):
    draft = draft_of(config, overrides)
    return job_for(draft, outline(draft.config, None, classes), target)


def retargeted(job, **changes):
    learner = dataclasses.replace(job.learner, target=dataclasses.replace(job.learner.target, **changes))
    return dataclasses.replace(job, learner=learner)


def primitives(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from primitives(inner)


def gpu_faults(job, compiled):
    """Waits for the host, sums in less than float32, and images that cross between devices."""
    program = programs.instructions(compiled)
    faults, image = set(programs.host_waits(program)), (*job.config.training_size, job.config.data.channels)
    # Otherwise, dropping the padding hands some images on to a neighbour.
    has_whole_groups = job.learner.batch_size % (job.learner.target.mesh.size * job.config.augment.group_size) == 0
    for kind, instruction in programs.transfers(program):
        for array in instruction.results:
            if kind in ("all-reduce", "reduce-scatter") and array.type != "float32":
                faults.add(f"{kind} in {array.type}")
            is_images = len(array.shape) > 3 and sorted(array.shape[-3:]) == sorted(image)
            if is_images and (has_whole_groups or kind == "all-gather"):
                faults.add(f"{kind} of images")
    return faults


def tpu_faults(job):
    """Loops of unknown length, transfers to the host, and gathers or scatters of more pieces than there are images."""
    traced, faults = job.trace_step(), set()
    names = {each.primitive.name for each in primitives(traced.jaxpr.jaxpr)}
    if "while" in names:
        faults.add("loops of unknown length")
    if any("callback" in name for name in names):  # which JAX lowers only for a device that is present
        return faults | {"transfers to the host"}

    def look(operation):
        name = operation.name.removeprefix("stablehlo.")
        if name in ("gather", "scatter") and math.prod(operation.operands[1].type.shape[:-1]) > job.learner.batch_size:
            faults.add(f"{name} of pixels")
        if name == "while" and len(operation.regions[0].blocks[0].operations) > 3:  # than a bound, a test and a return
            faults.add("loops of unknown length")  # such as those that a sampler becomes
        if name in programs.HOST_OPERATIONS:
            faults.add("transfers to the host")
        return ir.WalkResult.ADVANCE

    with jax.default_matmul_precision(None):
        traced.lower(lowering_platforms=("tpu",)).compiler_ir().operation.walk(look)
    return faults
