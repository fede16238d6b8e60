"""The features of a split's images."""

import numpy as np

from imgcls import cluster, files, progress
from imgcls.classifier import Classifier, weights_digest
from imgcls.data.dataset import Split

CACHE_FORMAT = 1
CHUNK = 2048  # images to a file of the cache: as much work as an interruption can lose


def features_of(classifier: Classifier, split: Split, cached: bool = True) -> np.ndarray:
    """`[examples, width]`. They are `cached` by the weights, the preprocessing and the images' bytes."""
    # Processes compute together, so one that found a part in its cache would leave the others waiting.
    model, parts = _identity(classifier) if cached and cluster.count == 1 else None, []
    with progress.track("Computing features", len(split)) as advance:
        for start in range(0, len(split), CHUNK):
            part = split.take(np.arange(start, min(start + CHUNK, len(split))))
            facts = part.fact("digest"), part.fact("height")
            cache = model and files.cache_path(f"features {model} {[fact.tolist() for fact in facts]}", ".npy")
            if cache and cache.exists():
                parts.append(np.load(cache))
                advance(len(part))
                continue
            batches = []
            for _, features in classifier.outputs(classifier.read(part)):
                batches.append(features)
                advance(len(features))
            parts.append(np.concatenate(batches))
            if cache:
                with files.replacing(cache) as partial:
                    np.save(partial, parts[-1])
    return np.concatenate(parts)


def _identity(classifier: Classifier) -> str:
    described = classifier.spec.model_dump_json(include={"preprocessing", "architecture"})
    return f"{CACHE_FORMAT} {described} {classifier.precision} {weights_digest(classifier.variables)}"
