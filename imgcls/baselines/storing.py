"""A baseline's variables in its run folder: arrays, never pickles."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from imgcls.inference.variables import weights_digest
from imgcls.runtime import cloud, files
from imgcls.runtime.errors import UserError
from imgcls.runtime.sharing import shared

FILE = "checkpoints/fitted.safetensors"


def write(workdir: Path, variables: Any) -> None:
    """Trials of a sweep that store the same, such as kNNs of several k, share one file by hard links."""
    path, digest = workdir / FILE, weights_digest(variables)
    path.parent.mkdir(exist_ok=True)
    twin = shared("stored baseline", digest, lambda: path, most=64)
    if twin != path and not cloud.is_remote(path):
        with suppress(OSError):
            path.unlink(missing_ok=True)
            return os.link(twin, path)
    tensors = {name: np.ascontiguousarray(value) for name, value in flatten_dict(variables, sep="/").items()}
    files.write_bytes(path, save(tensors | {"sha256": np.frombuffer(digest.encode(), np.uint8)}))


def read(workdir: Path) -> Any:
    if not (path := workdir / FILE).exists():
        raise UserError(f"{workdir} lacks {FILE}. Run its `imgcls train` command again, which fits it.")
    with suppress(SafetensorError, KeyError):
        tensors = load(path.read_bytes())
        digest, variables = tensors.pop("sha256").tobytes(), unflatten_dict(tensors, sep="/")
        if digest == weights_digest(variables).encode():
            return variables
    raise UserError(f"{path} is damaged: it fails its checksum. Its `imgcls train` command again fits it anew.")


def is_whole(workdir: Path) -> bool:
    try:
        read(workdir)
    except UserError:
        return False
    return True
