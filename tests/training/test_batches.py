import contextlib
import json
import threading
import time

import numpy as np
import pytest
from PIL import Image

import imgcls
from imgcls import UserError
from imgcls.config import resolve
from imgcls.runtime.parallel import ahead
from imgcls.training.batches import batches
from imgcls.training.meter import Meter
from tests.helpers import TINY, arrays, assert_same_run, job_for, logged, noise, train_until

RESNET = TINY | {"model.name": "resnet20", "model.widths": 4, "model.depths": 1, "data.image_size": 16}
GROWING = {"train.early_sizes": (4, 8), "train.early_share": 0.5, "train.steps": 8}
FEEDS = [{}, {"data.resident_megabytes": 0}]


def images_of(job, start=0):
    stream = batches(job.train, job.config, job.spec.preprocessing, job.learner.batch_size, range(start, job.steps))
    return [np.asarray(batch.images) for batch in stream]


@pytest.mark.parametrize("feed", FEEDS)
def test_images_grow_as_pillow_would_resize_them_wherever_a_run_resumes(feed):
    data = noise(24, 16, 16, 3), np.arange(24) % 3
    grown, whole = (
        images_of(job_for(RESNET | GROWING | feed | each, data)) for each in ({}, {"train.early_sizes": None})
    )
    assert [batch.shape[1] for batch in grown] == [4, 4, 8, 8, 16, 16, 16, 16]
    for small, large in zip(grown, whole, strict=True):
        assert abs(small[0].astype(int) - Image.fromarray(large[0]).resize(small.shape[1:3], Image.BILINEAR)).max() <= 1
    for resumed, expected in zip(images_of(job_for(RESNET | GROWING | feed, data), 3), grown[3:], strict=True):
        np.testing.assert_array_equal(resumed, expected)


VIT = {"model.name": "vit_tiny_patch4", "model.width": 4, "model.heads": 1, "model.depth": 1, "data.image_size": 16}


@pytest.mark.parametrize("model", [RESNET, TINY | VIT])
def test_a_growing_run_resumes_exactly(tmp_path, monkeypatch, model):
    config = model | GROWING | {"checkpoint.every_steps": 3, "log.every_steps": 1}
    imgcls.train(config, tmp_path / "whole", arrays())
    train_until(4, monkeypatch, config, tmp_path / "resumed", arrays())
    imgcls.train(config, tmp_path / "resumed", arrays())
    assert_same_run(tmp_path / "whole", tmp_path / "resumed")


@pytest.mark.parametrize(
    ("keys", "message"),
    [(TINY, "does not apply to a linear"), (RESNET | {"data.image_size": 6}, "larger than the last")],
)
def test_early_sizes_that_cannot_work_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        resolve(keys | GROWING)


@pytest.mark.parametrize("feed", FEEDS)
def test_alternate_flips_show_every_image_both_ways_in_two_epochs(feed):
    seen = np.concatenate(images_of(job_for({"augment.flip": "alternate", "train.steps": 6} | feed)))
    images = arrays()[0]
    assert sorted(map(bytes, seen)) == sorted(map(bytes, [*images, *images[:, :, ::-1]]))
    assert 4 < len(set(map(bytes, seen[:24])) & set(map(bytes, images))) < 20


def test_items_are_made_ahead_and_only_a_real_wait_counts():
    made, release, waits = [], threading.Event(), []

    def items():
        for number in range(4):
            release.wait(number == 3 and 60)
            made.append(number)
            yield number

    @contextlib.contextmanager
    def waiting():
        waits.append(len(made))
        if len(made) == 3:
            release.set()
        yield

    stream = ahead(items(), waiting)
    assert next(stream) == 0
    while len(made) < 3:
        time.sleep(0.01)
    time.sleep(0.1)
    waits.clear()
    assert [next(stream), next(stream), waits] == [1, 2, []]
    assert [next(stream), waits] == [3, [3]]
    assert list(stream) == []


def test_the_meter_divides_work_and_waiting_by_the_time(monkeypatch):
    meter = Meter("float32")
    monkeypatch.setattr(meter, "_peak", 4e12)
    monkeypatch.setattr(time, "perf_counter", iter([10, 11, 11.5, 12]).__next__)
    meter.start()
    meter.count(None, 100, 2 * 10**12)
    with meter.starved():
        pass
    assert meter.read() == {"images_per_second": 50, "teraflops": 1, "flop_utilisation": 0.25, "input_wait": 0.25}


def test_a_frozen_layer_costs_no_backward_pass():
    whole, frozen = (job_for(RESNET | keys).learner.flops((16, 16)) for keys in ({}, {"optim.freeze": "stem*,block*"}))
    stem, block, head = (2 * 8 * count for count in (256 * 27 * 4, 2 * 256 * 36 * 4, 4 * 3))
    assert (whole, frozen) == (2 * stem + 3 * block + 3 * head, stem + block + 2 * head)


def test_a_trace_is_saved_on_request_and_changes_nothing(tmp_path):
    config = TINY | {"train.steps": 8, "data.resident_megabytes": 0}
    imgcls.train(config, tmp_path / "plain", arrays())
    imgcls.train(config | {"log.profile_steps": 2}, tmp_path / "traced", arrays())
    assert_same_run(tmp_path / "plain", tmp_path / "traced")
    assert not (tmp_path / "plain/profile").exists()
    assert len(list((tmp_path / "traced/profile").rglob("perfetto_trace.json.gz"))) == 1
    for utilisation, wait in logged(tmp_path / "traced", "flop_utilisation", "input_wait"):
        assert utilisation > 0
        assert 0 <= wait < 1
    assert json.loads((tmp_path / "traced/summary.json").read_text())["steps"] == 8
