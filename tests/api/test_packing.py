import io
import json

import numpy as np
import pytest
from PIL import Image

import imgcls
from imgcls import UserError
from imgcls.api import pack as packing
from imgcls.config import Preprocessing
from imgcls.data.preprocessing import prepared_array
from imgcls.runtime import files
from tests.data.test_images import turned
from tests.helpers import TINY, arrays, class_folders, encode, labels_by_id, noise, read, write_images


def images_by_id(source, split="train"):
    part = read(source).splits[split]
    return {identity: part.store.read(row) for identity, row in zip(part.ids, part.rows, strict=True)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(packing, "SHARD_PIXELS", 500)


def test_large_images_shrink_upright_and_small_ones_lose_nothing(tmp_path):
    photo = Image.fromarray(noise(3, 6, 3)).resize((128, 64), Image.BICUBIC)
    exif = Image.Exif()
    exif[274] = 6
    files = {"wide.png": encode(photo), "turned.jpg": encode(photo, "JPEG", exif=exif), "small.webp": turned(2, "WEBP")}
    files["deep.png"] = encode(np.full((8, 8), 2048, np.uint16))
    (tmp_path / "data/a").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "data/a" / name).write_bytes(data)
    imgcls.pack(tmp_path / "data", tmp_path / "pack", size=48, overrides={"data.bit_depth": 12})

    packed = images_by_id(tmp_path / "pack")
    assert packed["a/small.webp"] == files["small.webp"]
    sizes = {name: Image.open(io.BytesIO(packed[f"a/{name}"])).size for name in ("wide.png", "turned.jpg")}
    assert sizes == {"wide.png": (96, 48), "turned.jpg": (48, 96)}
    before, after = (read(tmp_path / name).splits["train"] for name in ("data", "pack"))
    old = prepared_array(before, Preprocessing(image_size=8, bit_depth=12))
    new = prepared_array(after, Preprocessing(image_size=8))[np.argsort(after.ids)]
    assert abs(old.astype(int) - new).mean(axis=(1, 2, 3)).max() < 3


