"""Real steps, compiled for GPUs that are absent. They need the extra `cuda13`, and JAX_PLATFORMS=cpu."""

import json
import os
import sys

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

import imgcls
from imgcls.sizing import programs
from imgcls.sizing.absent import absent_target, compiled
from imgcls.sizing.hardware import parse_machines
from tests.processes import finished
from tests.programs import gpu_faults, job_on, retargeted, tpu_faults

pytestmark = [
    pytest.mark.skipif(not os.environ.get("IMGCLS_TEST_CUDA"), reason="needs CUDA's plugin, IMGCLS_TEST_CUDA"),
    pytest.mark.usefixtures("_optimised"),
]

SHALLOW_VIT = {"model.depth": 2, "train.batch_size": 256}
CASES = {
    "resnet": ("imagenet_resnet50_bce", {"model.depths": (1, 1, 1, 1), "train.batch_size": 256}),
    "vit": ("imagenet_vit_b16_sigmoid", SHALLOW_VIT | {"model.stochastic_depth": 0.1, "augment.erase": 0.25}),
    "sharded": ("imagenet_vit_b16_sigmoid", SHALLOW_VIT | {"train.strategy": "sharded", "train.accumulate": 2}),
}
SMALL = {"model.name": "linear", "data.image_size": 32, "train.batch_size": 64}
FAULTY = """
import jax

def augment(key, image):
    return image * jax.random.beta(key, 0.2, 0.2)
"""


@pytest.fixture(scope="module")
def h100s():
    with jax.default_matmul_precision(None):
        yield absent_target(parse_machines("h100:8"))


@pytest.mark.parametrize("case", CASES)
def test_a_step_never_waits_for_the_host_or_moves_images_and_sums_in_float32(h100s, case):
    job = job_on(h100s, *CASES[case])
    program = compiled(job.trace_step())
    assert gpu_faults(job, program) == set()
    assert tpu_faults(retargeted(job, platform="tpu")) == set()
    moved, ring = programs.collectives(programs.instructions(program), 8), 4 * job.parameters * 7 / 8 / 1e6
    if case == "sharded":  # each of the two parts fetches the weights, and sums their gradients
        assert moved["all-gather"]["megabytes"] > ring / 2
        assert ring * 0.9 < moved["reduce-scatter"]["megabytes"] <= 2 * ring
    else:
        assert moved.keys() == {"all-reduce"}
        assert moved["all-reduce"]["megabytes"] == pytest.approx(2 * ring, 0.01)


def test_the_faults_are_seen_where_they_are(h100s, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    job = job_on(h100s, SMALL | {"augment.function": f"{tmp_path}/faulty.py:augment"})
    assert gpu_faults(job, compiled(job.trace_step())) == {"loops of unknown length"}

    rows, whole = (jax.NamedSharding(h100s.mesh, spec) for spec in (jax.P("batch"), jax.P()))
    careless = jax.jit(lambda images: images, out_shardings=whole)
    traced = careless.trace(jax.ShapeDtypeStruct((64, 32, 32, 3), "bfloat16", sharding=rows))
    assert "all-gather of images" in gpu_faults(job, compiled(traced))
    careless = jax.jit(lambda features: features.T @ features, out_shardings=whole)
    traced = careless.trace(jax.ShapeDtypeStruct((4096, 32), "bfloat16", sharding=rows))
    assert gpu_faults(job, compiled(traced)) == {"all-reduce in bfloat16"}


@pytest.mark.parametrize("keys", [{}, {"train.strategy": "pmap"}, {"train.batch_size": 60}])
def test_cudnn_attention_lowers_for_an_odd_number_of_tokens(h100s, monkeypatch, keys):
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 92900)  # which asks the driver
    job = retargeted(job_on(h100s, "imagenet_vit_b16_sigmoid", SHALLOW_VIT | keys), fused_attention=True)
    text = job.trace_step().lower().as_text()
    assert "CustomSPMDPartitioning" in text or "__cudnn$fmha" in text
    assert "x198x12x64xbf16" in text


def test_the_command_says_what_helps_and_that_does_help():
    keys = {"model.depth": 1, "train.batch_size": 2**16, "train.precision": "float32", "augment.randaugment": None}
    command = [sys.executable, "-m", "imgcls", "compile", "imagenet_vit_s16", "--devices=a100-40gb:2x4", "--json"]
    found = json.loads(finished([*command, *(f"--config.{key}={value}" for key, value in keys.items())]).stdout)
    assert (found["fits"], found["classes"], found["hosts"], found["devices"]) == (False, 1000, 2, 8)
    assert found["gigabytes"]["state"] == pytest.approx(12 * found["parameters"] / 1e9, 0.01)  # and Adam's two
    key, value = found["advice"][0].split()[0].split("=")
    assert imgcls.compile("imagenet_vit_s16", "a100-40gb:2x4", overrides=keys | {key: value})["fits"]


def test_classes_come_from_the_source_and_a_mistake_in_own_code_is_its_own(tmp_path, capfd):
    data = np.zeros((21, 4, 4, 3), np.uint8), np.arange(21) % 7
    found = imgcls.compile(SMALL, "h100", data)
    assert imgcls.compile(SMALL, "h100", data) == found
    assert "Warning" not in capfd.readouterr().err  # as a compilation cache would give
    assert (found["classes"], found["batch_size"], found["collectives"], found["fits"]) == (7, 21, {}, True)
    (tmp_path / "own.py").write_text("def model(images, train):\n    return images.missing\n")
    with pytest.raises(imgcls.UserError, match=r"own\.py, line 2"):
        imgcls.compile(SMALL | {"model.name": f"{tmp_path}/own.py:model"}, "h100:8", classes=3)
