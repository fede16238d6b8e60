"""Exact nearest neighbours, by imgcls or by FAISS's flat index. Building either is not timed."""

import numpy as np
from worker import Work, serve

K = 5


def _data(path: str, kind: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    if kind == "CIFAR-10":
        arrays = np.load(path)
        return arrays["x_train"].reshape(-1, 3072), random.permutation(arrays["x_test"])[:count].reshape(-1, 3072)
    if kind == "noise":
        return tuple(random.integers(256, size=(rows, 3072), dtype=np.uint8) for rows in (50_000, count))
    return tuple(random.standard_normal((rows, 384), np.float32) for rows in (50_000, count))


def ours(path: str, kind: str, metric: str, count: int) -> Work:
    from imgcls.baselines.search import exact_search

    vectors, queries = _data(path, kind, count)
    search = exact_search(vectors, metric, (32, 32, 3) if vectors.dtype == np.uint8 else None)
    return lambda: len(search(queries, K)[0])


def peer(path: str, kind: str, metric: str, count: int) -> Work:
    import faiss

    vectors, queries = (each.astype(np.float32) for each in _data(path, kind, count))
    for each in (vectors, queries) if metric == "cosine" else ():
        faiss.normalize_L2(each)
    metrics = {"l1": faiss.METRIC_L1, "l2": faiss.METRIC_L2, "cosine": faiss.METRIC_INNER_PRODUCT}
    index = faiss.IndexFlat(vectors.shape[1], metrics[metric])
    index.add(vectors)
    return lambda: len(index.search(queries, K)[0])


serve({"imgcls": ours, "FAISS": peer}, lambda: 0)
