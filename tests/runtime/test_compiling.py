"""Each command is a process, since JAX sets its cache and its devices up once."""

import os
import sys

import pytest

from imgcls import UserError
from imgcls.runtime import cache
from tests.helpers import assert_same_run
from tests.processes import finished, training

CNN = {"model.name": "cnn", "model.depth": 3}


def train(tmp_path, name, config, **variables):
    environment = os.environ | {"IMGCLS_CACHE": str(tmp_path / "cache")} | variables
    command = [sys.executable, "-m", "imgcls", *training({"train.steps": 2} | config, tmp_path / name)]
    return finished(command, env=environment).stderr


def test_a_second_command_reuses_programs_and_mends_what_a_kill_left(tmp_path):
    train(tmp_path, "first", CNN)
    (folder,) = (tmp_path / "cache").glob("compiled-*")
    assert folder.stat().st_mode & 0o777 == 0o700
    (step,), (start,) = folder.glob("jit_step-*-cache"), folder.glob("jit_initial_state-*-cache")
    written = start.stat().st_mtime_ns
    step.write_bytes(step.read_bytes()[:100])
    step.with_name(step.name.replace("-cache", "-atime")).unlink()

    assert "Warning" not in train(tmp_path, "second", CNN)
    assert (start.stat().st_mtime_ns, list(folder.glob("jit_initial_state-*-cache"))) == (written, [start])
    assert step.stat().st_size > 100
    assert_same_run(tmp_path / "first", tmp_path / "second")


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_cores_act_as_devices_on_request_and_the_cache_can_be_turned_off(tmp_path):
    assert "on 2 × cpu" in train(tmp_path, "run", {"train.cpu_devices": 2}, JAX_ENABLE_COMPILATION_CACHE="false")
    assert not list(tmp_path.glob("cache/compiled-*"))


@pytest.mark.parametrize(
    ("outer", "inner", "safe"), [(0o1777, 0o700, True), (0o777, 0o700, False), (0o700, 0o770, False)]
)
def test_machine_code_is_kept_only_where_no_one_else_can_change_it(tmp_path, monkeypatch, outer, inner, safe):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path))
    cache.private_folder("compiled").chmod(inner)
    tmp_path.chmod(outer)
    if safe:
        assert cache.private_folder("compiled").parent == tmp_path
    else:
        with pytest.raises(UserError, match="Other users could"):
            cache.private_folder("compiled")
