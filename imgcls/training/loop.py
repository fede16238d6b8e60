"""The training loop. It starts from the workdir's latest checkpoint, if there is one."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np

from imgcls import devices
from imgcls.classifier import from_network
from imgcls.data.preprocessing import megabytes, prepared_array
from imgcls.errors import UserError
from imgcls.evaluation import Metrics, evaluate
from imgcls.progress import Advance, say, track
from imgcls.training.batches import batches, is_resident
from imgcls.training.checkpoints import Checkpoints, Progress
from imgcls.training.job import Job
from imgcls.training.log import Log
from imgcls.training.step import Batch, State


def fit(job: Job, workdir: Path) -> Progress:
    with closing(Checkpoints(workdir / "checkpoints", writable=True)) as checkpoints:
        progress = checkpoints.progress()
        if not progress.finished:
            with closing(Log(workdir, progress.step)) as log:
                _loop(job, progress, checkpoints, log)
    return progress


def _loop(job: Job, progress: Progress, checkpoints: Checkpoints, log: Log) -> None:
    config, learner, began = job.config, job.learner, time.monotonic() - progress.seconds
    _announce(job, progress)
    state, validate = _starting_state(job, progress, checkpoints), _validator(job)
    stream = batches(job.train, config, job.spec.preprocessing, learner.batch_size, range(progress.step, job.steps))
    with closing(stream):
        first = next(stream)
        jitted = jax.jit(learner.step, donate_argnums=0, out_shardings=devices.replicated())
        step, remaining = jitted.lower(state, first).compile(), itertools.chain([first], stream)
        with track("Training", job.steps, progress.step) as advance:
            while not progress.finished:
                start, clock = progress.step, time.monotonic()
                count = _next_pause(job, start) - start
                state, metrics = _run(step, state, itertools.islice(remaining, count), progress, advance)
                speed = count * learner.batch_size / (time.monotonic() - clock)

                progress.finished = progress.step == job.steps
                scores = {}
                if validate and (progress.finished or progress.step % job.steps_between_evaluations == 0):
                    scores = _judge(job, progress, validate(state))
                if scores or progress.finished or progress.step % config.log.every_steps == 0:
                    epoch = progress.step * learner.batch_size / len(job.train)
                    loss, progress.unlogged_losses = float(np.mean(progress.unlogged_losses)), []
                    log.write(
                        progress.step, metrics | {"loss": loss, "epoch": epoch, "images_per_second": speed} | scores
                    )
                is_best = progress.step == progress.best_step
                if is_best or progress.finished or progress.step % config.checkpoint.every_steps == 0:
                    progress.seconds = time.monotonic() - began
                    checkpoints.save(state, progress)


def _announce(job: Job, progress: Progress) -> None:
    device, feed = jax.devices()[0], "resident" if is_resident(job.train, job.config) else "tf.data"
    say(
        f"Training {job.config.model.name} ({job.parameters:,} parameters) for {job.steps:,} steps of "
        f"{job.learner.batch_size:,} on {jax.device_count()} × {device.device_kind}. Input: {feed}."
    )
    if progress.step:
        say(f"Resuming from step {progress.step:,}.")


def _starting_state(job: Job, progress: Progress, checkpoints: Checkpoints) -> State:
    initial = jax.jit(job.learner.initial_state, out_shardings=devices.replicated())
    seed = np.uint32(job.config.seed)
    return checkpoints.state(progress.step, initial.eval_shape(seed)) if progress.step else initial(seed)


def _validator(job: Job) -> Callable[[State], Metrics] | None:
    split, pixels = job.validation, job.spec.preprocessing
    if split is None:
        return None
    fits = megabytes(split, pixels) <= job.config.data.resident_megabytes
    images = functools.cache(lambda: prepared_array(split, pixels) if fits else None)  # not before the first step
    return lambda state: evaluate(from_network(job.spec, state.served, job.config.eval.batch_size), split, images())


def _next_pause(job: Job, step: int) -> int:
    """The next step at which something is logged, evaluated or saved."""
    periods = [job.config.log.every_steps, job.config.checkpoint.every_steps]
    periods += [job.steps_between_evaluations] if job.validation else []
    return min(job.steps, *(step + period - step % period for period in periods))


def _run(
    step: Any, state: State, stream: Iterable[Batch], progress: Progress, advance: Advance
) -> tuple[State, dict[str, float]]:
    """Take a step for each batch. Its metrics are read while the next one runs, so the devices never wait."""
    pending = None
    for batch in stream:
        state, started = step(state, batch)
        if pending:
            _record(pending, progress, advance)
        pending = started
    return state, _record(pending, progress, advance)


def _record(on_device: Any, progress: Progress, advance: Advance) -> dict[str, float]:
    metrics = jax.tree.map(float, on_device)
    progress.step += 1
    progress.unlogged_losses.append(metrics["loss"])
    for name in ("loss", "gradient_norm"):
        if not math.isfinite(metrics[name]):
            raise UserError(
                f"Training diverged: the {name.replace('_', ' ')} of step {progress.step:,} is {metrics[name]}. "
                "Try a lower optim.learning_rate, a warm-up or optim.clip_norm, in a new workdir."
            )
    advance(1, f"loss {metrics['loss']:.4f}")
    return metrics


def _judge(job: Job, progress: Progress, validation: Metrics) -> dict[str, float]:
    """Note a new best, or stop when patience has run out. Returns the scores to log."""

    def merit(metrics: Metrics) -> tuple[float, float]:
        return 0 if job.metric == "loss" else metrics[job.metric] or 0, -metrics["loss"]

    progress.evaluations_since_best += 1
    if progress.best_validation is None or merit(validation) > merit(progress.best_validation):
        progress.best_step, progress.best_validation, progress.evaluations_since_best = progress.step, validation, 0
    scores = {name: value for name, value in validation.items() if isinstance(value, float)}
    shown = ", ".join(f"{name} {scores[name]:.4f}" for name in dict.fromkeys(["loss", job.metric]) if name in scores)
    say(f"Step {progress.step:,}: validation {shown}{'' if progress.evaluations_since_best else ' (best)'}")
    if progress.evaluations_since_best == job.config.train.patience and not progress.finished:
        say(f"Stopping early: no gain in the last {progress.evaluations_since_best} evaluations.")
        progress.finished = True
    return {f"validation_{name}": value for name, value in scores.items()}
