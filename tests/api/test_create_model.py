import jax
import numpy as np
import pytest
from scipy.special import softmax

import imgcls
from imgcls import UserError
from tests.helpers import TINY, arrays, assert_trees_close, noise
from tests.pretrained.test_published import checkpoint

SMALL_VIT = {"width": 8, "depth": 2, "heads": 2}
PARTS = """
import flax.linen as nn


def usual(x, parts, train):
    x = x + parts.attention(x, train)
    return x + parts.mlp(x, train)


class Adapted(nn.Module):
    rank: int

    @nn.compact
    def __call__(self, x, parts, train):
        x = usual(x, parts, train)
        narrow = nn.Dense(self.rank, name="down")(x)
        return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="up")(narrow)


def without_mlp(x, parts, train):
    return x + parts.attention(x, train)
"""


def floats(*shape):
    return noise(*shape).astype(np.float32) / 128 - 1


def test_a_run_gives_the_variables_and_the_answers_of_its_classifier(tmp_path):
    imgcls.train("digits_cnn", tmp_path, overrides={"train.steps": 3, "eval.calibrate": False})
    classifier, (module, variables) = imgcls.load(tmp_path), imgcls.create_model(tmp_path)
    assert_trees_close(variables["params"], classifier.variables["params"])
    pixels = classifier.spec.preprocessing
    images = noise(4, *pixels.shape)
    logits = module.apply(variables, (images / 255 - pixels.mean) / pixels.deviation).logits
    np.testing.assert_allclose(logits, classifier.scores(images), atol=1e-4)


def test_a_new_head_leaves_the_body_as_it_was(tmp_path):
    model, images = checkpoint(tmp_path, "timm_vit_small_patch14_dinov2"), floats(2, 56, 56, 3)
    own, new, none = (
        module.apply(variables, images)
        for module, variables in (imgcls.create_model(model, classes) for classes in (None, 7, 0))
    )
    assert [each.logits.shape for each in (own, new, none)] == [(2, 5), (2, 7), (2, 0)]
    np.testing.assert_array_equal(own.features, new.features)


def test_attention_maps_are_the_softmax_of_queries_and_keys_and_come_only_on_request():
    module, variables = imgcls.create_model("vit_tiny_patch4", 3, 8, **SMALL_VIT)
    images = floats(2, 8, 8, 3)
    plain, mapped = module.apply(variables, images), module.apply(variables, images, attention_maps=True)
    assert mapped.intermediates.keys() - plain.intermediates.keys() == {"attention0", "attention1"}
    np.testing.assert_allclose(plain.logits, mapped.logits, atol=1e-6)

    x, layer = np.asarray(plain.intermediates["block0"]), variables["params"]["block1"]["query_key_value"]
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    query, key, _ = np.moveaxis((x @ layer["kernel"] + layer["bias"]).reshape(2, 5, 3, 2, 4), 2, 0)
    expected = softmax(np.einsum("bqhd,bkhd->bhqk", query, key) / 2, axis=-1)
    np.testing.assert_allclose(mapped.intermediates["attention1"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "drawn", "unused"),
    [
        ({"block": "parts.py:usual"}, None, None),
        ({"block": "parts.py:Adapted", "arguments": {"rank": 2}}, "block*/own/down, block*/own/up", "nothing"),
        ({"block": "parts.py:without_mlp"}, "nothing", "block*/mlp_in, block*/mlp_norm, block*/mlp_out"),
    ],
)
def test_an_own_block_takes_the_weights_that_match_and_lists_the_others(
    tmp_path, monkeypatch, capsys, keys, drawn, unused
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text(PARTS)
    model, images = checkpoint(tmp_path / "vit", "timm_vit_small_patch8_224"), floats(2, 56, 56, 3)
    before, after = (
        module.apply(variables, images).logits
        for module, variables in (imgcls.create_model(model), imgcls.create_model(model, **keys))
    )
    said = capsys.readouterr().err
    assert np.allclose(before, after, atol=1e-5) == (unused in (None, "nothing"))
    assert f"Drawn anew: {drawn}.\nUnused: {unused}." in said if drawn else "Drawn anew" not in said


def test_a_mixer_has_the_published_number_of_parameters():
    _, variables = imgcls.create_model("mixer_small_patch16")
    assert sum(each.size for each in jax.tree.leaves(variables)) == 18_528_264  # timm's mixer_s16_224


def test_a_mixer_trains_and_its_weights_fit_one_image_size(tmp_path):
    keys = TINY | {"model.name": "mixer_small_patch4", "model.width": 8, "model.depth": 1, "model.dropout": 0.1}
    imgcls.train({}, tmp_path, data=arrays(), overrides=keys | {"train.rematerialise": True})
    with pytest.raises(UserError, match=r"token_.* made for data\.image_size \(8, 8\)"):
        imgcls.create_model(tmp_path, image_size=16)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("resnet81", {}, "resnet18"),
        ("knn", {}, "is a baseline"),
        ("resnet18", {"heads": 2}, "model.heads"),
        ("resnet18", {"classes": -1}, "-1 classes"),
    ],
)
def test_mistakes_are_named(name, keys, message):
    with pytest.raises(UserError, match=message):
        imgcls.create_model(name, **keys)
