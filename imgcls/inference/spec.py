"""What a Classifier is, apart from its variables. It can be read without importing JAX."""

import math
from typing import Any

from pydantic import BaseModel, PositiveFloat

from imgcls.config import Config, Preprocessing, Task
from imgcls.config.tasks import loss_and_metric
from imgcls.data.classes import Class
from imgcls.data.dataset import Dataset
from imgcls.models import encoder_of, family_of, resizable
from imgcls.models.family import Family
from imgcls.runtime import code
from imgcls.runtime.errors import UserError

REFERENCE = "reference.safetensors"  # in a run or an export: features of known images, at unit length


class Calibration(BaseModel, frozen=True):
    """What a run fitted on held-out images, once its weights were final. The last three are sorted."""

    temperature: PositiveFloat = 1.0  # which divides the scores
    thresholds: tuple[float, ...] | None = None  # one a label, or one for a binary task's positive class
    distances: tuple[float, ...] = ()  # of such images from the reference: the scale on which others count as unknown
    certainties: tuple[float, ...] = ()  # the scale for that in a model without a reference
    true_probabilities: tuple[float, ...] = ()  # of each image's own label, or of the least likely of its labels

    def least_familiarity(self, rate: float) -> float:
        """Images like the held-out ones fall below it with a chance of at most `rate`. See `Classifier.familiarity`."""
        if not 0 < rate < 1:
            raise UserError(f"The rate of false rejection lies between 0 and 1, such as 0.05, and is not {rate}.")
        known = [-distance for distance in reversed(self.distances)] or self.certainties
        if not known:
            raise UserError(f"To answer 'unknown', {_CALIBRATED}")
        if not (rank := conformal_rank(rate, len(known))):
            raise UserError(
                f"With {len(known):,} held-out images, the least rate of false rejection that can be "
                f"kept is {math.ceil(1e4 / (len(known) + 1)) / 1e4:g}."
            )
        return known[rank - 1]

    def least_probability(self, coverage: float) -> float:
        """The labels from this probability up include the true one with a chance of at least `coverage`."""
        if not 0 < coverage < 1:
            raise UserError(f"The coverage lies between 0 and 1, such as 0.9, and is not {coverage}.")
        if not (count := len(self.true_probabilities)):
            raise UserError(f"To give sets of labels, {_CALIBRATED} Runs from before 0.5.0 must be trained again.")
        if not (rank := conformal_rank(1 - coverage, count)):
            raise UserError(
                f"With {count:,} held-out images, the greatest coverage that can be promised "
                f"is {math.floor(1e4 * count / (count + 1)) / 1e4:g}."
            )
        return self.true_probabilities[rank - 1]


_CALIBRATED = "a model must be from a finished run with a validation split and eval.calibrate."


def conformal_rank(rate: float, count: int) -> int:
    """A new value falls below this one, from 1, of so many sorted ones with a chance of at most `rate`."""
    return min(math.floor(rate * (count + 1) + 1e-9), count)


class Spec(BaseModel, frozen=True):
    task: Task
    classes: tuple[Class, ...]
    preprocessing: Preprocessing
    architecture: dict[str, Any]
    loss: str
    calibration: Calibration = Calibration()

    @classmethod
    def of(cls, config: Config, dataset: Dataset, architecture: dict[str, Any], bit_depth: int | None) -> Spec:
        """Of the model that a config trains on a dataset."""
        pixels, (loss, _) = config.data.preprocessing(bit_depth), loss_and_metric(config, dataset.task)
        return cls(
            task=dataset.task, classes=dataset.classes, preprocessing=pixels, architecture=architecture, loss=loss
        )

    @classmethod
    def headless(cls, preprocessing: Preprocessing, architecture: dict[str, Any]) -> Spec:
        """Of a model that gives only features."""
        return cls(
            task="multiclass", classes=(), preprocessing=preprocessing, architecture=architecture, loss="softmax"
        )

    @property
    def family(self) -> Family:
        return family_of(self.architecture)

    @property
    def resizable_architecture(self) -> dict[str, Any]:
        """Its architecture, in a form that keeps these weights at any other image size."""
        return resizable(self.architecture, self.preprocessing.image_size)

    @property
    def outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.classes)

    @property
    def positive_class(self) -> str | None:
        """Of a binary task."""
        return self.classes[1].name if self.task == "binary" else None

    @property
    def code(self) -> list[str]:
        """The user's own code that its network is made of."""
        return code.references(encoder_of(self.architecture).values())

    def with_calibration(self, calibration: Calibration) -> Spec:
        return self.model_copy(update={"calibration": calibration})

    def with_threshold(self, threshold: float) -> Spec:
        """In place of those that were fitted."""
        if self.task == "multiclass":
            raise UserError(
                "A threshold is for a binary or a multi-label task. With two classes, train with task=binary."
            )
        if not 0 <= threshold <= 1:
            raise UserError(f"A threshold is a probability, from 0 to 1, and not {threshold}.")
        return self.with_calibration(self.calibration.model_copy(update={"thresholds": (threshold,) * self.outputs}))

    def require_classes(self) -> None:
        if not self.classes:
            raise UserError(
                "This model gives features and has no classes. "
                "Teach it yours: imgcls train probe --config.init=MODEL --data SOURCE --workdir DIR"
            )

    def with_bit_depth(self, bit_depth: int | None) -> Spec:
        return self.model_copy(update={"preprocessing": self.preprocessing.model_copy(update={"bit_depth": bit_depth})})
