"""Files of arrays: NumPy's `.npz`, and the IDX files of MNIST and its relatives."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from imgcls.runtime.errors import UserError

IDX_NAME = re.compile(r"(.+)[-_](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?")
_DAMAGE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be read as arrays of numbers or text: {error}.") from error


def read_idx(paths: list[Path]) -> dict[str, np.ndarray]:
    """Arrays under MedMNIST's names. Where a file is there both packed and unpacked, the unpacked one is read."""
    chosen = {}
    for path in sorted(paths, key=lambda path: path.suffix != ".gz"):
        if match := IDX_NAME.fullmatch(path.name):
            chosen[f"{'test' if match[1] == 't10k' else match[1]}_{match[2]}"] = path
    return {key: _idx_array(path) for key, path in chosen.items()}


def _idx_array(path: Path) -> np.ndarray:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if len(data) < 8 or data[:3] != b"\0\0\x08":
            raise ValueError("it does not begin as an IDX file of bytes does")
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(shape)
    except _DAMAGE as error:
        raise UserError(f"{path} is damaged or cut short: {error}.") from error
