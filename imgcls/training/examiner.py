"""What is measured between steps: validation, which picks the best weights, and few-shot accuracy."""

import functools

import numpy as np

from imgcls.classifier import Classifier, from_network
from imgcls.data.preprocessing import megabytes, prepared_array
from imgcls.evaluation import Metrics, evaluate, merit
from imgcls.evaluation.features import features_of
from imgcls.evaluation.few_shot import Trials
from imgcls.progress import say
from imgcls.training.checkpoints import Progress
from imgcls.training.job import Job
from imgcls.training.step import State


class Examiner:
    """Its methods note their findings in the Progress, and return the scores to log."""

    def __init__(self, job: Job, few_shot: Trials | None) -> None:
        self._job, self._few_shot = job, few_shot
        self._few_shot_period = job.config.few_shot.every_steps or job.steps_between_evaluations
        self.periods = [job.steps_between_evaluations] if job.validation else []
        self.periods += [self._few_shot_period] if few_shot else []

    def examine(self, state: State, progress: Progress) -> dict[str, float]:
        """Whatever is due at this step."""
        job, scores = self._job, {}
        if job.validation and (progress.finished or progress.step % job.steps_between_evaluations == 0):
            scores = self._note(progress, evaluate(self._classifier(state), job.validation, self._validation_images))
        if self._few_shot and (progress.finished or progress.step % self._few_shot_period == 0):
            progress.few_shot = self._few_shot.score(
                functools.partial(features_of, self._classifier(state), cached=False)
            )
            shots = {f"few_shot_{each['shots']}": each["top1"] for each in progress.few_shot["results"]}
            say(f"Step {progress.step:,}: " + ", ".join(f"{name} {value:.4f}" for name, value in shots.items()))
            scores |= shots
        return scores

    def examine_start(self, state: State, progress: Progress, known: Metrics | None) -> dict[str, float]:
        """A probe comes with its validation `known`, so later steps are served only if they beat it."""
        if known and not (progress.finished and self._few_shot):
            return self._note(progress, known)
        return self.examine(state, progress) if progress.finished else {}

    def _classifier(self, state: State) -> Classifier:
        return from_network(self._job.spec, state.served, self._job.config.eval.batch_size)

    @functools.cached_property
    def _validation_images(self) -> np.ndarray | None:
        split, pixels = self._job.validation, self._job.spec.preprocessing
        fits = split and megabytes(split, pixels) <= self._job.config.data.resident_megabytes
        return prepared_array(split, pixels) if split and fits else None

    def _note(self, progress: Progress, validation: Metrics) -> dict[str, float]:
        """Note a new best, or stop when patience has run out."""
        metric, best = self._job.metric, progress.best_validation
        progress.evaluations_since_best += 1
        if best is None or merit(validation, metric) > merit(best, metric):
            progress.best_step, progress.best_validation, progress.evaluations_since_best = progress.step, validation, 0
        scores = {name: value for name, value in validation.items() if isinstance(value, float)}
        shown = ", ".join(f"{name} {scores[name]:.4f}" for name in dict.fromkeys(["loss", metric]) if name in scores)
        say(f"Step {progress.step:,}: validation {shown}{'' if progress.evaluations_since_best else ' (best)'}")
        if progress.evaluations_since_best == self._job.config.train.patience and not progress.finished:
            say(f"Stopping early: no gain in the last {progress.evaluations_since_best} evaluations.")
            progress.finished = True
        return {f"validation_{name}": value for name, value in scores.items()}
