"""Rows 46 and 48: no verb loses a user's file, and a cache that is damaged or unusable changes no result."""

import errno
import json
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import imgcls
from imgcls import UserError
from imgcls.cli import main
from imgcls.runtime import files
from tests.helpers import TINY, arrays, class_folders


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    imgcls.train(TINY | {"log.every_steps": 1}, folder / "run", class_folders(folder / "data"))
    return folder


WRITERS = {
    "a.npz": lambda root, out, **keys: imgcls.embed(root / "run", root / "data", out, **keys),
    "b.png": lambda root, out, **keys: imgcls.neighbors(root / "run", root / "data/a/0.png", top=1, out=out, **keys),
    "c.svg": lambda root, out, **keys: imgcls.compare(root / "run", scores=out, **keys),
    "d.csv": lambda root, out, **keys: imgcls.report(root / "run", csv=out, samples=1, **keys),
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_its_own_unedited_output_is_replaced_unasked(root, tmp_path, name):
    write, out = WRITERS[name], tmp_path / name
    out.write_text("mine")
    with pytest.raises(UserError, match=r"no record of writing it.*--overwrite"):
        write(root, out)
    assert out.read_text() == "mine"
    write(root, out, overwrite=True)
    write(root, out)
    out.write_bytes(edited := out.read_bytes() + b"a note")
    with pytest.raises(UserError, match="has been changed since"):
        write(root, out)
    assert (out.read_bytes(), list(tmp_path.iterdir())) == (edited, [out])


def test_an_input_is_never_replaced_under_any_name(root, tmp_path):
    data, run = class_folders(tmp_path / "data", count=2), root / "run"
    np.savez(source := tmp_path / "source.npz", images=arrays()[0], labels=arrays()[1])
    (link := tmp_path / "link.npz").symlink_to(source)
    (data / "a/0.png").rename(outside := tmp_path / "outside.png")
    (data / "a/0.png").symlink_to(outside)
    (tmp_path / "alias").symlink_to(data)
    (tmp_path / "linking").mkdir()
    (tmp_path / "linking/c").symlink_to(data / "c")
    (table := tmp_path / "list.csv").write_text("file,label\ndata/b/0.png,b\ndata/c/0.png,c\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for verb in (
        lambda: imgcls.embed(run, link, source, overwrite=True),
        lambda: imgcls.embed(run, source, link, overwrite=True),
        lambda: imgcls.inspect(data, tmp_path / "alias/b/0.png", overwrite=True),
        lambda: imgcls.inspect(data, outside, overwrite=True),
        lambda: imgcls.inspect(data, data / "b/new.png"),
        lambda: imgcls.inspect(table, copies=data / "b/0.png", overwrite=True),
        lambda: imgcls.neighbors(run, [outside], out=outside, overwrite=True),
        lambda: imgcls.report(run, table, csv=table, overwrite=True),
        lambda: imgcls.report(run, data, csv=data / "suspects.csv"),
        lambda: imgcls.locate(run, data / "b", data, overwrite=True),
        lambda: imgcls.locate(run, outside, root / "data/a", overwrite=True),
        lambda: imgcls.inspect(tmp_path / "linking", data / "c/new.png"),
        lambda: imgcls.export(run, run / "checkpoints", overwrite=True),
        lambda: imgcls.export(run, run, overwrite=True),
    ):
        with pytest.raises(UserError, match="the input"):
            verb()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_an_export_is_replaced_only_on_request_and_other_files_stay(root, tmp_path):
    imgcls.export(root / "run", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        imgcls.export(root / "run", tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(root / "run"), f"--out={tmp_path}", "--overwrite"])
    assert imgcls.predict(tmp_path, root / "data/a") == imgcls.predict(root / "run", root / "data/a")
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("names", [["trials/notes.txt"], ["trials/1/data.txt", "sweep.json"]])
def test_a_sweep_takes_no_folder_of_a_users(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"mine": 1}))
    with pytest.raises(UserError, match="holds other files"):
        imgcls.sweep("knn", tmp_path, arrays())
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(tmp_path / name for name in names)


def test_what_a_killed_writer_left_is_removed_and_a_live_one_is_spared(tmp_path):
    program = (
        "import sys, pathlib; from imgcls.runtime import files\n"
        "with files.replacing(pathlib.Path(sys.argv[1])) as partial:\n"
        "    partial.write_text('half'); print(flush=True); input()"
    )
    command = [sys.executable, "-c", program, tmp_path / "out.csv"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as killed,
    ):
        assert live.stdout.readline() == killed.stdout.readline() == b"\n"
        killed.kill()
        killed.wait()
        files.write_bytes(tmp_path / "other.csv", b"whole")
        assert len(list(tmp_path.glob(".*"))) == 1
        live.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other.csv", "out.csv"]


@pytest.fixture
def archive(root, tmp_path):
    with tarfile.open(path := tmp_path / "data.tgz", "w:gz") as file:
        file.add(root / "data", "data")
    return path


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:200] + bytes(64) + data[264:]]
)
def test_a_damaged_cache_is_computed_again(root, archive, tmp_path, monkeypatch, damage):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "cache"))

    def results(number):
        summary = imgcls.train("knn", tmp_path / str(number), archive, {"init": root / "run"})
        return summary["test"], imgcls.inspect("digits")

    expected = results(0)
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(entries) >= 5
    for path in entries:
        path.write_bytes(damage(path.read_bytes()))
    assert results(1) == expected


def test_without_a_cache_it_goes_on_or_names_the_folder(root, archive, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "file/cache"))
    assert imgcls.train("knn", tmp_path / "run", root / "data", {"init": root / "run"})["test"]["top1"] == 1
    assert capsys.readouterr().err.count(f"Going on without the cache, {tmp_path}/file/cache") == 1
    with pytest.raises(UserError, match=r"needs room in the cache, .*file/cache.*IMGCLS_CACHE"):
        imgcls.inspect(archive)


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space left.*out\.csv"):
        files.write_bytes(tmp_path / "out.csv", b"text")
    assert not list(tmp_path.iterdir())
