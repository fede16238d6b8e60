"""Which examples form step n: a pure function of the seed and n, so resuming needs no iterator state."""

import functools
from collections.abc import Callable

import numpy as np

from imgcls.config import Data
from imgcls.data.dataset import Split

ORDER_STREAM, CROP_STREAM, FLIP_STREAM = range(3)  # keep the seed's uses independent


def batch_order(split: Split, batch_size: int, seed: int, options: Data) -> Callable[[int], np.ndarray]:
    """A function from the step, counted from 0, to positions in the split.

    Epochs follow each other without a gap, so no example is dropped and every batch is full.
    """
    size, block_size = len(split), split.store.block_size
    weights = _balancing_weights(split) if options.balanced else None

    @functools.lru_cache(maxsize=2)
    def epoch_order(epoch: int) -> np.ndarray:
        random = np.random.default_rng([seed, ORDER_STREAM, epoch])
        chosen = np.arange(size) if weights is None else _resample(random, weights)
        if block_size == 1:
            return random.permutation(chosen)
        lanes = (epoch * size + np.arange(size)) % options.lanes
        window = max(options.shuffle_window // block_size, 1)
        return chosen[_deal_blocks(random, split.rows[chosen] // block_size, lanes, window)]

    def positions(step: int) -> np.ndarray:
        places = np.arange(step * batch_size, (step + 1) * batch_size)
        epochs, offsets = np.divmod(places, size)
        batch = np.concatenate([epoch_order(epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs).tolist()])
        # A lane's examples lie together, so that a stretch of the batch needs only some of the lanes.
        return batch if block_size == 1 else batch[np.argsort(places % options.lanes, kind="stable")]

    return positions


def alternate_flips(size: int, batch_size: int, seed: int) -> Callable[[int, np.ndarray], np.ndarray]:
    """From a step and its examples to whether each is flipped: by lot at first, then in every other epoch."""
    lots = np.random.default_rng([seed, FLIP_STREAM]).integers(2, size=size, dtype=np.uint8)
    return lambda step, positions: lots[positions] != step * batch_size // size % 2


def _deal_blocks(random: np.random.Generator, blocks: np.ndarray, lanes: np.ndarray, window: int) -> np.ndarray:
    """Permute the blocks, cut them into lanes, and shuffle each lane within `window` blocks.

    `lanes` says which lane feeds each place of the epoch; the result says which example fills it.
    """
    blocks = np.unique(blocks, return_inverse=True)[1]
    ranks = random.permutation(blocks.max() + 1)[blocks]
    by_rank = np.argsort(ranks, kind="stable")
    shuffled = by_rank[np.lexsort((random.random(len(blocks)), ranks[by_rank] // window, np.sort(lanes)))]
    order = np.empty_like(shuffled)
    order[np.argsort(lanes, kind="stable")] = shuffled
    return order


def _balancing_weights(split: Split) -> np.ndarray:
    """One over the size of an example's class, summed over its labels. No label counts as one more class."""
    counts = split.class_counts()
    weights = split.labels @ np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)
    return np.where(weights > 0, weights, 1 / max((weights == 0).sum(), 1))


def _resample(random: np.random.Generator, weights: np.ndarray) -> np.ndarray:
    """Systematic resampling: each example is drawn its expected number of times, rounded up or down."""
    order = random.permutation(len(weights))
    edges = np.cumsum(weights[order])
    draws = (np.arange(len(weights)) + random.random()) / len(weights) * edges[-1]
    return order[np.searchsorted(edges, draws).clip(max=len(weights) - 1)]
