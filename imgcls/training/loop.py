"""The training loop. It starts from the workdir's latest checkpoint, if there is one."""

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
from imgcls.errors import UserError
from imgcls.evaluation.few_shot import Trials
from imgcls.progress import Advance, say, track
from imgcls.training.batches import batches, is_resident
from imgcls.training.checkpoints import Checkpoints, Progress
from imgcls.training.examiner import Examiner
from imgcls.training.job import Job
from imgcls.training.log import Log
from imgcls.training.step import Batch, State
from imgcls.training.transfer import Start


def fit(job: Job, workdir: Path, start: Callable[[], Start] | None = None, few_shot: Trials | None = None) -> Progress:
    """`start` gives the first variables of a run with `init`. It is called only if there is no checkpoint."""
    with closing(Checkpoints(workdir / "checkpoints", writable=True)) as checkpoints:
        saved = checkpoints.progress()
        progress = saved or Progress()
        if progress.finished:
            return progress
        began, seed = time.monotonic() - progress.seconds, np.uint32(job.config.seed)
        initial = jax.jit(job.learner.initial_state, out_shardings=devices.replicated())
        with closing(Log(workdir, progress.step if saved else -1)) as log:
            examiner = Examiner(job, few_shot)
            if saved:
                state = checkpoints.state(progress.step, initial.eval_shape(seed))
            elif start:
                variables, progress.head, validation = start()
                state, progress.finished = initial(seed, variables), job.steps == 0
                if scores := examiner.examine_start(state, progress, validation):
                    log.write(0, scores)
                progress.seconds = time.monotonic() - began
                checkpoints.save(state, progress)  # from here on the run needs nothing of `init`
            else:
                state = initial(seed)
            if not progress.finished:
                _announce(job, progress)
                _loop(job, state, progress, checkpoints, log, examiner, began)
    return progress


def _loop(
    job: Job, state: State, progress: Progress, checkpoints: Checkpoints, log: Log, examiner: Examiner, began: float
) -> None:
    config, learner = job.config, job.learner
    stream = batches(job.train, config, job.spec.preprocessing, learner.batch_size, range(progress.step, job.steps))
    with closing(stream):
        first = next(stream)
        jitted = jax.jit(learner.step, donate_argnums=0, out_shardings=devices.replicated())
        step, remaining = jitted.lower(state, first).compile(), itertools.chain([first], stream)
        with track("Training", job.steps, progress.step) as advance:
            while not progress.finished:
                start, clock = progress.step, time.monotonic()
                count = _next_pause(job, examiner, start) - start
                state, metrics = _run(step, state, itertools.islice(remaining, count), progress, advance)
                speed = count * learner.batch_size / (time.monotonic() - clock)

                progress.finished = progress.step == job.steps
                scores = examiner.examine(state, progress)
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
    name = job.config.init or job.config.model.name
    say(
        f"Training {name} ({job.parameters:,} parameters) for {job.steps:,} steps of "
        f"{job.learner.batch_size:,} on {jax.device_count()} × {device.device_kind}. Input: {feed}."
    )
    if progress.step:
        say(f"Resuming from step {progress.step:,}.")


def _next_pause(job: Job, examiner: Examiner, step: int) -> int:
    """The next step at which something is logged, evaluated or saved."""
    periods = [job.config.log.every_steps, job.config.checkpoint.every_steps, *examiner.periods]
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
