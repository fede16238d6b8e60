"""The checksums of a folder's small files, by which a reader knows that they are as they were written."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from imgcls.runtime import files
from imgcls.runtime.errors import UserError

FILE = "checksums.json"
_FAILS = "is damaged or has been changed: it fails its checksum."


class DamagedError(UserError):
    """A stored file is missing, or fails its checksum."""


def checksum(data: bytes) -> str:
    """SHA-256, as `sha256sum` prints it."""
    return hashlib.sha256(data).hexdigest()


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """With a `checksum` of the rest, whatever the layout of its JSON."""
    return record | {"checksum": checksum(json.dumps(json.loads(json.dumps(record)), sort_keys=True).encode())}


def unsealed(record: dict[str, Any], path: Path, remedy: str) -> dict[str, Any]:
    """What `sealed` was given. A record without a checksum passes, as those from before 0.5.0 must."""
    rest = {key: value for key, value in record.items() if key != "checksum"}
    if "checksum" in record and sealed(rest)["checksum"] != record["checksum"]:
        raise DamagedError(f"{path} {_FAILS} {remedy}")
    return rest


def write(folder: Path, contents: Mapping[str, bytes | None]) -> None:
    """Save files in order, after their checksums, so that a kill cannot leave one unchecked. None removes a file.

    One that has changed since it was written is first copied aside, since a person may have edited it.
    """
    try:
        earlier = listed(folder)
    except DamagedError:
        earlier = {}
    found = {name: checksum((folder / name).read_bytes()) for name in contents if (folder / name).exists()}
    sums = {name: checksum(data) for name, data in contents.items() if data is not None}
    for name in [name for name, own in found.items() if own not in (earlier.get(name, own), sums.get(name))]:
        files.write_bytes(folder / f"{name}.changed", (folder / name).read_bytes())
    for name in [name for name in contents if name in found and name not in sums]:
        (folder / name).unlink()
    if (latest := {name: own for name, own in earlier.items() if name not in contents} | sums) != earlier:
        files.write_json(folder / FILE, dict(sorted(latest.items())))
    for name, data in contents.items():
        if data is not None and found.get(name) != sums[name]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(folder / name, data)


def listed(folder: Path) -> dict[str, str]:
    """By file name. Folders from before 0.5.0 have none."""
    try:
        return dict(files.read_json(folder / FILE)) if (folder / FILE).exists() else {}
    except (UserError, TypeError, ValueError) as error:
        raise DamagedError(f"{folder / FILE} is damaged. The command that made the folder writes it again.") from error


def read(folder: Path, name: str, remedy: str, expected: Mapping[str, str] | None = None) -> bytes | None:
    """The file's bytes, or None if it was never written. By default it is checked against the folder's own list."""
    wanted = (listed(folder) if expected is None else expected).get(name)
    data = (folder / name).read_bytes() if (folder / name).exists() else None
    if wanted and data is None:
        raise DamagedError(f"{folder / name} is missing. {remedy}")
    if wanted and checksum(data or b"") != wanted:
        raise DamagedError(f"{folder / name} {_FAILS} {remedy}")
    return data


def require(folder: Path, name: str, remedy: str) -> bytes:
    """As `read`, for a file that must be there."""
    if (data := read(folder, name, remedy)) is None:
        raise DamagedError(f"{folder / name} is missing. {remedy}")
    return data
