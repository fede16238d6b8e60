"""The one type that every trained thing loads as, and its batched inference."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NotRequired, TypedDict

import jax
import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.inputs import Images, prepared_inputs
from imgcls.data.preprocessing import prepared
from imgcls.inference.decisions import answers, certainty, feature_distances, probabilities
from imgcls.inference.spec import Spec
from imgcls.runtime import cluster, compiling, devices, stopping
from imgcls.runtime.errors import DivergedError, UserError

DEFAULT_TOP = 5

_compiled = functools.cache(compiling.jit)


class Prediction(TypedDict):
    """The answer for one image, as a plain dict.

    Attributes:
      path: the image's file, or None for an array or a PIL image.
      labels: class names, likeliest first. In a binary task the threshold decides which comes first. It is empty for an
        unknown image, and in a multi-label task if no label reaches its threshold.
      probabilities: one for each of `labels`.
      unknown: whether the image is unlike the known ones. It is there only if `unknown` was given.
      positive_class: the class that the threshold applies to. It is there only in a binary task.

    Example:
      >>> (prediction,) = imgcls.predict("runs/digits", np.zeros((8, 8), np.uint8))
      >>> list(prediction)
      ['path', 'labels', 'probabilities']
    """

    path: str | None
    labels: list[str]
    probabilities: list[float]
    unknown: NotRequired[bool]
    positive_class: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A trained network or baseline, with its preprocessing and calibration. `imgcls.load` gives one.

    `predict` and `embed` take images of any size. `outputs`, `scores` and `features` take preprocessed ones, which are
    uint8 and of the shape `spec.preprocessing.shape`, as `read` gives them.

    Attributes:
      spec: the task, classes, preprocessing, architecture and calibration.
      variables: the weights, as a tree of arrays.
      apply: a pure JAX function of `variables` and uint8 images `[images, height, width, channels]`. It gives
        uncalibrated scores `[images, classes]` and features `[images, width]`. It is None for a baseline whose
        descriptors are computed outside JAX.
      head: a function from features to uncalibrated scores, on the host.
      encode: a baseline's function from images to batches of features, which then go to `head`. A network has None.
      batch_size: how many images a network takes at a time, over all devices.
      skip_unreadable: whether `predict` leaves out the files that it cannot read.
      precision: that a network computes in.
      reference: features `[images, width]` of known images, at unit length, by which unknown ones are recognised.

    Example:
      >>> classifier = imgcls.load("runs/digits")
      >>> images = np.zeros((4, *classifier.spec.preprocessing.shape), np.uint8)
      >>> scores, features = classifier.apply(classifier.variables, images)
      >>> scores.shape
      (4, 10)
    """

    spec: Spec
    variables: Any = dataclasses.field(repr=False)
    apply: Callable[[Any, jax.Array], tuple[jax.Array, jax.Array]] | None = dataclasses.field(repr=False)
    head: Callable[[np.ndarray], np.ndarray] = dataclasses.field(repr=False)
    encode: Callable[[Iterable[Any]], Iterator[np.ndarray]] | None = dataclasses.field(default=None, repr=False)
    batch_size: int = 128
    skip_unreadable: bool = False
    precision: str = "float32"
    reference: np.ndarray | None = dataclasses.field(default=None, repr=False)  # features of known images

    @property
    def class_names(self) -> list[str]:
        """The names of the classes, in the order of the columns of scores and probabilities."""
        return [entry.name for entry in self.spec.classes]

    def outputs(self, images: Iterable[np.ndarray | None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Run the model a batch at a time, in bounded memory. With several processes, each gets every result.

        Args:
          images: preprocessed uint8 images `[height, width, channels]`, in any iterable, such as that of `read`.

        Yields:
          Scores `[batch, classes]`, divided by the fitted temperature, and features `[batch, width]`.

        Example:
          >>> scores, features = next(classifier.outputs(images))
          >>> scores.shape, len(features)
          ((4, 10), 4)
        """
        raw = ((self.head(each), each) for each in self.encode(images)) if self.encode else self._applied(images)
        return ((scores / self.spec.calibration.temperature, features) for scores, features in raw)

    def scores(self, images: Iterable[np.ndarray | None]) -> np.ndarray:
        """The scores of `outputs`, all at once.

        Args:
          images: preprocessed uint8 images `[height, width, channels]`, in any iterable, such as that of `read`.

        Returns:
          Calibrated scores `[images, classes]`, which `probabilities` takes.

        Example:
          >>> classifier.scores(images).shape
          (4, 10)
        """
        return np.concatenate([batch for batch, _ in self.outputs(images)])

    def features(self, images: Iterable[np.ndarray | None]) -> Iterator[np.ndarray]:
        """The features of `outputs`, without the cost of a baseline's head.

        Args:
          images: preprocessed uint8 images `[height, width, channels]`, in any iterable, such as that of `read`.

        Yields:
          Features `[batch, width]`. Those of a kNN on pixels are uint8.

        Example:
          >>> len(np.concatenate(list(classifier.features(images))))
          4
        """
        return self.encode(images) if self.encode else (features for _, features in self._applied(images))

    def _applied(self, images: Iterable[np.ndarray | None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size, pending, pixels = 0, None, self.spec.preprocessing
        for batch in itertools.batched(images, self.batch_size, strict=False):
            stopping.stop_if_due()
            size = size or self._padded_size(len(batch))
            rows = devices.local_rows(size)
            block = np.zeros((rows.stop - rows.start, *pixels.image_size, pixels.channels), np.uint8)
            for row, image in enumerate(batch[rows]):
                block[row] = image
            started = _compiled(self.apply, devices.target().platform)(self.variables, devices.shard(block)), len(batch)
            if pending:
                yield _fetch(*pending)  # the device works on this batch while the host finishes the last
            pending = started
        if pending:
            yield _fetch(*pending)

    def read(self, split: Split) -> Iterator[np.ndarray | None]:
        """Decode and preprocess a split's images, for `outputs`, `scores` or `features`.

        Args:
          split: examples, such as those of `imgcls.examples`.

        Yields:
          Each image as uint8 `[height, width, channels]`, or None for one that another process reads.

        Example:
          >>> split = imgcls.examples("runs/digits").sample(20)
          >>> classifier.scores(classifier.read(split)).shape
          (20, 10)
        """
        rows, places = devices.local_rows(self._padded_size(len(split))), np.arange(len(split)) % self.batch_size
        mine = (rows.start <= places) & (places < rows.stop)
        images = prepared(split.take(np.flatnonzero(mine)), self.spec.preprocessing)
        return (next(images) if is_mine else None for is_mine in mine.tolist())

    def _padded_size(self, count: int) -> int:
        """Few sizes, so few compilations: a last batch is padded like those before it."""
        return devices.padded_size(min(self.batch_size, 1 << (count - 1).bit_length()))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The softmax of the scores, or their sigmoid in a multi-label task.

        Args:
          scores: `[images, classes]`, from `scores` or `outputs`.

        Returns:
          Probabilities `[images, classes]`, in float64.

        Example:
          >>> classifier.probabilities(classifier.scores(images)).sum(axis=1)
          array([1., 1., 1., 1.])
        """
        return probabilities(self.spec.task, scores)

    def familiarity(self, scores: np.ndarray, features: np.ndarray) -> np.ndarray:
        """How much each image is like the known ones. `predict` calls an image unknown if this is low.

        Args:
          scores: `[images, classes]`, from `outputs`.
          features: `[images, width]`, of the same batch.

        Returns:
          `[images]`: minus the mean cosine distance to the five nearest features of `reference`. A model without a
          reference gives the log odds of the likeliest label.

        Example:
          >>> classifier.familiarity(*next(classifier.outputs(images))).shape
          (4,)
        """
        if self.reference is None:
            return certainty(self.spec.task, scores)
        return -feature_distances(features, self.reference)

    def predict(
        self,
        images: Images,
        top: int | None = None,
        unknown: float | None = None,
        threshold: float | None = None,
        coverage: float | None = None,
    ) -> list[Prediction]:
        """Label images.

        Args:
          images: files, folders (searched at any depth), PIL images or arrays, alone or in a list. An array is an image
            `[height, width]` or `[height, width, channels]`, or a batch of those, of any size. It holds integers up
            to 255, uint16, or floats from 0 to 1.
          top: how many labels to give. By default five, or in a multi-label task all that reach their thresholds.
          unknown: a rate of false rejection, such as 0.05. Images that are unlike the known ones get no label, and so
            does at most this share of known images, on average.
          threshold: a probability that replaces the fitted thresholds of a binary or multi-label task.
          coverage: a share, such as 0.9. Each image gets a set of labels, which holds the true one for this share of
            images. It cannot be combined with `top` or `threshold`.

        Returns:
          A `Prediction` for each image, in order. An unreadable file is an error, or with `data.skip_unreadable`
          is left out.

        Example:
          >>> [len(each["labels"]) for each in classifier.predict(images, top=2)]
          [2, 2, 2, 2]
        """
        self.spec.require_classes()
        if top is not None and top < 1:
            raise UserError(f"top must be at least 1, not {top}.")
        if coverage is not None and (top is not None or threshold is not None):
            raise UserError("The coverage decides how many labels an image gets, so it takes no top and no threshold.")
        spec = self.spec if threshold is None else self.spec.with_threshold(threshold)
        familiar = None if unknown is None else spec.calibration.least_familiarity(unknown)
        least = None if coverage is None else spec.calibration.least_probability(coverage)
        paths: list[str | None] = []

        def pixels() -> Iterator[np.ndarray]:
            for path, image in prepared_inputs(images, spec.preprocessing, self.skip_unreadable):
                paths.append(path)
                yield image

        names, predictions = self.class_names, list[Prediction]()
        for scores, features in self.outputs(pixels()):
            chosen = answers(spec, scores, top or (None if spec.task == "multilabel" else DEFAULT_TOP), least)
            rejected = (
                np.zeros(len(scores), bool) if familiar is None else self.familiarity(scores, features) < familiar
            )
            for best, row, is_unknown in zip(chosen, self.probabilities(scores), rejected.tolist(), strict=True):
                best = best[:0] if is_unknown else best
                labels = [names[number] for number in best]
                prediction = Prediction(path=paths[len(predictions)], labels=labels, probabilities=row[best].tolist())
                if familiar is not None:
                    prediction["unknown"] = is_unknown
                if spec.positive_class:
                    prediction["positive_class"] = spec.positive_class
                predictions.append(prediction)
        return predictions

    def embed(self, images: Images) -> np.ndarray:
        """Compute the features that the head reads.

        Args:
          images: as for `predict`, but an unreadable one is always an error, so that rows match images.

        Returns:
          Features `[images, width]`, in float32.

        Example:
          >>> features = classifier.embed(np.zeros((4, 100, 150, 3), np.uint8))
          >>> len(features), features.dtype
          (4, dtype('float32'))
        """
        pixels = (image for _, image in prepared_inputs(images, self.spec.preprocessing, skip_unreadable=False))
        return np.concatenate(list(self.features(pixels)) or [np.zeros((0, 0))], dtype=np.float32)


def _fetch(outputs: tuple[jax.Array, jax.Array], count: int) -> tuple[np.ndarray, np.ndarray]:
    scores, features = (np.asarray(each if cluster.count == 1 else devices.gathered(each))[:count] for each in outputs)
    if not np.isfinite(scores).all():
        raise DivergedError(
            "The model's scores are not finite: its training diverged. Try a lower optim.learning_rate."
        )
    return scores, features
