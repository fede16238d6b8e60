"""Training from packs and TFRecords, which are read in blocks and dealt out by a table in TensorFlow."""

import numpy as np
import pytest

import imgcls
from imgcls import UserError
from imgcls.api import pack as packing
from imgcls.config import resolve
from imgcls.data.checks import check
from imgcls.data.order import batch_order
from imgcls.data.pipeline import blocks, planning, training_images
from imgcls.data.preprocessing import prepared_array
from imgcls.data.sources import packs
from tests.helpers import encode, picture, read

COUNT, BATCH = 1000, 24
KEYS = {"data.image_size": 8, "data.lanes": 2, "data.shuffle_window": 128}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("records")
    for number in range(COUNT):
        (folder := root / "photos" / "abbb"[number % 4]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(encode(picture(folder.name), "JPEG", quality=100))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "SHARD_PIXELS", 64 * 300)  # so that shards end within blocks
        imgcls.pack(root / "photos", root / "pack")
    return root


@pytest.fixture
def reads(monkeypatch):
    noted, read_range = [], packs.read_range
    monkeypatch.setattr(planning, "USUAL_EXAMPLES", 1)
    monkeypatch.setattr(packs, "read_range", lambda *arguments: noted.append(arguments) or read_range(*arguments))
    return noted


def stream(split, steps, places=slice(None), **keys):
    config = resolve(KEYS, keys)
    order = batch_order(split, BATCH, 0, config.data)
    return order, training_images(split, order, np.arange(BATCH)[places], steps, config, config.data)


@pytest.mark.parametrize(
    ("steps", "places", "keys"),
    [
        (range(100), slice(None), {}),
        (range(37, 60), slice(5, 17), {}),
        (range(60), slice(None), {"data.balanced": True}),
        (range(100), slice(12), {"data.shuffle_window": 4096}),
    ],
)
def test_each_step_gets_the_images_of_its_order(root, reads, steps, places, keys):
    split = check(read(root / "pack"), False).splits["train"].take(np.flatnonzero(np.arange(COUNT) % 10))
    expected = prepared_array(split, resolve(KEYS).data)
    order, batches = stream(split, steps, places, **keys)
    for step, (positions, images) in zip(steps, batches, strict=True):
        np.testing.assert_array_equal(positions, order(step)[places])
        np.testing.assert_array_equal(images, expected[positions])


def test_a_block_is_read_once_an_epoch_and_its_records_are_let_go(root, reads, monkeypatch):
    tables, table = [], blocks.tf.lookup.experimental.MutableHashTable
    monkeypatch.setattr(
        blocks.tf.lookup.experimental, "MutableHashTable", lambda *a, **k: tables.append(table(*a, **k)) or tables[-1]
    )
    split = check(read(root / "pack"), False).splits["train"]
    reads.clear()
    sizes = [int(tables[0].size()) for _ in stream(split, range(3 * COUNT // BATCH))[1]]
    blocks_and_cuts, of_images = -(-COUNT // 64) + 3, [start for _, start, _ in reads if start > 4]
    assert len(reads) - len(of_images) <= 4  # a header for each shard
    assert 2 * blocks_and_cuts < len(of_images) <= 3 * blocks_and_cuts + 4  # a plan's end may cut a block's uses
    assert 0 < max(sizes) <= 2 * 2 * 128 + 2 * BATCH
    assert sizes[-1] == 0


@pytest.mark.parametrize("source", ["photos", "pack"])
def test_a_plain_jpeg_never_enters_python(root, source, monkeypatch):
    """TensorFlow's threads enter Python through two functions alone, which a plan or a block each use once."""
    from tensorflow.python.ops import script_ops

    entries, call = [], script_ops.FuncRegistry.__call__
    monkeypatch.setattr(script_ops.FuncRegistry, "__call__", lambda *each: entries.append(1) or call(*each))
    split = check(read(root / source), False).splits["train"]
    assert len(list(stream(split, range(COUNT // BATCH), **{"augment.crop_area": (0.1, 1)})[1])) == COUNT // BATCH
    assert 0 < len(entries) < COUNT / 30


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-50] + b"\0" + data[-49:], r"Record 100 of .*00003\.records: it has changed"),
        (lambda data: data[:-50], r"00003\.records cannot be read: its shard is cut short"),
    ],
)
def test_a_record_that_breaks_during_training_is_named(root, change, message):
    split, shard = check(read(root / "pack"), False).splits["train"], root / "pack/train-00003.records"
    whole = shard.read_bytes()
    try:
        shard.write_bytes(change(whole))
        with pytest.raises(UserError, match=message):
            list(stream(split, range(COUNT // BATCH + 1))[1])
    finally:
        shard.write_bytes(whole)
