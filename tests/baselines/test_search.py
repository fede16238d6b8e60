import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

from imgcls.baselines import approximate, pruning, search
from imgcls.runtime.errors import UserError

pytestmark = pytest.mark.usefixtures("_optimised")

SCIPY = {"l1": "cityblock", "l2": "euclidean"}


def smooth(count, image, seed):
    """Each of one brightness, so that the bound rules out most."""
    random = np.random.default_rng(seed)
    levels = random.integers(0, 236, (count, 1))
    return (levels + random.integers(0, 20, (count, np.prod(image)))).astype(np.uint8)


def assert_exact(found, vectors, queries, metric, k):
    table = cdist(queries.astype(float), vectors.astype(float), SCIPY[metric])
    np.testing.assert_array_equal(found[1], np.argsort(table, axis=1, kind="stable")[:, :k])
    np.testing.assert_allclose(found[0], np.sort(table, axis=1)[:, :k], rtol=1e-9)


@pytest.mark.parametrize("metric", ["l1", "l2"])
@pytest.mark.parametrize("image", [(8, 8, 3), (9, 14, 1)])
def test_the_bound_rules_out_no_neighbour(monkeypatch, metric, image):
    monkeypatch.setattr(pruning, "SHARD_ROWS", 700)
    monkeypatch.setattr(pruning, "MOST_LEFT", 1.0)
    monkeypatch.setattr(search, "candidates", None)
    vectors, queries = smooth(1403, image, 0), smooth(130, image, 1)
    vectors[[5, 900]] = queries[0]
    assert_exact(search.exact_search(vectors, metric, image)(queries, 7), vectors, queries, metric, 7)


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_a_bound_is_below_the_distance_and_near_it_for_flat_images(metric):
    image = (8, 8, 3)
    vectors = np.concatenate([smooth(60, image, 0), np.repeat(np.uint8([[0], [255]]), 192, axis=1)])
    outlines = pruning._outline(vectors, image, metric)
    bounds = np.asarray(pruning.BOUNDS[metric](outlines, outlines))
    true = cdist(vectors, vectors, SCIPY[metric]) ** (2 if metric == "l2" else 1)
    assert (bounds <= true).all()
    assert bounds[-1, -2] == pytest.approx(true[-1, -2], 1e-3)


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_noise_is_searched_exactly_too(metric):
    vectors, queries = np.split(np.random.default_rng(0).integers(0, 256, (520, 192), np.uint8), [500])
    assert_exact(search.exact_search(vectors, metric, (8, 8, 3))(queries, 3), vectors, queries, metric, 3)


@pytest.mark.parametrize("metric", ["l1", "l2"])
@pytest.mark.parametrize("k", [1, 30, 2000])
def test_features_far_from_the_origin_in_many_shards(monkeypatch, metric, k):
    monkeypatch.setattr(search, "SHARD_ROWS", 25)
    vectors, queries = np.split(1000 + np.random.default_rng(0).standard_normal((1080, 12), np.float32), [1010])
    assert_exact(search.exact_search(vectors, metric)(queries, k), vectors, queries, metric, k)


def test_cosine_is_scikit_learns_also_for_zeros():
    vectors, queries = np.split(np.random.default_rng(0).standard_normal((60, 3), np.float32), [50])
    vectors[:20], queries[0], queries[1] = 0, 0, 3 * vectors[30]
    lengths, positions = search.exact_search(vectors, "cosine")(queries, 9)
    np.testing.assert_allclose(lengths, np.sort(pairwise_distances(queries, vectors, "cosine"))[:, :9], atol=1e-6)
    assert positions[1, 0] == 30


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_the_approximate_index_finds_more_with_more_probes(metric):
    vectors, queries = np.split(np.random.default_rng(0).standard_normal((2100, 16), np.float32), [2000])
    exact, cells = search.exact_search(vectors, metric), approximate.fit_cells(vectors, metric, 0)
    true = exact(queries, 5)
    few, every = (approximate.approximate_search(vectors, cells, metric, probes, exact) for probes in (1, 1000))
    overlap = np.mean([np.isin(*pair) for pair in zip(few(queries, 5)[1], true[1], strict=True)])
    assert 0.1 < approximate.recall(few(queries, 5)[0], true[0]) == pytest.approx(overlap)
    assert overlap < 0.9
    np.testing.assert_array_equal(every(queries, 5)[1], true[1])
    np.testing.assert_array_equal(few(queries, 500)[1], exact(queries, 500)[1])
    with pytest.raises(UserError, match="damaged"):
        approximate.approximate_search(vectors, cells | {"cells": cells["cells"] + 999}, metric, 1, exact)


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_a_shard_that_is_sorted_by_groups_keeps_the_nearest_and_the_earliest_copies(metric):
    vectors, queries = np.split(np.random.default_rng(0).random((4126, 5), np.float32), [4096])
    vectors[100::50] = queries[0]
    assert_exact(search.exact_search(vectors, metric)(queries, 3), vectors, queries, metric, 3)
