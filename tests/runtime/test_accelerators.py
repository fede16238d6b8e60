import importlib.util
import os
import sys

import pytest

from tests.processes import finished, stand_ins, training

IMGCLS = [sys.executable, "-m", "imgcls"]


@pytest.mark.skipif(any(importlib.util.find_spec(f"jax_cuda{n}_plugin") for n in (12, 13)), reason="has the plugin")
@pytest.mark.parametrize(("answer", "extra"), [("580.65.06, 9.0", "cuda13"), ("580.65.06, 7.0", "cuda")])
def test_a_gpu_without_its_plugin_is_pointed_out_and_training_goes_on(tmp_path, answer, extra):
    environment = stand_ins(tmp_path / "bin", **{"nvidia-smi": f"print({answer!r})"}) | {"JAX_PLATFORMS": ""}
    done = finished([*IMGCLS, *training({"train.steps": 1}, tmp_path / "run")], env=environment)
    assert f"pip install '.[{extra}]'" in done.stderr


def test_a_job_that_asked_for_a_tpu_stops_before_it_reads_its_data(tmp_path):
    environment = os.environ | {"IMGCLS_ACCELERATOR": "tpu", "JAX_PLATFORMS": "cpu"}
    done = finished([*IMGCLS, *training({}, tmp_path / "run", "--data=absent")], 2, env=environment)
    assert "finds only a CPU" in done.stderr
    assert not (tmp_path / "run").exists()