def test_a_pack_keeps_splits_labels_groups_and_columns_and_mixes_its_classes(tmp_path, small_shards):
    rows = [
        (f"{n}.png", "ab"[n % 2] if n < 20 else "a|b", "test" if n % 5 == 0 else "train", n // 2) for n in range(40)
    ]
    write_images(tmp_path / "data", *(row[0] for row in rows))
    lines = [",".join(map(str, (*row, f"é {row[0]}"))) for row in rows]
    (manifest := tmp_path / "data/all.csv").write_text("\n".join(["path,label,split,group,caption", *lines]))
    result = imgcls.pack(manifest, tmp_path / "pack")
    assert result["counts"] == {"train": 32, "test": 8}
    assert result["shards"] > 4

    source, packed = read(manifest), read(tmp_path / "pack")
    assert (packed.task, packed.classes) == ("multilabel", source.classes)
    for name, split in packed.splits.items():
        assert labels_by_id(packed, name) == labels_by_id(source, name)
        assert images_by_id(tmp_path / "pack", name) == images_by_id(manifest, name)
        assert split.columns["caption"].tolist() == [f"é {identity}" for identity in split.ids]
        assert split.groups.tolist() == [str(int(identity[:-4]) // 2) for identity in split.ids]
    assert 0 < packed.splits["train"].labels[:16].sum() - 16 < 16
    with pytest.raises(UserError, match="Give it to `imgcls pack`"):
        read(tmp_path / "pack", label_column="caption")


def test_arrays_and_soft_labels_are_packed_exactly(tmp_path):
    images, labels = arrays()[0], np.random.default_rng(0).dirichlet([1, 1, 1], 24).astype(np.float32)
    imgcls.pack((images, labels), tmp_path / "pack")
    split = read(tmp_path / "pack").splits["train"]
    rows = [int(identity.rpartition("/")[2]) for identity in split.ids]
    np.testing.assert_array_equal(prepared_array(split, Preprocessing(image_size=8)), images[rows])
    np.testing.assert_array_equal(split.labels.toarray(), labels[rows])


def test_a_pack_is_split_as_its_source_is_so_nothing_leaks_between_them(tmp_path, small_shards):
    data = class_folders(tmp_path / "data")
    imgcls.pack(data, tmp_path / "pack", size=6)
    for name in ("data", "pack"):
        imgcls.train(TINY | {"augment.crop_area": (0.5, 1)}, tmp_path / f"from_{name}", tmp_path / name)
    held_out = [
        json.loads((tmp_path / run / "splits/test.json").read_text())["ids"] for run in ("from_data", "from_pack")
    ]
    assert sorted(held_out[0]) == sorted(held_out[1])
    assert imgcls.eval(tmp_path / "from_pack", data)["trained_on"] == 24
    assert imgcls.eval(tmp_path / "from_pack", data, "test")["trained_on"] == 0


def test_an_interrupted_pack_is_refused_as_a_source_and_resumes(tmp_path, monkeypatch, small_shards):
    data, shrunk, done = class_folders(tmp_path / "data"), packing._shrunk, []
    imgcls.pack(data, tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(packing, "_shrunk", lambda *each: 1 / 0 if each[-1] == 20 else shrunk(*each))
        with pytest.raises(ZeroDivisionError):
            imgcls.pack(data, tmp_path / "pack")
    (tmp_path / f"pack/.imgcls-{files._HOST}-{2**30}-{'0' * 32}.records").write_bytes(b"half")
    files._remove_abandoned.cache_clear()  # as in a new process
    with pytest.raises(UserError, match="only partly packed"):
        read(tmp_path / "pack")
    with pytest.raises(UserError, match="differs in its quality"):
        imgcls.pack(data, tmp_path / "pack", quality=50)

    monkeypatch.setattr(packing, "_shrunk", lambda *each: done.append(each[-1]) or shrunk(*each))
    imgcls.pack(data, tmp_path / "pack")
    assert contents(tmp_path / "pack") == contents(tmp_path / "whole")
    assert min(done) > 10
    write_images(data, "a/0.png")
    with pytest.raises(UserError, match="differs in its contents"):
        imgcls.pack(data, tmp_path / "pack")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-30] + b"x" + data[-29:], "damaged"),
        (None, "missing"),
    ],
)
def test_a_damaged_shard_is_named(tmp_path, change, message):
    imgcls.pack(class_folders(tmp_path / "data"), tmp_path / "pack")
    shard = tmp_path / "pack/train-00000.records"
    shard.write_bytes(change(shard.read_bytes())) if change else shard.unlink()
    with pytest.raises(UserError, match=message) as caught:
        imgcls.train(TINY, tmp_path / "run", tmp_path / "pack")
    assert shard.name in str(caught.value)


@pytest.mark.parametrize(("out", "message"), [("data/packed", "lies in the source"), (".", "holds other files")])
def test_a_pack_is_never_put_among_other_files(tmp_path, out, message):
    with pytest.raises(UserError, match=message):
        imgcls.pack(class_folders(tmp_path / "data"), tmp_path / out)


def test_a_pack_remembers_its_bit_depth_and_what_it_left_out(tmp_path):
    data = class_folders(tmp_path / "data/train", "ab").parent
    class_folders(data / "test", "ab", 2)
    (data / "train/a/deep.png").write_bytes(encode(np.full((8, 8), 9000, np.uint16)))
    (data / "test/a/empty.png").touch()
    imgcls.pack(data, tmp_path / "pack", overrides={"data.bit_depth": 14, "data.skip_unreadable": True})
    assert imgcls.train(TINY, tmp_path / "run", tmp_path / "pack")["test"]["skipped"] == 1
    assert imgcls.eval(tmp_path / "run")["skipped"] == 1
    assert imgcls.load(tmp_path / "run").spec.preprocessing.bit_depth == 14
    with pytest.raises(UserError, match="packed from 14 bits"):
        imgcls.train(TINY | {"data.bit_depth": 12}, tmp_path / "other", tmp_path / "pack")
