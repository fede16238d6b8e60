"""The verb `predict`, and `load`."""

from typing import TYPE_CHECKING

from imgcls.config import Overrides
from imgcls.data.inputs import Images
from imgcls.runs.opening import open_model
from imgcls.runtime import compilation_cache
from imgcls.runtime.files import PathLike
from imgcls.runtime.progress import say

if TYPE_CHECKING:
    from imgcls.inference.classifier import Classifier, Prediction


def load(model: PathLike, overrides: Overrides = None, trust_code: bool = False) -> Classifier:
    """The Classifier of a run folder, an export, `hf:OWNER/NAME`, or a folder of such a model's files.

    A model that is made with a user's own code needs `trust_code`, since loading it runs that code.
    """
    return open_model(model, trust_code).adjusted(overrides).classifier()


def predict(
    model: PathLike,
    images: Images,
    top: int | None = None,
    overrides: Overrides = None,
    unknown: float | None = None,
    trust_code: bool = False,
    threshold: float | None = None,
    coverage: float | None = None,
) -> list[Prediction]:
    """Label files, folders at any depth, PIL images or arrays. See `Classifier.predict`."""
    classifier = load(model, overrides, trust_code)
    with compilation_cache.allowed():
        predictions, spec = classifier.predict(images, top, unknown, threshold, coverage), classifier.spec
    if spec.positive_class and coverage is None:
        least = (spec.calibration.thresholds or (0.5,))[0] if threshold is None else threshold
        say(f"The positive class is {spec.positive_class!r}. It comes first from a probability of {least:.3g}.")
    return predictions
