import json

import numpy as np
import pytest

import imgcls
from imgcls.config import draft_of, resolve
from tests.helpers import arrays, logged
from tests.pretrained import cases

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("_optimised")]

SHORT = {"train.steps": 3, "train.batch_size": 8, "train.accumulate": 1, "data.image_size": 32, "log.every_steps": 1}
RESNET = {"model.widths": (2, 4), "model.depths": (1, 1)}
VIT = {"model.width": 12, "model.heads": 2, "model.depth": 1}
SHRUNK = {
    "cifar10_resnet20": RESNET,
    "imagenet_resnet50": RESNET,
    "imagenet_resnet50_bce": RESNET | {"train.image_size": 24},
    "imagenet_vit_s16": VIT,
    "imagenet_vit_b16_sigmoid": VIT,
    "finetune_bit": {},
    "finetune": {},
}


@pytest.mark.parametrize("name", SHRUNK)
def test_a_recipe_takes_a_few_steps(tmp_path, name):
    overrides = SHORT | SHRUNK[name]
    if resolve(name).init:
        case = json.loads(cases.REFERENCES.read_text())["resnet_basic"]
        overrides["init"] = cases.write_checkpoint(tmp_path / "model", case)
    assert imgcls.train(name, tmp_path / "run", arrays(30), overrides)["steps"] == 3
    norms = [norm for step, norm in logged(tmp_path / "run", "step", "gradient_norm") if step]
    assert len(norms) == 3
    assert np.min(norms) > 0


@pytest.mark.parametrize(
    ("examples", "steps", "mixup"), [(19_999, 500, 0), (20_000, 10_000, 0.1), (500_000, 20_000, 0.1)]
)
def test_the_rule_of_big_transfer_follows_the_size_of_the_data(examples, steps, mixup):
    config = draft_of("finetune_bit").completed(examples=examples)
    assert (config.train.steps, config.augment.mixup) == (steps, mixup)
    assert draft_of("finetune_bit", {"train.steps": "7"}).completed(examples=examples).train.steps == 7
