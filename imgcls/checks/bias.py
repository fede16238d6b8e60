"""Is the data biased?"""

import numpy as np

from imgcls.baselines.search import exact_search
from imgcls.checks.ridge import linear_out_of_fold
from imgcls.checks.scored import Result, estimate
from imgcls.config import Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared_array

MOST_OF_A_SOURCE, LEAST_OF_A_SOURCE = 1000, 20
THUMBNAIL = 16
# A copy correlates closely, and is several times nearer than the images that merely look alike.
LEAST_CORRELATION, NEARER, LOOKALIKE = 0.95, 4, 30  # the last is a rank among the neighbours
MOST_SEARCHED, MOST_PAIRS = 50_000, 1000


def sources_apart(first: tuple[np.ndarray, Split], second: tuple[np.ndarray, Split]) -> Result | None:
    """How often a linear classifier tells from features which of two sources an image is from. Chance is a half.

    Each source is features and their examples. Both give equally many of each class (Torralba and Efros, 2011).
    """
    random, labels = np.random.default_rng(0), [split.labels.argmax(axis=1) for _, split in (first, second)]
    pairs = [
        pair
        for label in np.intersect1d(*labels)
        for pair in zip(*(random.permutation(np.flatnonzero(each == label)) for each in labels), strict=False)
    ]
    if len(pairs) < LEAST_OF_A_SOURCE:
        return None
    ours, theirs = random.permutation(pairs)[:MOST_OF_A_SOURCE].T
    features, is_second = np.concatenate([first[0][ours], second[0][theirs]]), np.repeat([0, 1], len(ours))
    guesses = linear_out_of_fold(features, is_second, np.tile(np.arange(len(ours)) % 5, 2)) > 0.5
    return estimate(guesses == is_second) | {"chance": 0.5}


def near_duplicates(split: Split, train: Split, bit_depth: int | None = None) -> Result:
    """The examples that are in `train` too: byte for byte, or as a resized or recompressed copy of a sample of it."""
    sample = train.sample(MOST_SEARCHED)
    ours, theirs = _thumbnails(split, bit_depth), _thumbnails(sample, bit_depth)
    lengths, places = exact_search(theirs, "cosine")(ours, int(np.clip(len(sample) // 20, 5, LOOKALIKE)))
    stands_out = lengths[:, 0] * NEARER**2 < lengths[:, -1]  # since one less the cosine is a squared distance
    near = stands_out & (lengths[:, 0] < 1 - LEAST_CORRELATION)
    twins = dict(zip(train.identities().tolist(), train.ids.tolist(), strict=True))
    same = np.isin(split.identities(), train.identities())
    positions = np.flatnonzero(near | same)
    pairs = [
        {
            "id": split.ids[position],
            "train_id": twins[int(split.identities()[position])] if same[position] else sample.ids[places[position, 0]],
            "correlation": 1.0 if same[position] else float(1 - lengths[position, 0]),
        }
        for position in positions[np.argsort(-lengths[positions, 0] * ~same[positions], kind="stable")][:MOST_PAIRS]
    ]
    return {
        "count": len(positions),
        "identical": int(same.sum()),
        "of": len(split),
        "searched": len(sample),
        "pairs": pairs,
        "ids": split.ids[positions].tolist(),
    }


def _thumbnails(split: Split, bit_depth: int | None) -> np.ndarray:
    """Less their means, so that their cosine is their correlation."""
    options = Preprocessing(image_size=(THUMBNAIL, THUMBNAIL), crop_ratio=None, bit_depth=bit_depth)
    pixels = prepared_array(split, options).reshape(len(split), -1).astype(np.float32)
    return pixels - pixels.mean(axis=1, keepdims=True)
