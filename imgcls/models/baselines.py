"""The keys of the models that are fitted to features, with no gradient steps. `imgcls.baselines` fits them."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from imgcls.models.family import Counts, Family, Json, Section, Size
from imgcls.runtime.errors import UserError


class NeighbourKeys(Section):
    k: Annotated[int, Field(ge=1, le=10_000)] = 5
    metric: Literal["l1", "l2", "cosine"] = "l2"
    votes: Literal["uniform", "distance"] = "uniform"
    index: Literal["exact", "approximate"] = "exact"
    probes: PositiveInt = 16


class HogKeys(Section):
    cell_size: Annotated[int, Field(ge=2)] = 8
    orientations: PositiveInt = 9
    head: Literal["svm"] = "svm"
    cost: PositiveFloat = 1.0


class SiftKeys(Section):
    keypoints: Literal["grid", "detected"] = "grid"
    grid_step: PositiveInt = 6
    cost: PositiveFloat = 1.0


class WordKeys(SiftKeys):
    words: Annotated[int, Field(ge=2)] = 1000
    pyramid: Counts = (1,)
    head: Literal["svm", "naive_bayes"] = "svm"


class FisherKeys(SiftKeys):
    components: Annotated[int, Field(ge=1, le=128)] = 64
    gaussians: PositiveInt = 32
    pyramid: Counts = (1, 2)
    head: Literal["svm"] = "svm"


def _check_index(architecture: Json, _: Size) -> None:
    if architecture["index"] == "approximate" and architecture["metric"] == "l1":
        raise UserError("model.index 'approximate' needs model.metric 'l2' or 'cosine'.")


def _check_cells(architecture: Json, image_size: Size) -> None:
    key = "cell_size" if "cell_size" in architecture else "grid_step"
    if min(image_size) < 2 * architecture[key]:
        raise UserError(f"data.image_size {image_size} must be at least twice model.{key}, {architecture[key]}.")


BASELINES = {
    "knn": Family(NeighbourKeys, {"knn": {}}, votes=True, check=_check_index),
    "hog": Family(HogKeys, {"hog": {}}, check=_check_cells),
    "bovw": Family(WordKeys, {"bovw": {}}, check=_check_cells),
    "fisher": Family(FisherKeys, {"fisher": {}}, check=_check_cells),
}
