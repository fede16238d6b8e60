import dataclasses

import numpy as np
import pytest

from imgcls.config import Data
from imgcls.data.order import batch_order
from tests.helpers import read


def split_of(labels, block_size=1):
    split = read((np.zeros((len(labels), 1, 1), np.uint8), labels)).splits["train"]
    return dataclasses.replace(split, store=dataclasses.replace(split.store, block_size=block_size))


@pytest.mark.parametrize("block_size", [1, 4])
def test_an_epoch_has_each_example_once_and_any_step_can_come_first(block_size):
    split = split_of(np.arange(91) % 2, block_size)
    order = batch_order(split, 7, 0, Data(lanes=3, shuffle_window=8))
    epochs = np.array([order(step) for step in range(39)]).reshape(3, 91)
    assert (np.sort(epochs) == np.arange(91)).all()
    assert len(np.unique(epochs, axis=0)) == 3
    assert batch_order(split, 7, 0, Data(lanes=3, shuffle_window=8))(20).tolist() == order(20).tolist()
    assert batch_order(split, 7, 1, Data(lanes=3, shuffle_window=8))(20).tolist() != order(20).tolist()


def test_a_batch_may_span_epochs():
    order = batch_order(split_of(np.arange(10) % 2), 4, 0, Data())
    assert np.bincount(np.concatenate([order(step) for step in range(5)])).tolist() == [2] * 10


def test_records_are_read_in_windows_and_half_a_batch_needs_half_the_blocks():
    order = batch_order(split_of(np.arange(4096) % 2, 16), 32, 0, Data(lanes=4, shuffle_window=64))
    blocks = np.array([order(step) for step in range(128)]) // 16
    assert all(len(np.unique(blocks[start : start + 8])) == 4 * 4 for start in range(0, 128, 8))
    assert not set(blocks[:, :16].ravel()) & set(blocks[:, 16:].ravel())


@pytest.mark.parametrize("block_size", [1, 4])
def test_balanced_sampling_evens_out_the_classes(block_size):
    labels = np.array([0] * 270 + [1] * 27 + [2] * 3)
    order = batch_order(split_of(labels, block_size), 300, 0, Data(balanced=True))
    drawn = np.concatenate([order(step) for step in range(30)])
    assert np.bincount(labels[drawn]) / len(drawn) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert len(set(drawn)) == 300
