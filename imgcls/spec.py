"""What a Classifier is, apart from its variables. It can be read without importing JAX."""

from typing import Any

from pydantic import BaseModel

from imgcls.config import Preprocessing, Task
from imgcls.data.classes import Class
from imgcls.errors import UserError


class Spec(BaseModel, frozen=True):
    task: Task
    classes: tuple[Class, ...]
    preprocessing: Preprocessing
    architecture: dict[str, Any]
    loss: str

    @property
    def outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.classes)

    def require_classes(self) -> None:
        if not self.classes:
            raise UserError(
                "This model gives features and has no classes. "
                "Teach it yours: imgcls train probe --config.init=MODEL --data SOURCE --workdir DIR"
            )

    def with_bit_depth(self, bit_depth: int | None) -> "Spec":
        return self.model_copy(update={"preprocessing": self.preprocessing.model_copy(update={"bit_depth": bit_depth})})
