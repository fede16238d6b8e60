import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imgcls.config import Data
from imgcls.data.checks import check
from imgcls.data.splitting import assign_folds, make_splits
from imgcls.runtime.errors import UserError
from tests.helpers import arrays, noise, read

ROWS = st.lists(
    st.tuples(st.integers(0, 60), st.integers(0, 5), st.sampled_from(["", "", *"pqrstu"])), min_size=1, max_size=80
)


def sides(images, labels, groups=None, **options):
    """The split of each row. An image is given by a number."""
    pixels = np.array(images, "<u4").view(np.uint8).reshape(-1, 2, 2)
    dataset = check(read((pixels, np.array(labels))), False)
    if groups is not None:
        dataset.splits["train"] = dataclasses.replace(dataset.splits["train"], groups=np.array(groups, object))
    result = np.full(len(images), "", object)
    for name, split in make_splits(dataset, Data(**options)).splits.items():
        assert (result[split.rows] == "").all()
        result[split.rows] = name
    assert (result != "").all()
    return result


@given(ROWS, st.integers(0, 9))
def test_nothing_leaks_and_every_class_is_trained(rows, seed):
    images, labels, groups = map(np.array, zip(*rows, strict=True))
    result = sides(images, labels, groups, split_seed=seed, test=0.3)
    assert all(len(set(result[images == image])) == 1 for image in images)
    assert all(len(set(result[groups == group])) == 1 for group in groups if group)
    assert set(labels[result == "train"]) == set(labels)


@given(ROWS, st.randoms(use_true_random=False))
def test_the_order_of_rows_does_not_matter(rows, random):
    shuffled = random.sample(rows, len(rows))
    first, second = (
        dict(zip(each, sides(*zip(*each, strict=True), test=0.3), strict=True)) for each in (rows, shuffled)
    )
    assert first == second


@given(st.lists(st.integers(3, 120), min_size=2, max_size=8), st.sampled_from([0.1, 0.2, 0.25]))
def test_each_class_gives_its_share(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    result = sides(range(len(labels)), labels, test=share, validation=share)
    for name in ("validation", "test"):
        assert abs(np.bincount(labels[result == name], minlength=len(sizes)) - share * np.array(sizes)).max() <= 1


def test_many_small_classes_still_fill_the_held_out_splits():
    result = sides(range(1200), np.arange(1200) // 3)
    assert [(result == name).sum() for name in ("validation", "test")] == pytest.approx([120, 120], abs=2)


def test_rare_labels_of_sets_are_shared_out():
    labels = np.random.default_rng(0).random((1000, 4)) < [0.5, 0.2, 0.05, 0.02]
    result = sides(range(1000), labels, test=0.2)
    assert labels[result == "test"].sum(axis=0) == pytest.approx(0.2 * labels.sum(axis=0), abs=1.5)
    assert (result == "test").sum() == pytest.approx(200, abs=10)


def test_a_few_large_groups_still_give_every_split():
    assert set(sides(range(120), np.arange(120) % 2, list("abcd") * 15 + list("badc") * 15)) == {
        "train",
        "validation",
        "test",
    }


def test_every_class_is_scored_though_its_groups_are_large():
    labels = np.arange(1000) // 200
    result = sides(range(1000), labels, list(map(str, np.arange(1000) // 50)))
    assert np.bincount(labels[result == "test"]).tolist() == [50] * 5


def test_the_split_seed_decides():
    first, again, other = (sides(range(100), np.arange(100) % 2, split_seed=seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("given_split", "made"), [("val", ["train", "validation"]), ("test", ["train", "validation", "test"])]
)
def test_a_sources_own_splits_are_kept(given_split, made):
    images, labels = arrays(30)
    source = {"x_train": images, "y_train": labels, f"x_{given_split}": images[:4], f"y_{given_split}": labels[:4]}
    splits = make_splits(check(read(source), False), Data()).splits
    assert list(splits) == made
    assert (len(splits[made[-1]]), len(splits["train"])) == (4, 30 if given_split == "val" else 27)


def test_folds_are_stratified_and_keep_groups_and_copies_together():
    images, labels = noise(120, 4, 4, 3), np.repeat([0, 1, 2], [80, 30, 10])
    images[[1, 2]] = images[0]
    split = check(read((images, labels)), False).splits["train"]
    split = dataclasses.replace(
        split, groups=np.array([f"g{n // 4}" if 20 <= n < 60 else "" for n in range(120)], object)
    )
    folds = assign_folds(split, 5, 0)
    assert [np.bincount(labels[folds == fold]).tolist() for fold in range(5)] == [[16, 6, 2]] * 5
    assert len(set(folds[:3])) == 1
    assert (np.ptp(folds[20:60].reshape(-1, 4), axis=1) == 0).all()
    order = np.random.default_rng(0).permutation(120)
    np.testing.assert_array_equal(assign_folds(split.take(order), 5, 0), folds[order])
    assert (assign_folds(split, 5, 1) != folds).any()
    with pytest.raises(UserError, match="5 folds need"):
        assign_folds(split.take(np.arange(6)), 5, 0)
