"""The features of a split's images. A network's are kept on disk, by its weights and each image's bytes."""

import itertools
import json
import uuid
from pathlib import Path

import numpy as np

from imgcls.data.dataset import Split
from imgcls.inference.classifier import Classifier
from imgcls.inference.variables import encoder_variables, weights_digest
from imgcls.models import PIXELS, encoder_of, is_baseline
from imgcls.runtime import cache, cluster, progress
from imgcls.runtime.sharing import is_sharing, shared

CACHE_FORMAT = 3
CHUNK = 2048  # the least images to a file of the cache: as much work as an interruption can lose


def features_of(classifier: Classifier, split: Split, cached: bool = True) -> np.ndarray:
    """`[examples, width]`, not to be changed. Those of pixels are uint8."""
    shape = encoder_of(classifier.spec.architecture)
    # Processes compute together, so one that found a part in its cache would leave the others waiting.
    on_disk = cached and cluster.count == 1 and shape != PIXELS and not is_baseline(shape)
    if not (on_disk or (cached and is_sharing())):
        return _computed(classifier, split, None)
    model = _identity(classifier)
    folder = cache.entry(f"features {model}") if on_disk else None
    return shared("features", (model, split.content()), lambda: _computed(classifier, split, folder), most=4)


def _computed(classifier: Classifier, split: Split, folder: Path | None) -> np.ndarray:
    features, missing = np.zeros((0, 0), np.float32), np.ones(len(split), bool)
    keys = split.fact("digest") + split.fact("height").astype(np.uint64) if folder else np.zeros(0)

    def note(positions: np.ndarray, values: np.ndarray) -> None:
        nonlocal features
        if not len(features):
            features = np.empty((len(split), values.shape[1]), values.dtype)
        features[positions], missing[positions] = values, False

    by_key = np.argsort(keys)

    def places(stored: cache.Arrays) -> list[np.ndarray]:
        return [np.searchsorted(keys, stored["keys"], side, by_key) for side in ("left", "right")]

    for path in sorted(folder.glob("[!.]*.npz")) if folder else ():
        if (known := cache.load(path, "keys")) and np.subtract(*places(known)).any() and (stored := cache.load(path)):
            first, last = places(stored)
            rows = np.repeat(np.arange(len(first)), last - first)
            note(by_key[np.concatenate(list(map(np.arange, first, last, strict=True)))], stored["features"][rows])
    pending = np.flatnonzero(missing)
    with progress.track("Computing features", len(pending)) as advance:
        images = classifier.read(split.take(pending))
        chunk = CHUNK + -CHUNK % classifier.batch_size if folder else max(len(pending), 1)
        for start in range(0, len(pending), chunk):
            part = rest = pending[start : start + chunk]
            for batch in classifier.features(itertools.islice(images, len(part))):
                note(rest[: len(batch)], batch)
                rest = rest[len(batch) :]
                advance(len(batch))
            if folder:
                cache.save(folder / f"{uuid.uuid4().hex}.npz", keys=keys[part], features=features[part])
    return features


def _identity(classifier: Classifier) -> str:
    """The head plays no part, so a probe, a kNN and the model under them all have the same."""
    spec = classifier.spec
    shape = {key: value for key, value in encoder_of(spec.architecture).items() if key != "head_bias"}
    weights = weights_digest(encoder_variables(spec, classifier.variables))
    return f"{CACHE_FORMAT} {spec.preprocessing} {json.dumps(shape, sort_keys=True)} {classifier.precision} {weights}"
