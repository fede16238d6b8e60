import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcls
from tests.helpers import class_folders, logged
from tests.pretrained.test_published import checkpoint

pytestmark = pytest.mark.usefixtures("_optimised")

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_an_own_loop_learns_the_digits():
    assert runpy.run_path(EXAMPLES / "own_loop.py")["main"]() > 0.95


def test_an_auxiliary_head_learns_beside_the_models_own(tmp_path):
    assert imgcls.train(EXAMPLES / "auxiliary_loss.py", tmp_path)["test"]["top1"] > 0.95
    loss, main, early = np.transpose(logged(tmp_path, "loss", "main_loss", "early_loss"))
    np.testing.assert_allclose(loss, main + 0.3 * early, rtol=1e-4)
    assert early[-1] < 0.9 * early[0]


def test_attention_dims_the_parts_of_a_photo_unevenly(tmp_path):
    Image.new("RGB", (30, 20), "white").save(tmp_path / "photo.png")
    model = checkpoint(tmp_path / "vit", "timm_vit_small_patch14_dinov2")
    runpy.run_path(EXAMPLES / "attention_maps.py")["main"](tmp_path / "photo.png", tmp_path / "out.png", model)
    photo, dimmed = np.hsplit(np.asarray(Image.open(tmp_path / "out.png")), 2)
    assert photo.min() == dimmed.max() == 255 > dimmed.min()


def test_qk_norm_joins_a_pretrained_vit_and_is_trained(tmp_path, capsys):
    keys = {"init": str(checkpoint(tmp_path / "vit", "timm_vit_small_patch14_dinov2")), "data.image_size": 28}
    keys |= {"train.steps": 4, "train.batch_size": 8}
    imgcls.train(EXAMPLES / "qk_norm.py", tmp_path / "run", data=class_folders(tmp_path / "data"), overrides=keys)
    assert "Drawn anew: block*/key_norm, block*/query_norm." in capsys.readouterr().err
    block = imgcls.load(tmp_path / "run", trust_code=True).variables["params"]["block0"]
    assert (block["query_norm"]["scale"] != 1).any()
