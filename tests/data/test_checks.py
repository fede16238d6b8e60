import os

import pytest

from imgcls import UserError
from imgcls.data import checks
from tests.helpers import class_folders, read


def test_only_new_and_changed_files_are_checked_again(tmp_path, monkeypatch):
    class_folders(tmp_path, "ab", 3)
    first = checks.check(read(tmp_path), False).splits["train"]
    examined, examine = [], checks.examine
    monkeypatch.setattr(checks, "examine", lambda raw: examined.append(raw) or examine(raw))
    assert (checks.check(read(tmp_path), False).splits["train"].facts == first.facts).all()
    assert examined == []

    path = tmp_path / "b/1.png"
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(UserError, match=r"b/1\.png"):
        checks.check(read(tmp_path), False)
    assert len(examined) == 1


def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "cache"))
    dataset = read(class_folders(tmp_path / "data", "ab", 2))
    expected = checks.check(dataset, False).splits["train"].facts
    (cache,) = (tmp_path / "cache").iterdir()
    cache.write_bytes(cache.read_bytes()[:-10])
    assert (checks.check(dataset, False).splits["train"].facts == expected).all()
