"""The training loop. It starts from the workdir's latest good checkpoint, if there is one."""

import contextlib
import copy
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from imgcls.evaluation.few_shot import Trials
from imgcls.inference.classifier import weights_digest
from imgcls.runtime import cluster, devices, stopping
from imgcls.runtime.errors import DivergedError, UserError
from imgcls.runtime.progress import Advance, say, track
from imgcls.training.batches import batches, is_resident, stages
from imgcls.training.checkpoints import Checkpoints, read_arrays, read_latest
from imgcls.training.evaluator import Evaluator
from imgcls.training.job import Job
from imgcls.training.log import Log, open_log
from imgcls.training.meter import Meter
from imgcls.training.profiling import Tracer
from imgcls.training.progress import Progress
from imgcls.training.save_schedule import SaveSchedule
from imgcls.training.serving import read_served
from imgcls.training.step import Batch, State
from imgcls.training.transfer import Start

Step = Callable[[State, Batch], tuple[State, Any]]
SECONDS_BETWEEN_BESTS = 2.0  # a best that comes sooner after a save waits in memory for the next, since saves are slow


def resume(job: Job, workdir: Path) -> tuple[Progress, State] | None:
    """From the latest checkpoint that is whole and whose best is whole; failing that, without the best."""
    folder, shapes = workdir / "checkpoints", job.learner.state_shapes

    def read(progress: Progress) -> State:
        return State(**read_arrays(folder, progress.step, shapes._asdict()))

    def read_with_best(progress: Progress) -> State:
        if progress.served_step != progress.step:
            read_served(workdir, progress, job.spec, job.config)
        return read(progress)

    try:
        found = read_latest(folder, read_with_best)
    except UserError:
        found = read_latest(folder, read)
        assert found
        say(f"The best checkpoint, of step {found[0].served_step:,}, cannot be read. The best is chosen anew.")
        found[0].best_step, found[0].best_validation, found[0].evaluations_since_best = None, None, 0
    return found and (found[0], devices.place(found[1], job.config.train.is_sharded))


def fit(
    job: Job,
    workdir: Path,
    saved: tuple[Progress, State] | None,
    start: Callable[[], Start] | None,
    few_shot: Trials | None,
) -> Progress:
    """Go on from what is `saved`. Without that, `start` gives the first variables of a run with `init`."""
    devices.connect()
    progress, evaluator = saved[0] if saved else Progress(), Evaluator(job, few_shot)
    checkpoints = Checkpoints(workdir / "checkpoints", progress if saved else None)
    logged = progress.step - (progress.unreviewed is not None) if saved else -1
    with open_log(workdir, logged) as log:
        meter = Meter(job.config.train.precision)  # which times the devices, before a save keeps them busy
        saves, began = SaveSchedule(job.config.checkpoint, progress.step), time.monotonic() - progress.seconds
        loop = _Loop(job, workdir, progress, evaluator, checkpoints, log, meter, saves, began)
        try:
            state = saved[1] if saved else loop.begin(start)
            if not progress.finished:
                loop.run(state)
            elif saved:
                loop.save(state)  # only its record, which may have lost its best
        except Exception:
            if cluster.count == 1:  # among several, a save cannot end without the one that failed
                with contextlib.suppress(UserError):
                    checkpoints.wait()
            raise
        checkpoints.wait()
    return progress


