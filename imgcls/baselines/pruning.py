"""Exact search among images that measures few of them in full.

The distance between two images' sums over 4×4 blocks bounds the true one from below; for L2, so it does with the
length of what each block has besides its means. So once k images have been measured, any whose bound is above the
furthest of those is out. OpenCV measures the rest, in whole numbers.
"""

import functools
import math
from collections.abc import Callable, Iterator

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

BLOCK = 4
SHARD_ROWS, QUERIES = 2**16, 128
SPARE = 32  # images beyond k, of those with the lowest bounds, that are measured first
GROUP = 16
MOST_LEFT = 0.08  # of the images; beyond that a matrix product over all of them is faster for L2
ROUNDING = 1e-4  # that a bound in float32 is allowed
NORMS = {"l1": cv2.NORM_L1, "l2": cv2.NORM_L2SQR}

Found = tuple[np.ndarray, np.ndarray]


def applies(metric: str, image: tuple[int, ...]) -> bool:
    fits_int32 = math.prod(image) * 255**2 < 2**31 - 1
    return metric in NORMS and fits_int32 and min(image[:2]) >= BLOCK and jax.default_backend() == "cpu"


def padded(rows: np.ndarray, size: int | None = None) -> np.ndarray:
    """To `size`, or else to a power of two, so that few sizes are compiled."""
    size = size or 1 << (len(rows) - 1).bit_length()
    return rows if size == len(rows) else np.pad(rows, ((0, size - len(rows)), (0, 0)))


def bounded_search(
    vectors: np.ndarray, metric: str, image: tuple[int, ...]
) -> Callable[[np.ndarray, int], Iterator[Found]]:
    """For one stretch of queries after another, distances and positions that include the k nearest."""
    starts = range(0, len(vectors), SHARD_ROWS)
    shards = [vectors[start : start + SHARD_ROWS] for start in starts]
    outlines = [_outlines(shard, image, metric) for shard in shards]

    def search(queries: np.ndarray, k: int) -> Iterator[Found]:
        for first in range(0, len(queries), QUERIES):
            block, lengths, positions = queries[first : first + QUERIES], [], []
            own = _outline(padded(block), image, metric)
            for start, shard, others in zip(starts, shards, outlines, strict=True):
                found = _in_shard(block, shard, BOUNDS[metric](own, others), min(k, len(shard)), metric)
                if found is None:
                    return
                lengths.append(found[0] ** (1.0 if metric == "l1" else 0.5))
                positions.append(found[1] + start)
            yield np.hstack(lengths), np.hstack(positions)

    return search


def _in_shard(queries: np.ndarray, shard: np.ndarray, bounds: Array, k: int, metric: str) -> Found | None:
    def nearest(asked: np.ndarray, among: np.ndarray, mask: np.ndarray | None = None) -> Found:
        return cv2.batchDistance(asked, among, cv2.CV_32S, normType=NORMS[metric], K=k, mask=mask)

    pairs = zip(queries, np.asarray(_low(bounds, min(k + SPARE, len(shard)))), strict=False)
    furthest = np.array([nearest(query[None], shard[rows])[0][0, -1] for query, rows in pairs], np.float32)
    left = np.asarray(bounds)[: len(queries)] <= furthest[:, None] * (1 + ROUNDING)
    if metric == "l2" and np.count_nonzero(left) > MOST_LEFT * left.size:
        return None
    return nearest(queries, shard, left.view(np.uint8))


@jax.jit
def l1_distances(queries: Array, others: Array) -> Array:
    """`[queries, others]`, as |a - b| = a + b - 2 min(a, b). Vectors should lie about 0, or it rounds badly."""
    # XLA's CPU code is several times slower if more is fused with this sum.
    minima = jax.lax.optimization_barrier(jnp.minimum(queries, others[:, None]).sum(axis=-1))
    return queries.sum(axis=1)[:, None] + others.sum(axis=1) - 2 * minima.T


@jax.jit
def _squared_l2_bounds(queries: Array, others: Array) -> Array:
    """An outline ends in 1 and its squared length, so that one matrix product gives a whole bound."""
    return jnp.column_stack([-2 * queries[:, :-2], queries[:, -1], queries[:, -2]]) @ others.T


BOUNDS: dict[str, Callable[[Array, Array], Array]] = {"l1": l1_distances, "l2": _squared_l2_bounds}


@functools.partial(jax.jit, static_argnums=1)
def _low(bounds: Array, count: int) -> Array:
    """Positions of low bounds: the lowest of each of the best groups, which is quicker than sorting all."""
    size = min(GROUP, bounds.shape[1] // count)
    groups = bounds.shape[1] // size
    grouped = bounds[:, : size * groups].reshape(-1, size, groups)
    best = jax.lax.top_k(-jax.lax.optimization_barrier(grouped.min(axis=1)), count)[1]
    return best + groups * jnp.take_along_axis(grouped, best[:, None], axis=2).argmin(axis=1)


def _outlines(vectors: np.ndarray, image: tuple[int, ...], metric: str) -> Array:
    parts = (padded(vectors[start : start + QUERIES], QUERIES) for start in range(0, len(vectors), QUERIES))
    return jnp.asarray(np.concatenate([_outline(part, image, metric) for part in parts])[: len(vectors)])


@functools.partial(jax.jit, static_argnums=(1, 2))
def _outline(vectors: Array, image: tuple[int, ...], metric: str) -> Array:
    """Pixels that fill no whole block are left out, which only lowers the bound."""
    rows, columns, channels = image[0] // BLOCK, image[1] // BLOCK, image[2]
    pixels = vectors.reshape(-1, *image)[:, : rows * BLOCK, : columns * BLOCK].astype(jnp.float32) - 128

    def block_sums(values: Array) -> Array:
        lines = values.reshape(-1, BLOCK, columns * BLOCK * channels).sum(axis=1)
        return lines.reshape(len(vectors), rows * columns, BLOCK, channels).sum(axis=2)

    sums = block_sums(pixels)
    if metric == "l1":
        return sums.reshape(len(vectors), -1)
    rest = (BLOCK**2 * block_sums(pixels**2) - sums**2).sum(axis=2)  # whole numbers that float32 holds exactly
    outline = jnp.column_stack([sums.reshape(len(vectors), -1), jnp.sqrt(rest)]) / BLOCK
    return jnp.column_stack([outline, jnp.ones(len(vectors)), (1 - ROUNDING) * (outline**2).sum(axis=1)])
