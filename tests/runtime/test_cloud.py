"""`gs://`, against an emulator on loopback."""

import json
import shutil

import numpy as np
import pytest

import imgcls
from tests.buckets import IMGCLS, emulated_bucket
from tests.helpers import assert_same_run, checkpoint_steps, class_folders, logged, write_images
from tests.processes import finished, launcher, started, training, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")]

CONFIG = {"train.steps": 6, "train.batch_size": 8, "log.every_steps": 1, "checkpoint.every_steps": 2}
CONFIG |= {"optim.name": "sgd", "optim.learning_rate": 0.1, "data.channels": 3}


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with emulated_bucket(tmp_path_factory.mktemp("emulator")) as emulated:
        yield emulated


def assert_same_losses(first, second):
    np.testing.assert_allclose(logged(first, "step", "loss"), logged(second, "step", "loss"), rtol=1e-5)


def test_two_processes_train_from_a_bucket_into_it_and_fall_back_from_damage(bucket, tmp_path):
    photos = class_folders(tmp_path / "photos")
    bucket.upload(photos, "my photos")
    expected = imgcls.train("digits_linear", tmp_path / "local", photos, CONFIG)
    arguments = training(CONFIG, "gs://bucket/runs/a", "--data=gs://bucket/my photos")
    finished(launcher("local", "--", *arguments), env=bucket.environment)
    assert {name.split("/")[3] for name in bucket.names("runs/a/checkpoints/")} == {"4", "6"}
    assert bucket.names("runs/a/tensorboard/")
    assert not bucket.names("runs/a/.lock")

    bucket.request("/storage/v1/b/bucket/o/runs%2Fa%2Fcheckpoints%2F6%2Fstate%2Fmanifest.ocdbt", method="DELETE")
    assert "Falling back to step 4" in bucket.run(*arguments).stderr
    scored = json.loads(bucket.run("eval", "gs://bucket/runs/a", "--json").stdout)
    assert scored["loss"] == pytest.approx(expected["test"]["loss"], 1e-5)
    copy = bucket.download("runs/a", tmp_path / "copy")
    assert_same_losses(copy, tmp_path / "local")
    assert imgcls.load(copy).class_names == ["a", "b", "c"]


def test_a_live_trainer_holds_its_workdir_and_a_killed_one_does_not(bucket):
    arguments = training(CONFIG | {"train.steps": 10**7, "checkpoint.every_steps": 500}, "gs://bucket/runs/b")

    def has_saved():
        return any(name.count("/") == 4 and "commit" in name for name in bucket.names("runs/b/checkpoints/"))

    with started([*IMGCLS, *arguments], env=bucket.environment) as first:
        wait_for(has_saved, first)
        assert "Another process is training" in bucket.run(*arguments, status=2).stderr
    with started([*IMGCLS, *arguments], env=bucket.environment) as second:
        assert any(line.startswith("Resuming from step") for line in second.stderr)


def test_lists_among_many_texts_and_archives_are_read_from_a_bucket(bucket, tmp_path):
    root = class_folders(tmp_path / "split", "ab", 3)
    for name, text in {"train": "a/0.png\na/1.png\nb/0.png", "test": "a/2.png\nb/1.png"}.items():
        (root / f"{name}.txt").write_text(text)
    for number in range(100):
        (root / f"note{number}.txt").write_text("A note.")
    shutil.make_archive(tmp_path / "zipped/photos", "zip", root)
    for name, source in {"split": "split", "zipped": "zipped/photos.zip"}.items():
        bucket.upload(tmp_path / name, name)
        found = json.loads(bucket.run("inspect", f"gs://bucket/{source}", "--json").stdout)
        assert {name: split["count"] for name, split in found["splits"].items()} == {"train": 3, "test": 2}


def test_manifests_and_tfds_records_are_read_from_a_bucket(bucket, tmp_path):
    from tests.tinted import prepared_builder

    class_folders(tmp_path / "listed/images", "ab", 2)
    (tmp_path / "listed/list.csv").write_text("path,label\na/0,x\na/1,x\nb/0,y\nimages/b/9.png,y\n")
    bucket.upload(tmp_path / "listed", "listed")
    found = json.loads(bucket.run("inspect", "gs://bucket/listed/list.csv", "--json").stdout)
    assert found["splits"]["train"]["class_counts"] == {"x": 2, "y": 1}
    assert found["unreadable"][0].startswith("gs://bucket/listed/images/b/9.png")

    prepared_builder(data_dir=tmp_path / "tfds")
    bucket.upload(tmp_path / "tfds", "tfds")
    found = json.loads(bucket.run("inspect", "tfds:tinted", "--json", TFDS_DATA_DIR="gs://bucket/tfds").stdout)
    assert found["splits"]["train"]["class_counts"] == {"a": 50, "b": 50, "c": 50}