@dataclasses.dataclass
class _Loop:
    job: Job
    workdir: Path
    progress: Progress
    evaluator: Evaluator
    checkpoints: Checkpoints
    log: Log
    meter: Meter
    saves: SaveSchedule
    began: float
    held_best: tuple[State, Progress] | None = None  # which has not been saved yet

    def begin(self, start: Callable[[], Start] | None) -> State:
        initial, progress = self.job.learner.jitted_start, self.progress
        if start is None:
            return initial(np.uint32(self.job.config.seed))
        variables, progress.head, validation = start()
        salt = np.uint32(int(weights_digest(variables)[:8], 16))  # or a new head would be the one that init began with
        state = initial(
            np.uint32(self.job.config.seed), devices.place(variables, self.job.config.train.is_sharded), salt
        )
        if scores := self.evaluator.evaluate_start(state, progress, validation):
            self.log.write(0, scores)
        progress.finished = self.job.steps == 0
        self.save(state)  # from here on the run needs nothing of `init`
        return state

    def run(self, state: State) -> None:
        job, progress, learner = self.job, self.progress, self.job.learner
        self._announce()
        steps = range(progress.step, max(job.steps, progress.step + 1))
        tracer = Tracer(self.workdir, steps, job.config.log.profile_steps)
        feed = batches(job.train, job.config, job.spec.preprocessing, learner.batch_size, steps, self.meter.starved)
        with contextlib.closing(feed) as stream, tracer:
            first = next(stream)
            step, remaining = self._compiled_step(steps), itertools.chain([first], stream)
            cluster.gather()  # a step may connect further groups of devices, which must not wait long for a slow host
            self.evaluator.warm_up(state)
            with track("Training", job.steps, progress.step) as advance, stopping.unsaved_work():
                try:
                    while not progress.finished:
                        if progress.unreviewed is None:
                            tracer.reach(progress.step)
                            stretch = itertools.islice(remaining, self._steps_to_a_pause(tracer.pauses))
                            state = self._take_steps(step, state, stretch, advance)
                        self._review(state)
                except stopping.Stopped:
                    self.save(state)
                    self.checkpoints.wait()
                    say(f"Stopped, and saved step {progress.step:,}. The same command again goes on.")
                    raise
                self.checkpoints.wait()

    def _compiled_step(self, steps: range) -> Step:
        """For every image size, now, while there is nothing to lose: a stop cannot cut a compilation short."""
        learner, scalars = self.job.learner, devices.place(self.job.scalars)
        labels = tuple(map(jax.typeof, jax.tree.leaves(self.job.example_targets)))  # a sweep's folds may differ
        for _, size in stages(self.job.config, steps):
            if (size, labels) not in learner.compiled:
                learner.compiled[size, labels] = self.job.trace_step(size).lower().compile(), learner.flops(size)

        def step(state: State, batch: Batch) -> tuple[State, Any]:
            compiled, flops = learner.compiled[batch.images.shape[1:3], labels]
            state, metrics = compiled(state, batch, scalars)
            self.meter.count(metrics, learner.batch_size, flops)
            return state, jax.copy_to_host_async(metrics)

        return step

    def _steps_to_a_pause(self, pauses: list[int]) -> int:
        job, start = self.job, self.progress.step
        periods = [job.config.log.every_steps, *self.evaluator.periods]
        ends = [
            job.steps,
            *self.saves.pauses(start),
            *(start - start % each + each for each in periods),
            *(each for each in pauses if each > start),
        ]
        return min(ends) - start

    def _take_steps(self, step: Step, state: State, stretch: Iterable[Batch], advance: Advance) -> State:
        """A step's metrics are read while the next one runs, so the devices never wait for the host."""
        pending = None
        self.meter.start()
        for batch in stretch:
            state, started = step(state, batch)
            if pending:
                self._record(pending, advance)
            pending = started
            if stopping.is_due():
                break
        self.progress.unreviewed = self._record(pending, advance) | self.meter.read()
        return state

    def _record(self, on_device: Any, advance: Advance) -> dict[str, float]:
        metrics, progress = jax.tree.map(float, on_device), self.progress
        progress.step += 1
        progress.unlogged_losses.append(metrics["loss"])
        for name in ("loss", "gradient_norm"):
            if not math.isfinite(metrics[name]):
                raise DivergedError(
                    f"Training diverged: the {name.replace('_', ' ')} of step {progress.step:,} is {metrics[name]}. "
                    "Try a lower optim.learning_rate, a warm-up or optim.clip_norm, in a new workdir."
                )
        advance(1, f"loss {metrics['loss']:.4f}")
        return metrics

    def _review(self, state: State) -> None:
        """Evaluate, log and save, as each is due. A stop comes before any of it counts, so a resume repeats it."""
        job, progress = self.job, self.progress
        stopping.stop_if_due()
        self.checkpoints.check()
        scores = self.evaluator.evaluate(state, progress)
        metrics, progress.unreviewed = progress.unreviewed or {}, None
        progress.finished |= progress.step == job.steps
        if scores or progress.finished or progress.step % job.config.log.every_steps == 0:
            epoch = progress.step * job.learner.batch_size / len(job.train)
            loss, progress.unlogged_losses = float(np.mean(progress.unlogged_losses)), []
            self.log.write(progress.step, metrics | {"loss": loss, "epoch": epoch} | scores)
        if progress.finished or self.saves.is_due(progress.step):
            self.save(state)
        elif progress.step == progress.best_step:
            if cluster.count == 1 and self.saves.seconds_since() < SECONDS_BETWEEN_BESTS:
                self.held_best = jax.tree.map(np.array, state), copy.deepcopy(progress)
            else:
                self.save(state)

    def save(self, state: State) -> None:
        self.progress.seconds = time.monotonic() - self.began
        self.log.flush()
        if self.held_best and self.held_best[1].step == self.progress.best_step != self.progress.step:
            self.checkpoints.save(devices.place(self.held_best[0], self.job.config.train.is_sharded), self.held_best[1])
        self.checkpoints.save(state, self.progress)
        self.saves.restart(self.progress.step)
        self.held_best = None

    def _announce(self) -> None:
        job, kind = self.job, jax.devices()[0].device_kind
        hosts = f" in {cluster.count} processes" if cluster.count > 1 else ""
        say(
            f"Training {job.config.init or job.config.model.name} ({job.parameters:,} parameters) for {job.steps:,} "
            f"steps of {job.learner.batch_size:,} on {devices.mesh().size} × {kind}{hosts}. "
            f"Input: {'resident' if is_resident(job.train, job.config) else 'tf.data'}."
        )
        if self.progress.step:
            say(f"Resuming from step {self.progress.step:,}.")
