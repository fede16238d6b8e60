"""The memory and the traffic of a job's programs, and what to change if they do not fit."""

import os
from typing import Any

import jax

from imgcls.data.preprocessing import megabytes
from imgcls.inference.networks import network_inference
from imgcls.runtime import devices
from imgcls.sizing import programs
from imgcls.sizing.absent import compiled
from imgcls.sizing.hardware import Machines
from imgcls.training.batches import is_resident
from imgcls.training.job import Job

MEMORY_SHARE = "XLA_PYTHON_CLIENT_MEM_FRACTION"
USUAL_SHARE, GREATEST_SHARE = 0.75, 0.92  # of a GPU's memory: what JAX takes, and what leaves room for CUDA and NCCL
BATCHES_HELD = 4  # the step's, the one after it, and two that wait


def needs(job: Job, machines: Machines, step: jax.stages.Compiled | None) -> dict[str, Any]:
    """What `imgcls.compile` returns, from the job's compiled step. A probe has none."""
    state, batch, constants = job.argument_shapes()
    pixels = job.spec.preprocessing.model_copy(update={"image_size": job.config.training_size})
    resident = megabytes(job.train, pixels) * 2**20 if step and is_resident(job.train, job.config) else 0
    parts = {
        "state": _bytes_a_device((state, constants.frozen_models)),
        "input": resident + BATCHES_HELD * _bytes_a_device(batch) * bool(step),
        "step": _working_bytes(step) if step else 0,
        "evaluation": _working_bytes(compiled(trace_evaluation(job))),
    }
    gigabytes = {name: value / 1e9 for name, value in parts.items()}
    total = gigabytes["state"] + gigabytes["input"] + max(gigabytes["step"], gigabytes["evaluation"])
    available = machines.gpu.memory / 1e9 * float(os.environ.get(MEMORY_SHARE) or USUAL_SHARE)
    program = programs.instructions(step) if step else []
    is_fused = job.spec.family.has_attention and job.config.train.precision == "bfloat16"
    return {
        "device": machines.gpu.name,
        "devices": machines.count,
        "hosts": machines.hosts,
        "classes": len(job.spec.classes),
        "parameters": job.parameters,
        "batch_size": job.learner.batch_size,
        "fits": total <= available,
        "gigabytes_per_device": total,
        "gigabytes_available": available,
        "gigabytes": gigabytes,
        "collectives": programs.collectives(program, machines.count),
        "host_waits": programs.host_waits(program),
        "advice": [] if total <= available else _advice(job, machines, gigabytes, total, available),
        "notes": ["Attention is measured in its plain form. A run uses cuDNN's where it can, which needs less memory."]
        * is_fused,
    }


def trace_evaluation(job: Job) -> jax.stages.Traced:
    """Of one batch, with the weights as they lie in training."""
    target, pixels = job.learner.target, job.spec.preprocessing
    apply, count = network_inference(job.spec, job.config.eval, target)
    state, _, _ = job.argument_shapes()
    with devices.building_for(target):
        shape = (count, *pixels.image_size, pixels.channels)
        return apply.trace(state.served, jax.ShapeDtypeStruct(shape, "uint8", sharding=devices.by_example()))


def _bytes_a_device(shapes: Any) -> int:
    leaves = jax.tree.leaves(shapes)
    return sum(each.update(shape=each.sharding.shard_shape(each.shape)).size * each.dtype.itemsize for each in leaves)


def _working_bytes(program: jax.stages.Compiled) -> int:
    """Beyond its arguments."""
    memory: Any = program.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes


def _advice(job: Job, machines: Machines, gigabytes: dict[str, float], total: float, available: float) -> list[str]:
    """Only keys that lower a part which is too large."""
    train, advice = job.config.train, []
    room, each = available - gigabytes["state"] - gigabytes["input"], job.learner.batch_size // machines.count
    if not train.is_sharded and gigabytes["state"] > available / 10:
        where = "its devices" if machines.count > 1 else "several devices, if you have them"
        advice.append(f"train.strategy=sharded divides the {gigabytes['state']:.1f} GB of state among {where}.")
    if gigabytes["step"] > room:
        enough = train.accumulate * gigabytes["step"] / room if room > 0 else each
        if parts := [n for n in range(train.accumulate + 1, each + 1) if each % n == 0 and n >= min(enough, each)]:
            advice.append(f"train.accumulate={parts[0]} computes the same batch in {parts[0]} parts.")
        if not train.rematerialise and job.spec.family.rematerialises:
            advice.append("train.rematerialise=true keeps only each block's input, and computes the rest again.")
        if train.precision == "float32":
            advice.append("train.precision=bfloat16 halves the activations.")
        advice.append("A smaller train.batch_size or data.image_size needs less, but changes what is learnt.")
    if gigabytes["evaluation"] > room > 0:
        size = max(int(0.9 * job.config.eval.batch_size * room / gigabytes["evaluation"]), 1)
        advice.append(f"eval.batch_size={size} evaluates fewer images at a time on each device.")
    if total <= GREATEST_SHARE * machines.gpu.memory / 1e9:
        advice.append(f"{MEMORY_SHARE}={GREATEST_SHARE} in the environment lets JAX take more of each GPU.")
    return advice
