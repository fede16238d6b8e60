import json
import shutil
import tarfile
import zipfile

import pytest

import imgcls
from imgcls import UserError
from imgcls.data.checks import check
from tests.helpers import TINY, class_folders, read
from tests.layouts import as_options, build, contents


def archived(folder, kind):
    return shutil.make_archive(str(folder), kind, folder.parent, folder.name)


def bytes_by_id(split):
    return {image: split.store.read(row) for image, row in zip(split.ids, split.rows, strict=True)}


def write_shard(path, labels, describe):
    keys = {f"{path.name[:5]}{n:03}": label for n, label in enumerate(labels)}
    texts = {f"{key}.{kind}": text for key, label in keys.items() for kind, text in describe(label).items()}
    loose = build(path.with_name(f".{path.name}"), [f"{key}.jpg" for key in keys], texts)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for file in sorted(loose.iterdir()):
            archive.add(file, file.name)
    return {f"{path.name}/{key}": (label, (loose / f"{key}.jpg").read_bytes()) for key, label in keys.items()}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_reads_as_the_folder_that_it_unpacks_to(tmp_path, kind):
    folder = class_folders(tmp_path / "unpacked/set", count=3)
    build(folder, ["__MACOSX/a/0.png"], {"test.txt": ["a/0.png", "b/0.png"]}, ["a/0_mask.png"])
    dataset = read(archived(folder, kind), exclude="*_mask.png")
    assert contents(dataset) == contents(read(folder.parent, exclude="*_mask.png"))
    assert bytes_by_id(dataset.splits["test"]) == {f"set/{n}/0.png": (folder / n / "0.png").read_bytes() for n in "ab"}


def test_names_in_an_archive_never_become_paths_on_disk(tmp_path):
    image = class_folders(tmp_path / "set", "a", 1) / "a/0.png"
    with tarfile.open(tmp_path / "set/odd.tar.gz", "w:gz") as archive:
        for name in ("a/1.png", "../b/2.png", "b/../../../c/3.png"):
            archive.add(image, name)
    dataset = check(read(tmp_path / "set/odd.tar.gz"), False)
    assert contents(dataset) == {"train": {"a/1.png": "a", "b/2.png": "b", "c/3.png": "c"}}
    assert not list(tmp_path.rglob("[1-3].png"))


def test_a_tar_with_a_table_and_a_text_for_each_image_is_no_shard(tmp_path):
    texts = {"labels.csv": ["path,label", "0.png,cat", "1.png,dog"], "0.txt": "a photo", "1.txt": "another"}
    source = archived(build(tmp_path / "set", ["0.png", "1.png"], texts), "tar")
    assert contents(read(source)) == {"train": {"set/0.png": "cat", "set/1.png": "dog"}}


def test_an_archive_of_named_files_suggests_a_pattern(tmp_path):
    build(tmp_path / "set", [f"{name}.{n}.jpg" for name in ("cat", "dog") for n in range(2)])
    (problem,) = imgcls.inspect(archived(tmp_path / "set", "tar"))["problems"]
    dataset = read(tmp_path / "set.tar", **as_options(problem.rpartition(" add ")[2]))
    assert [entry.key for entry in dataset.classes] == ["cat", "dog"]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_cut_short_is_named(tmp_path, kind):
    path = tmp_path / archived(class_folders(tmp_path / "set"), kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2048 * 1024])
    with pytest.raises(UserError, match=f"{path.name} cannot be read"):
        check(read(path), False)


def test_a_damaged_zstandard_member_of_a_zip_is_named(tmp_path):
    pytest.importorskip("compression.zstd")
    folder, path = class_folders(tmp_path / "set"), tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for image in sorted(folder.rglob("*.png")):
            archive.write(image, image.relative_to(folder))
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"oops", 1))  # the first frame's magic number
    with pytest.raises(UserError, match=r"set.zip/a/0.png cannot be read"):
        check(read(path), False)


@pytest.mark.parametrize(
    ("suffix", "describe"),
    [
        (".tar", lambda label: {"cls": label + "\n", "json": json.dumps({"label": 5, "width": 8})}),
        (".tar.gz", lambda label: {"json": json.dumps({"label": label, "width": 8})}),
    ],
)
def test_webdataset_shards(tmp_path, suffix, describe):
    expected = {
        "train": write_shard(tmp_path / f"train-0{suffix}", "012", describe)
        | write_shard(tmp_path / f"train-1{suffix}", "21", describe),
        "validation": write_shard(tmp_path / f"val-0{suffix}", "10", describe),
    }
    dataset = read(tmp_path)
    for name, labels in contents(dataset).items():
        assert {key: (labels[key], data) for key, data in bytes_by_id(dataset.splits[name]).items()} == expected.pop(
            name
        )
    assert not expected
    assert len(read(tmp_path / f"train-1{suffix}").splits["train"]) == 2


def test_training_streams_from_shards_and_from_a_zip(tmp_path):
    (tmp_path / "shards").mkdir()
    write_shard(tmp_path / "shards/data-0.tar", "ab" * 10, lambda label: {"cls": label})
    for name, source in {"a": tmp_path / "shards", "b": archived(class_folders(tmp_path / "set"), "zip")}.items():
        assert imgcls.train(TINY, tmp_path / name, source, {"data.resident_megabytes": 0})["steps"] == 4
