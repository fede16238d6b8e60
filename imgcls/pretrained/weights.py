"""Fill a network's variables from named tensors. Every tensor is used and every weight is filled."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.inference.spec import Spec
from imgcls.models.family import Names
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.files import read_json

Tensors = dict[str, np.ndarray]

INDEX = "model.safetensors.index.json"
_LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
_TRAINING_ONLY = ("num_batches_tracked", "mask_token")  # a counter, and what stands for a patch hidden in pretraining


def weight_files(folder: Path) -> list[Path]:
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    shards = read_json(folder / INDEX)["weight_map"].values() if (folder / INDEX).exists() else ()
    return sorted({folder / Path(name).name for name in shards})


def read_tensors(folder: Path) -> Tensors:
    import ml_dtypes  # noqa: F401  # gives NumPy bfloat16
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    if not (paths := weight_files(folder)):
        raise UserError("it has no model.safetensors. Pickled weights, such as pytorch_model.bin, are never loaded.")
    try:
        return {name: tensor for path in paths for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        raise UserError(f"its weights are damaged: {error}") from error


def from_pytorch(tensors: Tensors, names: Names, spec: Spec) -> Any:
    from flax.traverse_util import flatten_dict

    from imgcls.inference.variables import variable_shapes

    unused = {name for name in tensors if not name.endswith(_TRAINING_ONLY)}
    tree, converted = variable_shapes(spec), {}
    for name in flatten_dict(tree, sep="/"):
        sources = _sources(name.partition("/")[2], names)
        if missing := [source for source in sources if source not in tensors]:
            raise UserError(f"it lacks the tensor {listing(missing)}.")
        unused.difference_update(sources)
        value = np.concatenate([tensors[source] for source in sources])
        converted[name] = np.transpose(value, (*range(2, value.ndim), 1, 0)) if name.endswith("/kernel") else value
    return filled(converted | {name: tensors[name] for name in unused}, tree)


def filled(tensors: Tensors, tree: Any) -> Any:
    """Variables of the shapes in `tree`, from tensors under our own names, such as `params/head/kernel`."""
    from flax.traverse_util import flatten_dict

    shapes, arrays = flatten_dict(tree, sep="/"), {}
    if unused := sorted(tensors.keys() - shapes.keys()):
        raise UserError(f"it has tensors that its architecture has no place for: {listing(unused, 5)}.")
    for name, wanted in shapes.items():
        if name not in tensors:
            raise UserError(f"it lacks the tensor {name!r}.")
        shape, whole = tensors[name].shape, wanted.dtype.kind in "iub"
        if (shape or (1,)) != (wanted.shape or (1,)) or (tensors[name].dtype.kind in "iub") != whole:
            kind = f"{'whole numbers' if whole else 'floats'} of shape {wanted.shape}"
            raise UserError(f"its {name} is {tensors[name].dtype} of shape {shape}, but its config asks for {kind}.")
        arrays[name] = np.ascontiguousarray(tensors[name], wanted.dtype).reshape(wanted.shape)
    return nested_like(tree, arrays)


def nested_like(tree: Any, tensors: Mapping[str, Any]) -> Any:
    """The tensors in the form of `tree`. Their names cannot be split, since a key may have a slash of its own."""
    import jax

    return jax.tree.map_with_path(lambda path, _: tensors["/".join(key.key for key in path)], tree)


def _sources(name: str, names: Names) -> list[str]:
    """A template takes the pattern's groups as `{0}` and `{1}`, and the first of them plus one as `{next}`."""
    module, _, leaf = name.rpartition("/")
    own, suffix = (module, f".{_LEAVES[leaf]}") if leaf in _LEAVES else (name, "")
    match, templates = next((match, each) for key, each in names.items() if (match := re.fullmatch(key, own)))
    groups = match.groups()
    following = int(groups[0]) + 1 if groups else None
    return [
        each.format(*groups, next=following) + suffix
        for each in ([templates] if isinstance(templates, str) else templates)
    ]
