import json
import os
import pty
import subprocess
import sys
import time

import pytest

from imgcls.cli import main
from imgcls.cli.options import app
from tests.helpers import class_folders, logged, write_images

SMALL = ["digits_linear", "--config.train.steps", "20", "--config.optim.learning_rate=0.1"]


def command(*arguments, python=()):
    return [sys.executable, *python, "-m", "imgcls", *map(str, arguments)]


@pytest.fixture
def run(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return call


def test_every_verb_prints_text_and_json(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "photos")
    train = "train", *SMALL, "--data", "photos", "--workdir", "runs/a"
    summary = json.loads(run(*train, "--json").out)
    assert summary["steps"] == 20
    assert "test (3 images): top1 " in run(*train).out
    assert json.loads(run("eval", "runs/a", "--json").out) == summary["test"]
    assert "trained on 27 of these" in run("eval", "runs/a", "--data", "photos").out
    lines = list(
        map(json.loads, run("predict", "runs/a", "photos/a", "photos/b/0.png", "--top", 2, "--json").out.splitlines())
    )
    assert (len(lines), lines[-1]["path"], len(lines[0]["labels"])) == (11, "photos/b/0.png", 2)
    assert json.loads(run("inspect", "photos", "--json").out)["splits"]["train"]["count"] == 30
    assert "Unreadable: 0" in run("inspect", "photos").out
    assert "digits_cnn" in run("configs").out
    assert "seed = 3" in run("configs", "digits_cnn", "--config.seed=3").out
    assert json.loads(run("configs", "digits_cnn", "--json").out)["train"]["batch_size"] == 64

    write_images(tmp_path, "odd/\x1b[2Jtwo\nlines.png")
    assert run("predict", "runs/a", "odd").out.startswith(r"odd/\x1b[2Jtwo\nlines.png: ")
    (tmp_path / "odd/\x1b]0;title\x07.png").touch()
    for status, options in [(2, []), (0, ["--config.data.skip_unreadable=true"])]:
        assert r"odd/\x1b]0;title\x07.png is empty" in run("predict", "runs/a", "odd", *options, status=status).err


def test_no_description_is_cut_off(run):
    listed = " ".join(run("--help").out.split())
    assert all(command.callback.__doc__ in listed for command in app.registered_commands)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "digit_cnn", "--workdir", "run"], "Did you mean 'digits_cnn'"),
        (["train", "digits_cnn", "--workdir", "run", "--data", "nowhere"], "nowhere does not exist"),
        (["train", "photos_resnet18", "--workdir", "run"], "Give --data"),
        (["train", "digits_cnn", "--workdir", "s3://bucket/run"], "is a URL"),
        (["train", "digits_cnn", "--config.seed", "--workdir", "run"], "needs a value"),
        (["eval", "."], "not a run folder"),
    ],
)
def test_a_mistake_gets_exit_2_and_one_line(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    output = run(*arguments, status=2)
    assert message in output.err
    assert (output.out, output.err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


@pytest.mark.parametrize(
    ("arguments", "status", "absent"),
    [
        (["--help"], 0, "jax"),
        (["train", "digits_cnn", "--config.model.name=resnet"], 2, "jax"),
        (["train", *SMALL], 0, "tensorflow"),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(tmp_path, arguments, status, absent):
    arguments += ["--workdir", tmp_path] if arguments[0] == "train" else []
    result = subprocess.run(command(*arguments, python=["-X", "importtime"]), capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status
    assert "typer" in imported
    assert absent not in imported
    assert "\x1b" not in result.stderr


def test_a_killed_run_resumes_behind_a_progress_bar(tmp_path):
    train = command("train", "digits_linear", "--workdir", tmp_path, "--config.checkpoint.every_steps=50")
    with subprocess.Popen(train, stderr=subprocess.DEVNULL) as process:
        while not any(tmp_path.glob("checkpoints/*0")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "summary.json").exists()

    screen, terminal = pty.openpty()
    with subprocess.Popen(
        train, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b"".join(iter(lambda: _read(screen), b"")).decode()
        assert b"top1 0.9667" in process.stdout.read()
    os.close(screen)
    assert "Resuming from step" in shown
    assert "━" in shown
    assert logged(tmp_path, "step") == [(step,) for step in range(50, 501, 50)]


def _read(screen):
    try:
        return os.read(screen, 4096)
    except OSError:  # how Linux says that the other end has closed
        return b""
