import copy
import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

import imgcls
from imgcls import UserError
from imgcls.data.preprocessing import prepare
from tests.helpers import write_images
from tests.pretrained import cases

REFERENCES = json.loads(cases.REFERENCES.read_text())
SMALL = [name for name in REFERENCES if name not in cases.ON_THE_HUB]


def outputs(classifier, images):
    ((scores, features),) = classifier.outputs(images)
    return (scores if classifier.class_names else features)[0, : cases.KEPT]


def assert_agrees(classifier, case):
    options = classifier.spec.preprocessing
    on_tensor, on_photo = (
        outputs(classifier, cases.pixels(options.image_size)),
        outputs(classifier, [prepare(cases.photo(), options)]),
    )
    assert abs(on_tensor - case["tensor"]).max() < 1e-4 * np.ptp(case["tensor"])
    assert abs(on_photo - case["photo"]).max() < 2e-3 * np.ptp(case["photo"])
    assert abs(softmax(on_photo) - softmax(case["photo"])).max() < 0.01


def checkpoint(folder, name, file="config.json", **changes):
    case = copy.deepcopy(REFERENCES[name])
    case["files"][file] |= changes
    return cases.write_checkpoint(folder, case)


def from_the_hub(name):
    try:
        return imgcls.load(f"hf:{name}")
    except UserError as error:
        if "cannot be downloaded" in str(error) and not os.environ.get("IMGCLS_TEST_HUB"):
            pytest.skip("the Hub is out of reach")
        raise


@pytest.mark.parametrize("name", SMALL)
def test_a_small_checkpoint_agrees_with_its_library(tmp_path, name):
    assert_agrees(imgcls.load(checkpoint(tmp_path, name)), REFERENCES[name])


@pytest.mark.parametrize("name", cases.ON_THE_HUB)
def test_a_published_checkpoint_agrees_with_timm(name):
    classifier = from_the_hub(name)
    assert_agrees(classifier, REFERENCES[name])
    assert classifier.spec.classes[207] == ("n02099601", "golden retriever")
    assert len(set(classifier.class_names)) == 1000


def test_offline_a_cached_model_works_and_records_its_revision(tmp_path):
    commit, repository = "5" * 40, tmp_path / "hub/models--some--vit"
    checkpoint(repository / "snapshots" / commit, "vit")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    script = """
import imgcls, sys
print(imgcls.train("probe", sys.argv[1], "digits", {"init": "hf:some/vit"})["started_from"]["revision"])
assert "torch" not in sys.modules
imgcls.load("hf:some/other")
"""
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "run"], env=environment, capture_output=True, text=True
    )
    assert (
        done.stdout.strip()
        == commit
        == json.loads((tmp_path / "run/config.json").read_text())["started_from"]["revision"]
    )
    assert "UserError: hf:some/other is not in this machine's cache" in done.stderr


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("timm_resnet18", {"architecture": "resnet18d"}, "'resnet18d' is not supported"),
        ("timm_resnet18", {"architecture": "vit_base_patch16_clip_224"}, "'vit_base_patch16_clip_224' is not"),
        ("timm_resnet18", {"model_args": {"act_layer": "silu"}}, "'act_layer' are not supported"),
        ("timm_resnet18", {"model_args": {}}, "lacks the tensor 'layer1.1"),
        ("timm_vit_small_patch8_224", {"global_pool": "avg"}, "global_pool 'avg'"),
        ("vit", {"architectures": ["SwinForImageClassification"]}, "'SwinForImageClassification' is not supported"),
        ("vit", {"hidden_act": "mish"}, "hidden_act 'mish'"),
        ("vit", {"qkv_bias": False}, "no place for: 'vit.encoder.layer.0.attention.attention.key.bias'"),
        ("vit", {"intermediate_size": 25}, r"mlp_in/bias is float32 of shape \(24,\)"),
        ("vit", {"file": "preprocessor_config.json", "resample": 1}, "bilinear or bicubic"),
        ("resnet_basic", {"downsample_in_first_stage": True}, "downsample_in_first_stage True"),
    ],
)
def test_what_would_load_wrongly_is_refused_by_name(tmp_path, name, changes, message):
    with pytest.raises(UserError, match=message):
        imgcls.load(checkpoint(tmp_path, name, **changes))


def test_weights_may_be_sharded_and_short_but_not_damaged_or_pickled(tmp_path):
    whole = checkpoint(tmp_path, "vit") / "model.safetensors"
    tensors = {name: value.astype(ml_dtypes.bfloat16) for name, value in load_file(whole).items()}
    whole.write_bytes(whole.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        imgcls.load(tmp_path)
    whole.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="never loaded"):
        imgcls.load(tmp_path)
    shards = {name: f"part{number % 2}.safetensors" for number, name in enumerate(tensors)}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for shard in set(shards.values()):
        save_file({name: value for name, value in tensors.items() if shards[name] == shard}, tmp_path / shard)
    assert outputs(imgcls.load(tmp_path), cases.pixels((32, 32))) == pytest.approx(
        REFERENCES["vit"]["tensor"], abs=0.05
    )


def test_a_model_without_classes_says_what_to_do(tmp_path):
    folder = checkpoint(tmp_path, "dinov2_features")
    for verb in (lambda: imgcls.predict(folder, cases.photo()), lambda: imgcls.eval(folder, "digits")):
        with pytest.raises(UserError, match="train probe"):
            verb()


@pytest.fixture
def imagenet_model(tmp_path):
    case = copy.deepcopy(REFERENCES["timm_vit_small_patch8_224"])
    case["files"]["config.json"]["num_classes"] = 1000
    case["shapes"] |= {"head.weight": [1000, 16], "head.bias": [1000]}
    return cases.write_checkpoint(tmp_path / "model", case)


def test_folders_match_imagenet_by_id_or_by_word(tmp_path, imagenet_model):
    folders = {"n01440764": 0, "Goldfish": 1, "white_shark": 2, "n02099601-golden_retriever": 207, "Cardigan": 264}
    folders |= {"cardigan": 474, "n02012849": 134, "maillot, tank suit": 639}
    metrics = imgcls.eval(imagenet_model, write_images(tmp_path / "data", *(f"{name}/0.png" for name in folders)))
    assert np.flatnonzero(metrics["per_class"]["count"]).tolist() == sorted(folders.values())
    assert metrics["trained_on"] is None


@pytest.mark.parametrize(("folder", "message"), [("crane", "n02012849.*n03126707"), ("unicorn", "no class 'unicorn'")])
def test_a_word_that_fits_two_classes_or_none_is_refused(tmp_path, imagenet_model, folder, message):
    with pytest.raises(UserError, match=message):
        imgcls.eval(imagenet_model, write_images(tmp_path / "data", f"{folder}/0.png", "tench/0.png"))
