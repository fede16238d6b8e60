"""The one type that every trained thing loads as, and its batched inference."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NotRequired, TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from imgcls.augment import normalise
from imgcls.config import Preprocessing, Task
from imgcls.config.schema import Eval
from imgcls.data.dataset import Split
from imgcls.data.inputs import Images, prepared_inputs
from imgcls.data.preprocessing import prepared
from imgcls.inference.decisions import answers, certainty, feature_distances, probabilities
from imgcls.inference.spec import Spec
from imgcls.models import is_baseline
from imgcls.models.building import build, initial_variables
from imgcls.runtime import cluster, compiling, devices, stopping
from imgcls.runtime.errors import DivergedError, UserError

DEFAULT_TOP = 5
CPU_BATCH_PIXELS = 16 * 256**2  # a larger batch takes more memory, and is no faster


class Prediction(TypedDict):
    path: str | None
    labels: list[str]
    probabilities: list[float]
    unknown: NotRequired[bool]
    positive_class: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Classifier:
    """`apply(variables, uint8 images)` gives scores `[images, classes]` and features `[images, width]`.

    Probabilities are the sigmoid of the scores over the temperature in a multi-label task, and their softmax in others.
    `head` gives the scores, before the temperature, from features, on the host. A baseline runs as `encode` and then
    `head`, and has no `apply` where its descriptors lie outside JAX.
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
        return [entry.name for entry in self.spec.classes]

    def outputs(self, images: Iterable[np.ndarray | None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Calibrated scores and features, in batches, of images that have been preprocessed. Every process gets all."""
        raw = ((self.head(each), each) for each in self.encode(images)) if self.encode else self._applied(images)
        return ((scores / self.spec.calibration.temperature, features) for scores, features in raw)

    def scores(self, images: Iterable[np.ndarray | None]) -> np.ndarray:
        """Those of `outputs`, all at once."""
        return np.concatenate([batch for batch, _ in self.outputs(images)])

    def features(self, images: Iterable[np.ndarray | None]) -> Iterator[np.ndarray]:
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
        """The split's images for `outputs`. None stands for one that another process reads."""
        rows, places = devices.local_rows(self._padded_size(len(split))), np.arange(len(split)) % self.batch_size
        mine = (rows.start <= places) & (places < rows.stop)
        images = prepared(split.take(np.flatnonzero(mine)), self.spec.preprocessing)
        return (next(images) if is_mine else None for is_mine in mine.tolist())

    def _padded_size(self, count: int) -> int:
        """Few sizes, so few compilations: a last batch is padded like those before it."""
        return devices.padded_size(min(self.batch_size, 1 << (count - 1).bit_length()))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return probabilities(self.spec.task, scores)

    def familiarity(self, scores: np.ndarray, features: np.ndarray) -> np.ndarray:
        """What `unknown` goes by, from a batch of `outputs`: greater for images that are more like the known ones."""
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
        """A prediction for each of `images`: files, folders, PIL images or arrays, alone or in a list.

        It holds the `top` likeliest labels. By default those are five, or in a multi-label task all present.
        With `unknown`, the images least like the known ones get no label: this share of known images would be rejected.
        A `threshold` replaces those that were fitted. With `coverage`, the labels are a set that holds the true one
        for this share of images.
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
        """The features `[images, width]` that the head reads. Here an unreadable image is always an error."""
        pixels = (image for _, image in prepared_inputs(images, self.spec.preprocessing, skip_unreadable=False))
        return np.concatenate(list(self.features(pixels)) or [np.zeros((0, 0))], dtype=np.float32)


def from_network(spec: Spec, variables: Any, options: Eval) -> Classifier:
    apply, batch_size = network_inference(spec, options, devices.target())
    variables = devices.place(variables)

    def head(features: np.ndarray) -> np.ndarray:
        own = jax.device_get(jax.tree.map(devices.gathered, variables["params"]["head"]))
        return np.asarray(as_scores(features @ own["kernel"] + own["bias"], spec.task, spec.loss))

    return Classifier(spec, variables, apply, head, batch_size=batch_size, precision=options.precision)


def network_inference(spec: Spec, options: Eval, target: devices.Target) -> tuple[Any, int]:
    """A network's `apply` for this target, and its batch size over all devices."""
    shape, pixels, each = json.dumps(spec.architecture, sort_keys=True), spec.preprocessing, options.batch_size
    if target.platform == "cpu":
        each = min(each, max(CPU_BATCH_PIXELS // math.prod(pixels.image_size), 1))
    apply = _applying(shape, spec.outputs, spec.task, spec.loss, pixels, options.precision, target)
    return apply, each * target.mesh.size


_compiled = functools.cache(compiling.jit)


@functools.cache
def _applying(
    architecture: str,
    outputs: int,
    task: Task,
    loss: str,
    pixels: Preprocessing,
    precision: str,
    target: devices.Target,
) -> Any:
    network = build(json.loads(architecture), outputs, precision)

    def apply(variables: Any, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Unless asked, a GPU multiplies float32 with 10 bits of mantissa, and a TPU with 7.
        products = jax.default_matmul_precision("highest" if precision == "float32" else "default")
        with devices.building_for(target), products:
            output: Any = network.apply(variables, normalise(images, pixels.mean, pixels.deviation))
        return as_scores(output.logits, task, loss), output.features

    return jax.jit(apply)


def as_scores(logits: jax.Array, task: Task, loss: str) -> jax.Array:
    if task == "binary":
        return jnp.pad(logits, ((0, 0), (1, 0)))  # softmax([0, z]) is [1 - sigmoid(z), sigmoid(z)]
    if task == "multiclass" and loss == "sigmoid":
        return jax.nn.log_sigmoid(logits)  # whose softmax is the sigmoids, scaled to sum to 1
    return logits


def variable_shapes(spec: Spec) -> Any:
    network = build(spec.architecture, spec.outputs)
    return jax.eval_shape(lambda: initial_variables(network, spec.preprocessing.shape, 0))


def encoder_variables(spec: Spec, variables: Any) -> Any:
    """All but the head's."""
    if is_baseline(spec.architecture):
        return variables.get("encoder", {})
    parameters = {name: value for name, value in variables.get("params", {}).items() if name != "head"}
    return variables | {"params": parameters}


def weights_digest(variables: Any) -> str:
    summary = hashlib.sha256()
    for array in jax.tree.leaves(variables):
        summary.update(np.ascontiguousarray(array).view(np.uint8).data)
    return summary.hexdigest()


def _fetch(outputs: tuple[jax.Array, jax.Array], count: int) -> tuple[np.ndarray, np.ndarray]:
    scores, features = (np.asarray(each if cluster.count == 1 else devices.gathered(each))[:count] for each in outputs)
    if not np.isfinite(scores).all():
        raise DivergedError(
            "The model's scores are not finite: its training diverged. Try a lower optim.learning_rate."
        )
    return scores, features
