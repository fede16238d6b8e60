"""What a Classifier is, apart from its variables. It can be read without importing JAX."""

import math
from typing import Any

from pydantic import BaseModel, PositiveFloat

from imgcls.config import Preprocessing, Task, code
from imgcls.config.architectures import encoder_of
from imgcls.data.classes import Class
from imgcls.errors import UserError


class Calibration(BaseModel, frozen=True):
    """What a run fitted on validation, once its weights were final."""

    temperature: PositiveFloat = 1.0  # which divides the scores
    thresholds: tuple[float, ...] | None = None  # one a label, or one for a binary task's positive class
    certainties: tuple[float, ...] = ()  # of validation images, sorted: the scale on which others count as unknown

    def least_certainty(self, rate: float) -> float:
        """Images like the validation split's fall below it with a chance of at most `rate`."""
        if not 0 < rate < 1:
            raise UserError(f"The rate of false rejection lies between 0 and 1, such as 0.05, and is not {rate}.")
        if not self.certainties:
            raise UserError(
                "To answer 'unknown', a model must be from a run with a validation split and eval.calibrate."
            )
        if not (rank := math.floor(rate * (len(self.certainties) + 1))):
            raise UserError(
                f"With {len(self.certainties):,} validation images, the least rate of false rejection that can be "
                f"kept is {math.ceil(1e4 / (len(self.certainties) + 1)) / 1e4:g}."
            )
        return self.certainties[rank - 1]


class Spec(BaseModel, frozen=True):
    task: Task
    classes: tuple[Class, ...]
    preprocessing: Preprocessing
    architecture: dict[str, Any]
    loss: str
    calibration: Calibration = Calibration()

    @classmethod
    def headless(cls, preprocessing: Preprocessing, architecture: dict[str, Any]) -> "Spec":
        """Of a model that gives only features."""
        return cls(
            task="multiclass", classes=(), preprocessing=preprocessing, architecture=architecture, loss="softmax"
        )

    @property
    def outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.classes)

    @property
    def code(self) -> list[str]:
        """The user's own code that its network is made of."""
        return code.references(encoder_of(self.architecture).values())

    def with_calibration(self, calibration: Calibration) -> "Spec":
        return self.model_copy(update={"calibration": calibration})

    def require_classes(self) -> None:
        if not self.classes:
            raise UserError(
                "This model gives features and has no classes. "
                "Teach it yours: imgcls train probe --config.init=MODEL --data SOURCE --workdir DIR"
            )

    def with_bit_depth(self, bit_depth: int | None) -> "Spec":
        return self.model_copy(update={"preprocessing": self.preprocessing.model_copy(update={"bit_depth": bit_depth})})
