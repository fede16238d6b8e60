import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imgcls
from imgcls import UserError
from tests.helpers import TINY, encode, labels_by_id, picture, read, write_images

CLASS_LABEL = {"names": ["b", "a", "c, or d"], "_type": "ClassLabel"}


def write(path, labels, feature=CLASS_LABEL):
    images = [{"bytes": encode(picture()), "path": f"{row}.png"} for row in range(len(labels))]
    metadata = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}, "label": feature}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, "label": labels}, metadata=feature and metadata), path, row_group_size=2)
    return [image["bytes"] for image in images]


def test_a_repository_of_shards(tmp_path):
    images = write(tmp_path / "set/data/train-00000-of-00002.parquet", [0, 1, 2])
    images += write(tmp_path / "set/data/train-00001-of-00002.parquet", [1, 1])
    write(tmp_path / "set/data/validation-00000-of-00001-3f2a9c.parquet", [2])
    write(tmp_path / "set/data/test-00000-of-00001.parquet", [-1, -1])
    dataset = read(tmp_path / "set")
    train = dataset.splits["train"]
    assert ([entry.key for entry in dataset.classes], list(dataset.splits)) == (
        CLASS_LABEL["names"],
        ["train", "validation"],
    )
    assert list(labels_by_id(dataset).values()) == [["b"], ["a"], ["c, or d"], ["a"], ["a"]]
    assert [train.store.read(row) for row in train.rows] == images
    assert imgcls.train(TINY, tmp_path / "run", tmp_path / "set")["validation"]["count"] == 1


def test_a_folder_for_each_split(tmp_path):
    write(tmp_path / "default/train/0000.parquet", [0, 1])
    write(tmp_path / "default/test/data.parquet", [0], CLASS_LABEL | {"names": ["c, or d", "a", "b"]})
    write_images(tmp_path, "assets/banner.png")
    assert labels_by_id(read(tmp_path), "test") == {"default/test/data.parquet/0": ["c, or d"]}


@pytest.mark.parametrize(
    ("labels", "feature", "expected"),
    [
        (["x", "007"], None, [["x"], ["007"]]),
        ([10, 2], None, [["10"], ["2"]]),
        ([[0, 1], []], {"feature": CLASS_LABEL, "_type": "Sequence"}, [["b", "a"], []]),
    ],
)
def test_kinds_of_label(tmp_path, labels, feature, expected):
    write(tmp_path / "a.parquet", labels, feature)
    assert list(labels_by_id(read(tmp_path / "a.parquet")).values()) == expected


@pytest.mark.parametrize("label", [3, -1, None])
def test_a_wrong_label_is_named(tmp_path, label):
    write(tmp_path / "a.parquet", [0, label, 1])
    with pytest.raises(UserError, match=r"Row 1 of .*a\.parquet"):
        read(tmp_path / "a.parquet")
