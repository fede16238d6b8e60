"""What is measured between steps: validation, which picks the best weights, and few-shot accuracy."""

import functools
from collections.abc import Iterator

import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.preprocessing import megabytes
from imgcls.evaluation.features import features_of
from imgcls.evaluation.few_shot import Trials
from imgcls.evaluation.scoring import evaluate, merit
from imgcls.evaluation.summaries import Metrics
from imgcls.inference.classifier import Classifier
from imgcls.inference.networks import from_network
from imgcls.runtime.progress import say
from imgcls.training.job import Job
from imgcls.training.progress import Progress
from imgcls.training.state import State
from imgcls.training.transfer import Start


class Evaluator:
    """Its methods note their findings in the Progress, and return the scores to log."""

    def __init__(self, job: Job, few_shot: Trials | None) -> None:
        self._job, self._few_shot = job, few_shot
        self._kept: list[np.ndarray | None] = []
        self._few_shot_period = job.config.few_shot.every_steps or job.steps_between_evaluations

    def pauses(self, step: int) -> list[int]:
        """The next step after this one at which each kind of evaluation is due."""
        periods = [self._job.steps_between_evaluations] if self._job.validation else []
        periods += [self._few_shot_period] if self._few_shot else []
        return [step - step % period + period for period in periods]

    def evaluate(self, state: State, progress: Progress) -> dict[str, float]:
        """Whatever is due at this step. Nothing is noted until all is measured, since a stop may cut in."""
        job, last = self._job, progress.step == self._job.steps
        classifier, validation, few_shot = self._classifier(state), None, None
        if job.validation and (last or progress.step % job.steps_between_evaluations == 0):
            validation = evaluate(classifier, job.validation, self._images(classifier, job.validation))
        if self._few_shot and (last or progress.step % self._few_shot_period == 0):
            few_shot = self._few_shot.score(functools.partial(features_of, classifier, cached=False))
        scores = self._note(progress, validation) if validation else {}
        if few_shot:
            progress.few_shot = few_shot
            shots = {f"few_shot_{row['shots']}": row["top1"] for row in few_shot["results"]}
            say(f"Step {progress.step:,}: " + ", ".join(f"{name} {value:.4f}" for name, value in shots.items()))
            scores |= shots
        return scores

    def evaluate_start(self, state: State, progress: Progress, start: Start) -> dict[str, float]:
        """A head that was kept or fitted is the first best. A probe comes with its validation known."""
        progress.head, known = start.head, start.validation
        if (known or not self._job.chooses) and not self._few_shot:
            return self._note(progress, known) if known else {}
        is_trained = start.head and start.head["from"] in ("init", "probe")
        return self.evaluate(state, progress) if is_trained or self._job.steps == 0 else {}

    def warm_up(self, state: State) -> None:
        """Compile now, while there is nothing to lose: a stop cannot cut a compilation short."""
        if split := self._job.validation:
            classifier = self._classifier(state)
            first = split.take(np.arange(min(len(split), classifier.batch_size)))
            list(classifier.outputs(classifier.read(first)))

    def _classifier(self, state: State) -> Classifier:
        return from_network(self._job.spec, state.served, self._job.config.eval)

    def _images(self, classifier: Classifier, split: Split) -> Iterator[np.ndarray | None]:
        """They are kept after their first use, if they fit."""
        fits = megabytes(split, self._job.spec.preprocessing) <= self._job.config.data.resident_megabytes
        images = []
        for image in self._kept or classifier.read(split):
            images += [image] if fits else []
            yield image
        self._kept = images

    def _note(self, progress: Progress, validation: Metrics) -> dict[str, float]:
        """Note a new best, or stop when patience has run out."""
        metric, best = self._job.metric, progress.best_validation
        progress.evaluations_since_best += 1
        if self._job.chooses and (best is None or merit(validation, metric) > merit(best, metric)):
            progress.best_step, progress.best_validation, progress.evaluations_since_best = progress.step, validation, 0
        scores = {name: value for name, value in validation.items() if isinstance(value, float)}
        shown = ", ".join(f"{name} {scores[name]:.4f}" for name in dict.fromkeys(["loss", metric]) if name in scores)
        say(f"Step {progress.step:,}: validation {shown}{'' if progress.evaluations_since_best else ' (best)'}")
        if progress.evaluations_since_best == self._job.config.train.patience and progress.step < self._job.steps:
            say(f"Stopping early: no gain in the last {progress.evaluations_since_best} evaluations.")
            progress.finished = True
        return {f"validation_{name}": value for name, value in scores.items()}
