"""What can be shown of other devices without their compilers."""

import importlib.util
import re

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

import imgcls
from imgcls import UserError
from imgcls.api.compile import outline
from imgcls.config import draft_of
from imgcls.runtime import devices
from imgcls.sizing import programs
from imgcls.sizing.hardware import parse_machines
from imgcls.sizing.needs import trace_evaluation
from tests.programs import job_on, primitives, retargeted, tpu_faults

AUGMENTED = {"pad": 2, "flip": True, "warp": 0.1, "color_jitter": 0.2, "randaugment": (2, 10), "erase": 0.2}
SMALL = {"data.image_size": 32, "train.batch_size": 32, "train.precision": "bfloat16"}
VIT = SMALL | {"model.name": "vit_tiny_patch16", "model.depth": 1}
RESNET = SMALL | {"model.name": "resnet20", "model.depths": (1, 1, 1), "optim.name": "muon"}
TALKATIVE = """
import jax

def calling(key, image):
    return jax.pure_callback(abs, image, image, vmap_method="expand_dims")

def sampling(key, image):
    return image * jax.random.beta(key, 0.2, 0.2)
"""


def target(platform):
    return devices.Target(jax.sharding.Mesh(np.array(jax.devices()), (devices.BATCH_AXIS,)), platform)


@pytest.mark.parametrize("model", [VIT | {"augment": AUGMENTED | {"mixup": 0.2, "cutmix": 1.0}}, RESNET])
def test_a_step_for_a_tpu_moves_no_single_pixels_and_has_no_loop_of_unknown_length(model):
    assert tpu_faults(job_on(target("tpu"), model)) == set()


def test_those_faults_are_seen_where_they_are(tmp_path):
    (tmp_path / "own.py").write_text(TALKATIVE)
    for augment, expected in [
        ({"randaugment": (1, 9)}, {"gather of pixels", "scatter of pixels"}),
        ({"function": f"{tmp_path}/own.py:calling"}, {"transfers to the host"}),
        ({"function": f"{tmp_path}/own.py:sampling"}, {"loops of unknown length"}),
    ]:
        assert tpu_faults(job_on(target("gpu"), SMALL | {"model.name": "linear", "augment": augment})) == expected


def test_a_step_for_a_gpu_has_no_branch():
    job = job_on(target("gpu"), VIT | {"augment": AUGMENTED | {"mixup": 0.2}, "train.accumulate": 2})
    names = [
        {each.primitive.name for each in primitives(own.trace_step().jaxpr.jaxpr)}
        for own in (job, retargeted(job, platform="cpu"))
    ]
    assert not names[0] & {"cond", "while"}
    assert "cond" in names[1]


@pytest.mark.parametrize("keys", [{}, {"model.pool": "mean"}, {"train.batch_size": 30}, {"train.strategy": "pmap"}])
def test_cudnn_attention_traces_for_any_number_of_tokens_and_examples(monkeypatch, keys):
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 92900)  # which asks the driver
    job = retargeted(job_on(target("gpu"), VIT | keys), fused_attention=True)
    names = {each.primitive.name for each in primitives(job.trace_step().jaxpr.jaxpr)}
    assert {"dot_product_attention_fwd_wrapper", "dot_product_attention_bwd_wrapper"} <= names


@pytest.mark.parametrize("model", [VIT, RESNET])
def test_float32_evaluation_asks_for_full_precision_and_grows_with_the_devices(model):
    with jax.default_matmul_precision(None):
        traced = trace_evaluation(job_on(target("tpu"), model | {"eval.batch_size": 50}))
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", traced.lower().as_text())
    assert products
    assert all("HIGHEST" in line for line in products)
    assert traced.out_info[0].shape == (50 * jax.device_count(), 1000)


def test_labels_travel_as_numbers():
    job = job_on(target("gpu"), VIT, classes=21_000)
    _, batch, _ = job.argument_shapes((32, 32))
    assert [(each.shape, each.dtype) for each in jax.tree.leaves(batch.targets)] == [((32, 1), np.int32)]


def test_traffic_counts_each_turn_of_a_loop():
    over = target("cpu").mesh

    def summed(rows):
        return jax.lax.scan(lambda total, row: (total + jax.lax.psum(row * total, "batch"), None), rows[0], rows)[0]

    mapped = jax.shard_map(summed, mesh=over, in_specs=jax.P(None, "batch"), out_specs=jax.P(), check_vma=False)
    compiled = jax.jit(mapped).lower(np.ones((5, 1000), "f")).compile()
    assert programs.collectives(programs.instructions(compiled), 4) == {
        "all-reduce": {"count": 5, "types": ["float32"], "megabytes": pytest.approx(5 * 1000 * 2 * 3 / 4 / 1e6)}
    }


def test_devices_are_divided_among_hosts():
    found = {text: parse_machines(text) for text in ("h100", "H100:8", "a100:64", "h100:3x4")}
    assert [(each.hosts, each.gpus_a_host) for each in found.values()] == [(1, 1), (1, 8), (8, 8), (3, 4)]


@pytest.mark.parametrize(
    ("config", "devices", "classes", "message"),
    [
        ("digits_cnn", "h10:8", None, "Did you mean 'h100'"),
        ("digits_cnn", "h100:0", None, "KIND:COUNT"),
        ("digits_cnn", "h100:12", None, "do not fill hosts"),
        ("digits_cnn", "h100:80000", None, "the limit"),
        ("digits_cnn", "h100:8", 1, "cannot have 1 classes"),
        ("knn", "h100:8", 5, "nothing to compile"),
        ("photos_resnet18", "h100:8", None, "--classes N"),
        ({"data.source": "absent"}, "h100:8", None, "does not exist.*--classes N"),
    ],
)
def test_mistakes_are_named(config, devices, classes, message):
    with pytest.raises(UserError, match=message):
        imgcls.compile(config, devices, classes=classes)


def test_the_classes_of_tfds_are_known_without_its_data():
    assert len(outline(draft_of("places365_resnet50").config, None, None).classes) == 365


@pytest.mark.skipif(any(importlib.util.find_spec(f"jax_cuda{n}_plugin") for n in (12, 13)), reason="has the plugin")
def test_without_the_plugin_it_names_the_extra():
    with pytest.raises(UserError, match=r"pip install '\.\[cuda13\]'"):
        imgcls.compile("digits_cnn", "h100:8")
