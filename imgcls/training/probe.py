"""Fit a linear head to fixed features, with the penalty that does best on validation."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from imgcls.data.dataset import Split
from imgcls.evaluation.scoring import judge, merit
from imgcls.evaluation.summaries import Metrics
from imgcls.inference.networks import as_scores
from imgcls.runtime.progress import say
from imgcls.training.job import Job
from imgcls.training.losses import LossFunction, chosen_loss, class_weights

PENALTIES = tuple(float(f"{10 ** (-halves / 2):.0e}") for halves in range(2, 16))  # 0.1, 0.03 … 3e-8
CHUNK = 8192  # examples whose targets are dense at one time
PATIENCE = 2  # weaker penalties that are tried after the loss has turned upwards
ITERATIONS = 500


class Probe(NamedTuple):
    head: dict[str, np.ndarray]
    penalty: float
    validation: Metrics | None


def probe_scorer(job: Job, penalty: float, features: np.ndarray, split: Split) -> Callable[[np.ndarray], np.ndarray]:
    """From features to the scores of a probe that is fitted to these examples."""
    (probe,) = _fits(job, features, split, (penalty,))
    return functools.partial(_scores, job, probe)


def fit_probe(job: Job, features: np.ndarray, held_out: np.ndarray | None) -> Probe:
    """On the job's training split. `held_out` has the features of its validation split."""
    config, fits = job.config, functools.partial(_fits, job, features, job.train)
    if job.validation is None or held_out is None:
        *_, last = fits((max(config.head.penalties or [0.1 / len(features)]),))
        say(f"With no validation split to choose on, the probe's penalty is {last.penalty:.1g}.")
        return last
    tried: list[Probe] = []
    # A small validation split may have no errors, and then its loss falls for as long as the penalty does.
    weakest = min(0.2 / len(features) / len(held_out) ** 0.5, PENALTIES[0])
    for probe in fits(config.head.penalties or tuple(each for each in PENALTIES if each >= weakest)):
        parts = np.split(held_out, range(CHUNK, len(held_out), CHUNK))
        metrics = judge(job.spec, job.validation, (_scores(job, probe, part) for part in parts))
        tried.append(probe._replace(validation=metrics))
        if np.argmin([(each.validation or {})["loss"] for each in tried]) < len(tried) - PATIENCE:
            break
    best = max(tried, key=lambda probe: merit(probe.validation or {}, config.eval.metric or "loss"))
    say(f"Of {len(tried)} penalties for the probe, {best.penalty:g} does best on validation.")
    return best


def _scores(job: Job, probe: Probe, features: np.ndarray) -> np.ndarray:
    return np.asarray(as_scores(features @ probe.head["kernel"] + probe.head["bias"], job.spec.task, job.spec.loss))


def _fits(job: Job, features: np.ndarray, split: Split, penalties: tuple[float, ...]) -> Iterator[Probe]:
    """Lower `loss + penalty / 2 × |kernel|²` on features that are centred and scaled to a mean square length of 1."""
    config, spec = job.config, job.spec
    centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    scale = float(np.sqrt(features.var(axis=0).sum())) or 1.0
    options = config.train.model_copy(update={"class_weights": "balanced"}) if config.data.balanced else config.train
    loss = chosen_loss(options, spec.task, spec.loss, class_weights(options, spec.task, spec.classes, split))
    objective = _objective(loss, (features - centre) / scale, split.labels)
    solution, settings = np.zeros((features.shape[1] + 1) * spec.outputs), {"maxiter": ITERATIONS, "gtol": 1e-7}
    for penalty in sorted(penalties, reverse=True):  # each starts from the last
        solution = minimize(objective, solution, (penalty,), "L-BFGS-B", True, options=settings).x
        kernel, (bias,) = np.split(solution.reshape(-1, spec.outputs).astype(np.float32), [-1])
        yield Probe({"kernel": kernel / scale, "bias": bias - centre @ kernel / scale}, penalty, None)


def _objective(loss: LossFunction, features: np.ndarray, labels: csr_array) -> Callable[..., tuple[float, np.ndarray]]:
    """Value and gradient at a flat `[width + 1, outputs]`, whose last row is the bias."""
    parts = [
        (jnp.asarray(features[start : start + CHUNK]), labels[start : start + CHUNK])
        for start in range(0, len(features), CHUNK)
    ]
    gradient_of = jax.jit(jax.value_and_grad(lambda head, x, y: loss(x @ head[:-1] + head[-1], y) * len(x)))

    def objective(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        head = flat.reshape(features.shape[1] + 1, -1)
        gradient: Any = penalty * np.pad(head[:-1], ((0, 1), (0, 0)))
        value = (gradient * head).sum() / 2
        for part, targets in parts:
            with jax.default_matmul_precision("highest"):
                part_value, part_gradient = gradient_of(head.astype(np.float32), part, targets.toarray())
            value += float(part_value) / len(features)
            gradient += np.asarray(part_gradient) / len(features)
        return value, gradient.ravel()

    return objective
