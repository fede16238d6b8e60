"""Approximate nearest neighbours in about linear time, by a forest of projection trees."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from imgcls.runtime.parallel import threaded_map

TREES = 3
LEAF_BITS = 9
LEAF = 2**LEAF_BITS  # the most vectors that are all compared with each other
FARTHEST = 2 ** (30 - LEAF_BITS)  # squared distances are cut off here, so that one and an index fit in an int32
SAMPLE = 128  # vectors that choose the direction of a cut
CHUNK = 2**11


class Leaf(NamedTuple):
    members: np.ndarray  # [members]
    neighbours: np.ndarray  # [members, count]: the nearest first
    distances: np.ndarray  # [members, count], squared


def nearest_in_leaves(vectors: np.ndarray, count: int) -> Iterator[Leaf]:
    """Each vector's `count` nearest others in its leaf, once for each tree. The vectors must hold whole numbers."""

    def tree(seed: int) -> list[np.ndarray]:
        # The stream of a RandomState, unlike a Generator's, is the same in all versions of NumPy.
        return list(_leaves(vectors, np.arange(len(vectors)), np.random.RandomState(seed)))

    if len(vectors) <= LEAF:
        yield _nearest(vectors, count, np.arange(len(vectors)))
        return
    with threadpool_limits(1):  # each thread multiplies its own small matrices
        leaves = itertools.chain(*threaded_map(tree, range(TREES), 1))
        yield from threaded_map(functools.partial(_nearest, vectors, count), leaves, 8)


def in_chunks(array: np.ndarray) -> list[np.ndarray]:
    """Its rows in pieces that are small enough for a core's cache."""
    return np.split(array, range(CHUNK, len(array), CHUNK))


def _nearest(vectors: np.ndarray, count: int, members: np.ndarray) -> Leaf:
    own = vectors[members].astype(np.float32)
    lengths, squares = np.einsum("ij,ij->i", own, own), own @ (-2 * own.T)
    squares += lengths
    squares += lengths[:, None]
    # With the index in its low bits, one sort gives both, and breaks ties in the same way everywhere.
    keys = np.minimum(squares, FARTHEST, out=squares).astype(np.int32)
    keys <<= LEAF_BITS
    keys |= np.arange(len(members), dtype=np.int32)
    np.fill_diagonal(keys, np.iinfo(np.int32).max)
    kept = min(count, len(members) - 1)
    keys.partition(kept, axis=1)
    keys = np.sort(keys[:, :kept], axis=1)
    return Leaf(members, members[keys & (LEAF - 1)], keys >> LEAF_BITS)


def _leaves(vectors: np.ndarray, members: np.ndarray, random: np.random.RandomState) -> Iterator[np.ndarray]:
    if len(members) <= LEAF:
        yield members
        return
    sample = vectors[random.choice(members, SAMPLE)].astype(np.float64)
    direction = sample[0] - sample[1]
    for _ in range(2):  # towards the line between two clusters, which parts few neighbours
        lower, upper = np.split(sample[np.argsort(sample @ direction, kind="stable")], 2)
        direction = np.rint(upper.mean(axis=0) - lower.mean(axis=0))
    chunks = in_chunks(members)
    heights = np.concatenate([vectors.take(chunk, 0).astype(np.float32) @ np.float32(direction) for chunk in chunks])
    keys, cut = heights.astype(np.int64) * len(vectors) + members, int(len(members) * random.uniform(0.4, 0.6))
    is_lower = keys < np.partition(keys, cut)[cut]
    for side in (members[is_lower], members[~is_lower]):
        yield from _leaves(vectors, side, random)
