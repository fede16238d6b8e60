import shutil

import numpy as np
from PIL import Image

import imgcls
from tests.helpers import class_folders, encode, noise, write_images


def test_planted_faults_are_found_and_a_clean_set_has_none(tmp_path):
    class_folders(tmp_path / "train", "ab", 4)
    class_folders(tmp_path / "test", "ab", 1)
    faults = "problems", "unreadable", "duplicates_across_splits", "conflicting_duplicates"
    clean = imgcls.inspect(tmp_path)
    assert ([clean[name] for name in faults], clean["imbalance"]) == ([[]] * 4, 1)

    shutil.copy(tmp_path / "train/a/0.png", tmp_path / "test/a/leak.png")
    shutil.copy(tmp_path / "train/a/1.png", tmp_path / "train/b/conflict.png")
    (tmp_path / "train/b/empty.png").touch()
    (tmp_path / "train/b/scan.png").write_bytes(encode(np.full((20, 30), 900, np.uint16)))
    found = imgcls.inspect(tmp_path)
    assert found["splits"]["train"] == {"count": 10, "class_counts": {"a": 4, "b": 6}}
    assert (found["imbalance"], found["image_sizes"]["width"]) == (1.5, {"least": 8, "median": 8, "most": 30})
    assert found["duplicates_across_splits"] == [["train/a/0.png", "test/a/leak.png"]]
    assert found["conflicting_duplicates"] == [["train/a/1.png", "train/b/conflict.png"]]
    assert ["empty.png" in message for message in found["unreadable"]] == [True]
    assert ["bit_depth" in message for message in found["problems"]] == [True]


def test_a_group_on_both_sides_is_found(tmp_path):
    write_images(tmp_path, "1.png", "2.png", "3.png")
    (tmp_path / "a.csv").write_text("path,label,split,patient\n1,a,train,p\n2,b,train,q\n3,a,test,p")
    assert imgcls.inspect(tmp_path / "a.csv")["groups_across_splits"] == ["p"]


def test_the_picture_shows_the_images_whatever_the_labels_say(tmp_path):
    images = np.zeros((3, 8, 8, 3), np.uint8) + np.uint8([255, 0, 0])
    source = images, ["$\\frac{$", "é", "b"]
    imgcls.inspect(source, tmp_path / "red.png", {"data.image_size": 8})
    imgcls.inspect((noise(3, 8, 8), [0, 1, 2]), tmp_path / "grey.png", "digits_cnn")
    with Image.open(tmp_path / "red.png") as red, Image.open(tmp_path / "grey.png") as grey:
        assert (np.asarray(red)[..., :3] == (255, 0, 0)).all(axis=2).mean() > 0.5
        assert not np.ptp(np.asarray(grey)[..., :3], axis=2).any()
