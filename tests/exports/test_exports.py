import json
import shutil

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import imgcls
from imgcls import UserError
from tests.helpers import TINY, arrays, noise

SETS = noise(24, 8, 8, 3), np.random.default_rng(0).integers(0, 2, (24, 3))
VIT = {"model.name": "vit_tiny_patch4", "model.depth": 1, "model.width": 12}


def table(classifier, images):
    predictions = classifier.predict(images, top=9)
    return [
        [dict(zip(row["labels"], row["probabilities"], strict=True))[name] for name in classifier.class_names]
        for row in predictions
    ]


@pytest.mark.parametrize(
    ("overrides", "source"),
    [
        ({"model.name": "cnn", "model.widths": 4, "train.average_decay": 0.9, "train.loss": "sigmoid"}, arrays()),
        ({"task": "binary"}, arrays(classes=2)),
        ({"task": "multilabel", **VIT}, SETS),
    ],
)
def test_both_forms_give_the_runs_probabilities(tmp_path, overrides, source):
    run, out, images = tmp_path / "run", tmp_path / "deep/out", noise(5, 8, 8, 3, seed=9)
    imgcls.train(TINY, run, source, overrides)
    expected = table(imgcls.load(run), images)
    imgcls.export(run, out)
    shutil.rmtree(run)
    assert table(imgcls.load(out), images) == expected
    program = jax.export.deserialize(bytearray((out / "model.stablehlo").read_bytes()))
    for count in (1, 5):
        assert np.allclose(
            program.call(load_file(out / "model.safetensors"), images[:count]), expected[:count], atol=1e-6
        )


def test_an_export_replaces_nothing_and_knows_its_format(tmp_path):
    imgcls.train(TINY, tmp_path / "run", arrays())
    with pytest.raises(UserError, match="exists already"):
        imgcls.export(tmp_path / "run", tmp_path / "run")
    imgcls.export(tmp_path / "run", tmp_path / "out")
    with pytest.raises(UserError, match="no data of its own"):
        imgcls.eval(tmp_path / "out")
    description = tmp_path / "out/model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="newer format"):
        imgcls.load(tmp_path / "out")
