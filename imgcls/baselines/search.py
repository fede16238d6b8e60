"""The exact nearest neighbours among stored vectors, in bounded memory, on any device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from imgcls.baselines import pruning

# From queries and k to distances and positions, `[queries, k]`, nearest first. Among many ties, rounding may choose.
Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]

SHARD_NUMBERS, SHARD_ROWS = 2**23, 2**13
GROUP = 32
MERGED_SHARDS = 16  # whose candidates are held at a time
QUERIES = {"l1": 256, "l2": 1024, "cosine": 1024}  # at a time
SPARE = 8  # candidates beyond k, since the matrix product rounds
MEASURED_NUMBERS = 2**19


def distances(queries: Any, others: Any, metric: str) -> Any:
    """From each of `[queries, width]` to its own `[queries, count, width]`, in NumPy or in JAX."""
    if metric == "l1":
        return abs(others - queries[:, None]).sum(axis=-1)
    if metric == "l2":
        return ((others - queries[:, None]) ** 2).sum(axis=-1) ** 0.5
    queries, others = _unit(queries)[:, None], _unit(others)
    # One less the cosine, in a form that gives 0 for a copy. A vector of zeros is at 1 from all.
    blank = 2 - 1.0 * queries.any(axis=-1) - 1.0 * others.any(axis=-1)
    return (((others - queries) ** 2).sum(axis=-1) + blank) / 2


def candidates(queries: Array, vectors: Array, centre: Any, count: int, metric: str) -> tuple[Array, Array]:
    """Remoteness and positions of the `count` nearest, up to rounding, which is least for vectors near the `centre`."""
    if metric == "l1":
        return _lowest(pruning.l1_distances(queries - centre, vectors - centre), count)
    return _lowest(_remoteness(queries, vectors, centre, metric), count)


@functools.partial(jax.jit, static_argnums=1)
def _lowest(values: Array, count: int) -> tuple[Array, Array]:
    """Of equals the earliest. They lie in the groups with the lowest minima, and those are quicker to sort."""
    positions = jnp.broadcast_to(jnp.arange(values.shape[1]), values.shape)
    if values.shape[1] % GROUP == 0 and values.shape[1] >= 4 * GROUP * count:
        groups = values.reshape(values.shape[0], -1, GROUP)
        best = jnp.sort(jax.lax.top_k(-jax.lax.optimization_barrier(groups.min(axis=2)), count)[1])[..., None]
        values = jnp.take_along_axis(groups, best, axis=1).reshape(-1, count * GROUP)
        positions = (best * GROUP + jnp.arange(GROUP)).reshape(values.shape)
    negated, chosen = jax.lax.top_k(-values, count)
    return -negated, jnp.take_along_axis(positions, chosen, axis=1)


@functools.partial(jax.jit, static_argnums=3)
def _remoteness(queries: Array, vectors: Array, centre: Array, metric: str) -> Array:
    """Half the squared distance, less a term that is the same along a query's row."""
    queries, vectors, blank = queries.astype(jnp.float32), vectors.astype(jnp.float32), jnp.zeros(())
    if metric == "cosine":
        blank = 1.0 - vectors.any(axis=1)  # a vector of zeros is no nearer than one at a right angle
        queries, vectors, centre = _unit(queries), _unit(vectors), _unit(centre)
    queries, vectors = queries - centre, vectors - centre
    vectors = jnp.column_stack([vectors, (blank + (vectors**2).sum(axis=1)) / 2])
    return jnp.matmul(jnp.column_stack([-queries, jnp.ones(queries.shape[0])]), vectors.T, precision="highest")


def exact_search(vectors: np.ndarray, metric: str, image: tuple[int, ...] | None = None) -> Search:
    """Vectors that are uint8 images, of the shape `image`, are mostly ruled out by a bound."""
    rows = max(min(SHARD_NUMBERS // vectors.shape[1], SHARD_ROWS), 1)
    centre = vectors[:: len(vectors) // 1000 + 1].mean(axis=0).astype(np.float32)
    pruned = pruning.bounded_search(vectors, metric, image) if image and pruning.applies(metric, image) else None

    @functools.cache
    def shards() -> list[tuple[int, Array]]:
        return [(start, jnp.asarray(vectors[start : start + rows])) for start in range(0, len(vectors), rows)]

    def compare_all(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        block, found = jnp.asarray(pruning.padded(queries)), []
        for start, shard in shards():
            remoteness, positions = jax.device_get(candidates(block, shard, centre, min(k + SPARE, len(shard)), metric))
            found.append((remoteness[: len(queries)], positions[: len(queries)] + start))
            if len(found) == MERGED_SHARDS or start + rows >= len(vectors):
                values, places = map(np.hstack, zip(*found, strict=True))
                found = [_least(values, places, k + SPARE)]
        return measured(queries, vectors, found[0][1], k, metric)

    def search(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        k = min(k, len(vectors))
        parts = [_least(*found, k) for found in pruned(queries, k)] if pruned else []
        done = sum(len(lengths) for lengths, _ in parts)  # pruning gives up where the bound rules out too little
        for start in range(done, len(queries), QUERIES[metric]):
            parts.append(compare_all(queries[start : start + QUERIES[metric]], k))
        lengths, positions = zip(*parts, strict=True)
        return np.concatenate(lengths), np.concatenate(positions)

    return search


def measured(
    queries: np.ndarray, vectors: np.ndarray, positions: np.ndarray, k: int, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` nearest of each query's candidates at `positions`, by their distances in float64."""
    step = max(MEASURED_NUMBERS // (positions.shape[1] * vectors.shape[1]), 1)
    lengths = [
        distances(queries[start : start + step].astype(float), vectors[positions[start : start + step]], metric)
        for start in range(0, len(queries), step)
    ]
    return _least(np.concatenate(lengths), positions, k)


def _least(values: np.ndarray, positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((positions, values))[:, :count]
    return np.take_along_axis(values, order, 1), np.take_along_axis(positions, order, 1)


def _unit(vectors: Any) -> Any:
    vectors = vectors * 1.0 if isinstance(vectors, Array) else vectors.astype(float)
    length = (vectors**2).sum(axis=-1, keepdims=True) ** 0.5
    return vectors / (length + (length == 0))
