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
    """Open a model once, to use it many times.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.

    Returns:
      A `Classifier`, with the model's preprocessing and calibration. Its main methods are `predict` and `embed`.

    Example:
      >>> classifier = imgcls.load("runs/digits")
      >>> classifier.class_names[:3]
      ['0', '1', '2']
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
    """Label images. This opens the model at every call, so use `load` to predict many times.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      images: files, folders (searched at any depth), PIL images or arrays, alone or in a list. An array is an image
        `[height, width]` or `[height, width, channels]`, or a batch of those, of any size. It holds integers up
        to 255, uint16, or floats from 0 to 1.
      top: how many labels to give. By default five, or in a multi-label task all that reach their thresholds.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      unknown: a rate of false rejection, such as 0.05. Images that are unlike the known ones get no label, and so
        does at most this share of known images, on average.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.
      threshold: a probability that replaces the fitted thresholds of a binary or multi-label task.
      coverage: a share, such as 0.9. Each image gets a set of labels, which holds the true one for this share of
        images. It cannot be combined with `top` or `threshold`.

    Returns:
      A `Prediction` for each image, in order. An unreadable file is an error, or with `data.skip_unreadable`
      is left out.

    Example:
      >>> predictions = imgcls.predict("runs/digits", np.zeros((4, 8, 8), np.uint8), top=2)
      >>> len(predictions), len(predictions[0]["labels"])
      (4, 2)
    """
    classifier = load(model, overrides, trust_code)
    with compilation_cache.allowed():
        predictions, spec = classifier.predict(images, top, unknown, threshold, coverage), classifier.spec
    if spec.positive_class and coverage is None:
        least = (spec.calibration.thresholds or (0.5,))[0] if threshold is None else threshold
        say(f"The positive class is {spec.positive_class!r}. It comes first from a probability of {least:.3g}.")
    return predictions
