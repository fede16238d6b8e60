"""What each `model.name` stands for: a family in `imgcls.models`, and all of its arguments."""

import json
import re
from collections.abc import Mapping
from typing import Any

from imgcls.config.code import is_reference
from imgcls.config.schema import AUTO, Config
from imgcls.errors import UserError, listing, suggestion

_RESNET = {"family": "resnet", "zero_last_scale": True, "dropout": 0.0, "stochastic_depth": 0.0}
_IMAGENET_RESNET = _RESNET | {"widths": (64, 128, 256, 512), "stem": "imagenet", "shortcut": "project"}
_CIFAR_RESNET = _RESNET | {"widths": (16, 32, 64), "stem": "cifar", "shortcut": "pad", "block": "basic"}
_VGG = {"family": "vgg", "widths": (64, 128, 256, 512, 512), "hidden_width": 4096, "dropout": 0.5}
_VGG_DEPTHS = {"vgg11": (1, 1, 2, 2, 2), "vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
_VIT = {
    "family": "vit",
    "mlp_ratio": 4.0,
    "pool": "token",
    "positions": "learned",
    "head": "linear",
    "dropout": 0.0,
    "attention_dropout": 0.0,
    "stochastic_depth": 0.0,
}

# What a name stands for. A change of name resets these, and keeps the other keys that still apply.
SHAPE_KEYS = {"widths", "depths", "block", "stem", "shortcut", "batch_norm", "hidden_width"}
SHAPE_KEYS |= {"patch_size", "width", "depth", "heads", "mlp_ratio"}

# A ViT's name ends in its patch size, which may be any number: 16 stands for them all here.
NAMED: dict[str, dict[str, Any]] = {
    "linear": {"family": "linear"},
    "cnn": {"family": "cnn", "widths": (32, 64), "depth": 1, "hidden_width": 0, "dropout": 0.0},
    "quicknet": {"family": "quicknet", "widths": (64, 128, 256), "depth": 2, "dropout": 0.0},
    "alexnet": {"family": "alexnet", "hidden_width": 4096, "dropout": 0.5},
    **{name: _VGG | {"depths": depths, "batch_norm": False} for name, depths in _VGG_DEPTHS.items()},
    **{f"{name}_bn": _VGG | {"depths": depths, "batch_norm": True} for name, depths in _VGG_DEPTHS.items()},
    "googlenet": {"family": "googlenet", "dropout": 0.2},
    "resnet18": _IMAGENET_RESNET | {"block": "basic", "depths": (2, 2, 2, 2)},
    "resnet34": _IMAGENET_RESNET | {"block": "basic", "depths": (3, 4, 6, 3)},
    "resnet50": _IMAGENET_RESNET | {"block": "bottleneck", "depths": (3, 4, 6, 3)},
    "resnet101": _IMAGENET_RESNET | {"block": "bottleneck", "depths": (3, 4, 23, 3)},
    "resnet152": _IMAGENET_RESNET | {"block": "bottleneck", "depths": (3, 8, 36, 3)},
    "resnet20": _CIFAR_RESNET | {"depths": (3, 3, 3)},
    "resnet56": _CIFAR_RESNET | {"depths": (9, 9, 9)},
    "vit_tiny_patch16": _VIT | {"width": 192, "depth": 12, "heads": 3},
    "vit_small_patch16": _VIT | {"width": 384, "depth": 12, "heads": 6},
    "vit_base_patch16": _VIT | {"width": 768, "depth": 12, "heads": 12},
    "vit_large_patch16": _VIT | {"width": 1024, "depth": 24, "heads": 16},
}
_SIFT = {"keypoints": "grid", "grid_step": 6}
_SVM = {"head": "svm", "cost": 1.0}
# These are fitted to features, with no gradient steps. See `imgcls.baselines`.
BASELINES: dict[str, dict[str, Any]] = {
    "knn": {"family": "knn", "k": 5, "metric": "l2", "votes": "uniform", "index": "exact", "probes": 16},
    "hog": {"family": "hog", "cell_size": 8, "orientations": 9} | _SVM,
    "bovw": {"family": "bovw", "words": 1000, "pyramid": (1,)} | _SIFT | _SVM,
    "fisher": {"family": "fisher", "components": 64, "gaussians": 32, "pyramid": (1, 2)} | _SIFT | _SVM,
}
RESIZABLE = ("resnet", "vit", "googlenet", "quicknet", "custom")  # whose weights fit any image size
PIXELS = {"family": "pixels"}
_HEADS = {"vit": ("linear", "mlp"), "bovw": ("svm", "naive_bayes"), "hog": ("svm",), "fisher": ("svm",)}


def named(name: str) -> dict[str, Any]:
    if name in BASELINES:
        return dict(BASELINES[name])
    if is_reference(name):
        return {"family": "custom", "module": name, "head_bias": 0.0}
    vit = re.fullmatch(r"(vit_\w+_patch)([1-9][0-9]*)", name)
    entry = f"{vit[1]}16" if vit else name
    if entry not in NAMED:
        raise UserError(f"model.name: there is no model {name!r}. {suggestion(name, NAMED | BASELINES)}")
    return NAMED[entry] | {"head_bias": 0.0} | ({"patch_size": int(vit[2])} if vit else {})


def architecture(config: Config, inherited: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The named architecture, or the one `inherited` from `init`, varied by the other `model.*` keys."""
    name = config.model.name
    base = dict(inherited or {}) if name == AUTO else named(name)
    changes = config.model.model_dump(exclude={"name"}, exclude_none=True)
    for key in sorted(changes.keys() - base.keys() - {"arguments"}):
        owner = config.init if name == AUTO else name
        raise UserError(f"model.{key} does not apply to {owner}, which has {listing(list(base)[1:], 30)}.")
    result = base | changes
    if name == "knn":
        result["encoder"] = encoder_of(inherited or PIXELS)
    elif name in BASELINES and config.init:
        raise UserError(f"{name} computes its own features, so it takes no init. Of the baselines, only knn does.")
    elif inherited and is_baseline(inherited):
        raise UserError(
            f"{config.init} is a {inherited['family']} baseline, not a network. Only knn can start from it."
        )
    elif inherited:
        _check_same_shape(result, inherited, config)
        result = {**inherited, **changes}
    _check(result, config)
    return result


def is_baseline(shape: Mapping[str, Any]) -> bool:
    return shape["family"] in BASELINES


def encoder_of(shape: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an architecture that decides its features."""
    if shape["family"] == "knn":
        return shape["encoder"]
    return {key: value for key, value in shape.items() if not (is_baseline(shape) and key in _SVM)}


def resizable(shape: Mapping[str, Any], image_size: tuple[int, int]) -> dict[str, Any]:
    """An architecture that keeps the weights it has at `image_size`, at any other: a ViT resamples its positions."""
    if shape["family"] != "vit":
        return dict(shape)
    return {"position_grid": tuple(side // shape["patch_size"] for side in image_size), **shape}


def _check_same_shape(wanted: Mapping[str, Any], inherited: Mapping[str, Any], config: Config) -> None:
    for key in ["family", *sorted((SHAPE_KEYS | {"pool", "positions", "head", "module", "arguments"}) & wanted.keys())]:
        if json.dumps(wanted[key]) != json.dumps(inherited.get(key)):
            raise UserError(
                f"The config's model has {key} {wanted[key]!r}, but {config.init} has {inherited.get(key)!r}. "
                f"To take its architecture, use --config.model.name={AUTO} and leave the shape alone."
            )


def _check(result: Mapping[str, Any], config: Config) -> None:
    if "head" in result and result["head"] not in (heads := _HEADS[result["family"]]):
        raise UserError(
            f"model.head cannot be {result['head']!r} in a {result['family']}. Choose from {listing(heads)}."
        )
    if is_baseline(result):
        _check_baseline(result, config)
        if "patch_size" in result.get("encoder", ()):
            _check(result["encoder"], config)
        return
    patch = result.get("patch_size", 1)
    sizes = [("data.image_size", config.data.image_size), ("train.image_size", config.train.image_size)]
    for key, size in [*sizes, *(("train.early_sizes", size) for size in config.train.early_sizes or ())]:
        if size and any(side % patch for side in size):
            raise UserError(f"{key} {size} is not a multiple of the patch size, {patch}.")
        if size and key != "data.image_size" and result["family"] not in RESIZABLE:
            raise UserError(f"{key} does not apply to a {result['family']}, whose weights fit one size.")
    if config.train.rematerialise and result["family"] not in ("resnet", "vit"):
        raise UserError(f"train.rematerialise is for the blocks of a ResNet or a ViT, not for a {result['family']}.")
    if "depths" in result and len(result["depths"]) != len(result["widths"]):
        raise UserError(f"model.depths {result['depths']} and model.widths {result['widths']} differ in length.")
    if result.get("shortcut") == "pad" and list(result["widths"]) != sorted(result["widths"]):
        raise UserError("model.widths cannot shrink while model.shortcut is 'pad'. Use 'project'.")
    if result["family"] == "vit" and result["width"] % result["heads"]:
        raise UserError(f"model.width {result['width']} is not a multiple of model.heads {result['heads']}.")
    if result.get("positions") == "sincos" and result["width"] % 4:
        raise UserError(f"model.positions 'sincos' needs a multiple of 4 as model.width, not {result['width']}.")


def _check_baseline(result: Mapping[str, Any], config: Config) -> None:
    if result.get("index") == "approximate" and result["metric"] == "l1":
        raise UserError("model.index 'approximate' needs model.metric 'l2' or 'cosine'.")
    least = 2 * result.get("cell_size", result.get("grid_step", 0))
    if min(config.data.image_size) < least:
        key = "cell_size" if "cell_size" in result else "grid_step"
        raise UserError(f"data.image_size {config.data.image_size} must be at least twice model.{key}, {result[key]}.")
