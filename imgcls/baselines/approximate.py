"""Approximate neighbours by FAISS's inverted file: vectors lie in cells, and a query looks into the nearest few.

A run stores the cells' centres and each vector's cell, from which the index is quickly put together again.
"""

import math
from typing import Any

import numpy as np

from imgcls.baselines.search import Search, measured
from imgcls.runtime.errors import UserError

CHUNK = 2**16
SAMPLES_A_CELL = 40  # to find the centres from; FAISS asks for 39


def faiss() -> Any:
    try:
        import faiss
    except ImportError as error:
        raise UserError("model.index 'approximate' needs FAISS: pip install 'imgcls[faiss]'.") from error
    return faiss


def fit_cells(vectors: np.ndarray, metric: str, seed: int) -> dict[str, np.ndarray]:
    count = max(min(round(math.sqrt(len(vectors))), len(vectors) // SAMPLES_A_CELL), 1)
    sample = vectors[np.random.default_rng(seed).permutation(len(vectors))[: count * SAMPLES_A_CELL]]
    means = faiss().Kmeans(vectors.shape[1], count, niter=10, seed=seed % 2**31, min_points_per_centroid=1)
    means.train(_floats(sample, metric))
    chunks = np.split(vectors, range(CHUNK, len(vectors), CHUNK))
    cells = np.concatenate([means.assign(_floats(chunk, metric))[1] for chunk in chunks])
    return {"centres": means.centroids, "cells": cells.astype(np.int32)}


def approximate_search(
    vectors: np.ndarray, fitted: dict[str, np.ndarray], metric: str, probes: int, exact: Search
) -> Search:
    """`exact` answers the queries whose cells hold fewer than k vectors."""
    library, centres, cells = faiss(), fitted["centres"], fitted["cells"].astype(np.int64)
    if cells.shape != vectors.shape[:1] or not 0 <= cells.min() <= cells.max() < len(centres):
        raise UserError("The model's index is damaged.")  # FAISS itself would not look
    quantizer = library.IndexFlatL2(vectors.shape[1])
    quantizer.add(centres)
    index = library.IndexIVFFlat(quantizer, vectors.shape[1], len(centres))
    index.nprobe = probes
    for start in range(0, len(vectors), CHUNK):
        chunk = _floats(vectors[start : start + CHUNK], metric)
        index.add_core(len(chunk), library.swig_ptr(chunk), None, library.swig_ptr(cells[start : start + CHUNK]))

    def search(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        positions = index.search(_floats(queries, metric), min(k, len(vectors)))[1]
        if (short := (positions < 0).any(axis=1)).any():
            positions[short] = exact(queries[short], k)[1]
        return measured(queries, vectors, positions, k, metric)

    return search


def recall(found: np.ndarray, true: np.ndarray) -> float:
    """The share of the true neighbours that were found, judged by their distances, so that ties do no harm."""
    return float((found <= true[:, -1:] * (1 + 1e-9)).mean())


def _floats(vectors: np.ndarray, metric: str) -> np.ndarray:
    floats = np.array(vectors, np.float32, order="C")
    if metric == "cosine":
        faiss().normalize_L2(floats)
    return floats
