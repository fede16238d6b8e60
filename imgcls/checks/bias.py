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
    """How often a linear classifier can tell from an image's features which of two sources it is from.

    This is the test of Torralba and Efros (2011), with a ridge regression in five folds. Each source gives up to 1,000
    images, and both give equally many of each class, so the class is no clue.

    Args:
      first: features of the shape `[examples, width]`, and the split of those examples.
      second: the same for the other source, with the same classes and width.

    Returns:
      An estimate of the accuracy, with `chance`, which is 0.5. None if under 20 images of each can be paired by class.

    Example:
      >>> model, split = imgcls.load("runs/digits"), imgcls.examples("runs/digits")
      >>> splits = split, imgcls.examples("runs/digits", split="train")
      >>> first, second = ((checks.scored(model, each).features, each) for each in splits)
      >>> checks.sources_apart(first, second)["value"] < 0.6
      True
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
    """Find the examples that are also in the training data, byte for byte or as a resized or recompressed copy.

    A copy's 16×16 thumbnail has a correlation of over 0.95 with the original's, and is four times nearer to it than to
    images that only look alike. Such copies are sought among 50,000 training images, and identical files among all.

    Args:
      split: the held-out examples, from `imgcls.examples`.
      train: the training examples.
      bit_depth: for 16-bit images, the model's `spec.preprocessing.bit_depth`.

    Returns:
      The `count` and the `ids` of the copies, how many are `identical`, out `of` how many examples, and how many
      training images were `searched`. `pairs` lists up to 1,000 as `id`, `train_id` and `correlation`.

    Example:
      >>> train = imgcls.examples("runs/digits", split="train")
      >>> checks.near_duplicates(train.sample(10), train)["identical"]
      10
    """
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