def test_an_absent_bucket_or_credentials_are_named(bucket):
    assert "gs://absent does not exist" in bucket.run(*training({}, "gs://absent/run"), status=2).stderr
    assert "no credentials" in bucket.run("inspect", "gs://bucket/x", status=2, STORAGE_EMULATOR_HOST="").stderr


def test_a_pack_is_written_to_a_bucket_and_read_from_it(bucket, tmp_path):
    photos = class_folders(tmp_path / "photos")
    bucket.run("pack", photos, "--out", "gs://bucket/packed")
    found = json.loads(bucket.run("inspect", "gs://bucket/packed", "--json").stdout)
    assert (found["splits"]["train"]["class_counts"], found["unreadable"]) == ({"a": 10, "b": 10, "c": 10}, [])


def test_a_sweep_of_baselines_lives_in_a_bucket(bucket, tmp_path):
    sweep = ["sweep", "knn", "--data=digits", "--workdir=gs://bucket/sweep", "--grid=model.k=99,1", "--json"]
    first, second = (json.loads(bucket.run(*sweep, IMGCLS_PARTS="2", IMGCLS_PART=part).stdout) for part in "01")
    assert (first["best"], second["best"]["overrides"]) == (None, {"model.k": 1})
    assert json.loads(bucket.run("eval", "gs://bucket/sweep", "--json").stdout) == second["best"]["test"]
    rows = json.loads(bucket.run("compare", "gs://bucket/sweep", "--json").stdout)
    assert rows == imgcls.compare(bucket.download("sweep", tmp_path))


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    names = (f"{'abc'[number % 3]}/{number}.jpg" for number in range(320))
    return write_images(tmp_path_factory.mktemp("jpegs"), *names)


def test_training_asks_for_each_block_of_records_once(bucket, tmp_path):
    from tests.tinted import prepared_builder

    prepared_builder(data_dir=tmp_path / "tfds")
    bucket.upload(tmp_path / "tfds", "counted")
    keys = CONFIG | {"augment.crop_area": (0.5, 1), "train.steps": 18}
    for name in ("cold", "warm"):  # the first fills the caches of the index and of the check
        before = len(bucket.requests())
        bucket.run(*training(keys, tmp_path / name, "--data=tfds:tinted"), TFDS_DATA_DIR="gs://bucket/counted")
    downloads = [line for line in bucket.requests()[before:] if "train.tfrecord" in line and "alt=media" in line]
    others = [line for line in bucket.requests()[before:] if "train.tfrecord" in line and "alt=media" not in line]
    assert len(others) <= 2 * 3, others  # for the size and time of each shard
    assert len(downloads) == 5  # 150 records are three blocks, two of which a shard's end cuts
    assert all("bytes=" in line for line in downloads)


def test_a_vit_in_bfloat16_on_two_processes_ends_alike_after_a_kill(bucket, jpegs, tmp_path):
    imgcls.pack(jpegs, tmp_path / "pack")
    bucket.upload(tmp_path / "pack", "jpegs")
    keys = {"model.width": 16, "model.heads": 2, "model.depth": 1, "data.image_size": 32, "train.batch_size": 32}
    keys |= {"train.steps": 60, "optim.warmup_steps": 5, "log.every_steps": 1, "eval.every_steps": 30}
    keys |= {"data.lanes": 2, "data.shuffle_window": 64, "checkpoint.every_minutes": 0.005}

    def command(name):
        arguments = training(keys, tmp_path / name, "--data=gs://bucket/jpegs")
        return launcher("local", "--cpu-devices=2", "--", "train", "imagenet_vit_b16_sigmoid", *arguments[2:])

    environment = bucket.environment | {"XLA_FLAGS": "--xla_backend_optimization_level=0"}  # which compiles sooner
    finished(command("whole"), env=environment)
    with started(command("killed"), env=environment) as process:
        wait_for(lambda: checkpoint_steps(tmp_path / "killed"), process)
    assert "Resuming from step" in finished(command("killed"), env=environment).stderr
    assert_same_run(tmp_path / "whole", tmp_path / "killed")
