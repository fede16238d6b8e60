import gzip
import struct

import numpy as np
import pytest

from imgcls import UserError
from tests.helpers import labels_by_id, noise, read

IMAGES, LABELS = noise(4, 5, 6), np.array([0, 1, 2, 1])


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def assert_is_the_sample(dataset, split):
    assert list(labels_by_id(dataset, split).values()) == [["0"], ["1"], ["2"], ["1"]]
    np.testing.assert_array_equal(dataset.splits[split].store.read(3)[..., 0], IMAGES[3])


@pytest.mark.parametrize(
    ("keys", "split"),
    [("x_train y_train x_test y_test", "test"), ("train_images train_labels val_images val_labels", "validation")],
)
def test_npz(tmp_path, keys, split):
    np.savez(tmp_path / "a.npz", **dict(zip(keys.split(), [IMAGES, LABELS[:, None]] * 2, strict=True)))
    assert_is_the_sample(read(tmp_path / "a.npz"), split)


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES, labels=LABELS.astype(object))
    with pytest.raises(UserError, match=r"a\.npz cannot be read"):
        read(tmp_path / "a.npz")


def test_idx_packed_or_not(tmp_path):
    for name, array in {"images-idx3": IMAGES, "labels-idx1": LABELS}.items():
        (tmp_path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(idx(array)))
        (tmp_path / f"t10k-{name}-ubyte").write_bytes(idx(array))
    assert_is_the_sample(read(tmp_path), "train")
    assert_is_the_sample(read(tmp_path), "test")
    assert_is_the_sample(read(tmp_path / "t10k-images-idx3-ubyte"), "train")
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx(IMAGES)[:-1])
    with pytest.raises(UserError, match="t10k-images-idx3-ubyte is damaged"):
        read(tmp_path)


@pytest.mark.parametrize(
    "images", [IMAGES / 255, IMAGES.astype(float), IMAGES.astype(int), IMAGES[:, None], list(IMAGES)]
)
def test_pixels_in_any_usual_form(images):
    assert_is_the_sample(read((images, LABELS)), "train")


def test_what_keras_loads():
    assert_is_the_sample(read(((IMAGES, LABELS), (IMAGES, LABELS))), "test")


def test_the_task_follows_the_labels():
    assert read((IMAGES, np.eye(4))).task == "multiclass"
    assert read((IMAGES, np.tri(4))).task == "multilabel"
    with pytest.raises(UserError, match="Row 1 of images does not have exactly one label"):
        read((IMAGES, np.tri(4)), task="multiclass")


def test_a_split_of_only_minus_one_is_absent():
    assert list(read({"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": [-1] * 4}).splits) == ["train"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [0, 1, 3, 1], "class_names": ["a", "b", "c"]}, "Row 2 of labels has the label 3"),
        ({"labels": [0, 1, -1, 1], "class_names": ["a", "b", "c"]}, "Row 2 of labels has the label -1"),
        ({"labels": [0, 1, -1, 1]}, "Row 2 of labels has the label -1"),
        ({"labels": [0, 1, np.nan, 1]}, "Row 2 of labels has the label nan"),
        ({"labels": ["a", "b", None, "a"]}, "Row 2 of labels has the label ''"),
        ({"labels": 2 * np.eye(4)}, "Row 0 of labels has a value outside"),
        ({"labels": [[0], [0, 1], [1], [1]]}, "differ in length"),
        ({"x_val": IMAGES, "y_valid": LABELS}, "'y_valid'.*no images"),
        ({"labels": [0, 1]}, "4 images, but there are 2 labels"),
        ({"images": IMAGES - 0.5 * 255}, "floats from 0 to 1"),
        ({"images": IMAGES.reshape(4, 30)}, "its shape"),
        ({"x_extra": IMAGES, "y_extra": LABELS}, "Say which is which"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        read({"images": IMAGES, "labels": LABELS} | changes)
