"""Compile the step, feed it, and run it from one pause of the loop to the next."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from imgcls.runtime import cluster, devices, stopping
from imgcls.runtime.progress import Advance, say, track
from imgcls.training.batches import batches, is_resident, stages
from imgcls.training.job import Job
from imgcls.training.meter import Meter
from imgcls.training.profiling import Tracer
from imgcls.training.progress import Progress
from imgcls.training.state import State
from imgcls.training.step import RawBatch

Step = Callable[[State, RawBatch], tuple[State, Any]]


@dataclasses.dataclass
class Stepper:
    job: Job
    progress: Progress
    step: Step
    batches: Iterator[RawBatch]
    meter: Meter
    tracer: Tracer
    advance: Advance

    def run(self, state: State, pauses: list[int]) -> State:
        """Step to the first of the `pauses`, to a line of the log, or to a stop.

        A step's metrics are read while the next one runs, so the devices never wait for the host.
        """
        start, period, pending = self.progress.step, self.job.config.log.every_steps, None
        if self.progress.unreviewed is not None:  # a stop cut its evaluation short, which comes first
            return state
        ends = [self.job.steps, start - start % period + period, *pauses, *self.tracer.pauses]
        self.tracer.reach(start)
        self.meter.start()
        for batch in itertools.islice(self.batches, min(end for end in ends if end > start) - start):
            state, started = self.step(state, batch)
            if pending:
                self._record(pending)
            pending = started
            if stopping.is_due():
                break
        self._record(pending)
        self.progress.unreviewed = (self.progress.unreviewed or {}) | self.meter.read()
        return state

    def _record(self, on_device: Any) -> None:
        metrics = jax.tree.map(float, on_device)
        self.progress.record(**metrics)
        self.advance(1, f"loss {metrics['loss']:.4f}")


@contextlib.contextmanager
def stepping(job: Job, workdir: Path, progress: Progress) -> Iterator[Stepper]:
    """All is compiled on entry, while there is nothing to lose: a stop cannot cut a compilation short."""
    _announce(job, progress.step)
    steps, meter = range(progress.step, max(job.steps, progress.step + 1)), Meter(job.config.train.precision)
    feed = batches(job.train, job.config, job.spec.preprocessing, job.learner.batch_size, steps, meter.starved)
    with contextlib.closing(feed), Tracer(workdir, steps, job.config.log.profile_steps) as tracer:
        stream = itertools.chain([next(feed)], feed)  # so that the input fills up during the compilation
        step = _compiled_step(job, steps, meter)
        cluster.gather()  # a step may connect further groups of devices, which must not wait long for a slow host
        with track("Training", job.steps, progress.step) as advance:
            yield Stepper(job, progress, step, stream, meter, tracer, advance)


def _compiled_step(job: Job, steps: range, meter: Meter) -> Step:
    """For every image size."""
    learner, constants = job.learner, devices.place(job.constants, job.config.train.is_sharded)
    labels = tuple(map(jax.typeof, jax.tree.leaves(job.example_targets)))  # a sweep's folds may differ
    for _, size in stages(job.config, steps):
        if (size, labels) not in learner.compiled:
            learner.compiled[size, labels] = job.trace_step(size).lower().compile(), learner.flops(size)

    def step(state: State, batch: RawBatch) -> tuple[State, Any]:
        compiled, flops = learner.compiled[batch.images.shape[1:3], labels]
        state, metrics = compiled(state, batch, constants)
        meter.count(metrics, learner.batch_size, flops)
        return state, jax.copy_to_host_async(metrics)

    return step


def _announce(job: Job, step: int) -> None:
    kind, hosts = jax.devices()[0].device_kind, f" in {cluster.count} processes" if cluster.count > 1 else ""
    say(
        f"Training {job.config.init or job.config.model.name} ({job.parameters:,} parameters) for {job.steps:,} "
        f"steps of {job.learner.batch_size:,} on {devices.mesh().size} × {kind}{hosts}. "
        f"Input: {'resident' if is_resident(job.train, job.config) else 'tf.data'}."
    )
    if step:
        say(f"Resuming from step {step:,}.")
