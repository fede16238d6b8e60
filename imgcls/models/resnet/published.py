"""The named ResNets, and those of timm and Transformers with the names of their tensors."""

from typing import Any

from imgcls.models.family import Json, Published, require, timm_arguments

_IMAGENET = {"widths": (64, 128, 256, 512), "stem": "imagenet", "shortcut": "project"}
_CIFAR = {"widths": (16, 32, 64), "stem": "cifar", "shortcut": "pad", "block": "basic"}
_WIDE = {"widths": (128, 256, 512, 1024), "stem_width": 64, "expansion": 2}
VARIANTS: dict[str, dict[str, Any]] = {
    "resnet18": _IMAGENET | {"block": "basic", "depths": (2, 2, 2, 2)},
    "resnet34": _IMAGENET | {"block": "basic", "depths": (3, 4, 6, 3)},
    "resnet50": _IMAGENET | {"block": "bottleneck", "depths": (3, 4, 6, 3)},
    "resnet101": _IMAGENET | {"block": "bottleneck", "depths": (3, 4, 23, 3)},
    "resnet152": _IMAGENET | {"block": "bottleneck", "depths": (3, 8, 36, 3)},
    "resnet20": _CIFAR | {"depths": (3, 3, 3)},
    "resnet56": _CIFAR | {"depths": (9, 9, 9)},
}
_TIMM = {name: each for name, each in VARIANTS.items() if each["stem"] == "imagenet"} | {
    "resnet26": VARIANTS["resnet50"] | {"depths": (2, 2, 2, 2)},
    "resnet200": VARIANTS["resnet50"] | {"depths": (3, 24, 36, 3)},
    "wide_resnet50_2": VARIANTS["resnet50"] | _WIDE,
    "wide_resnet101_2": VARIANTS["resnet101"] | _WIDE,
}
_BLOCK = r"block(\d+)_(\d+)/"


def from_timm(config: Json) -> Published | None:
    if not (variant := _TIMM.get(config["architecture"])):
        return None
    theirs = "layer{next}.{1}."
    names = {
        "stem_conv": "conv1",
        "stem_norm": "bn1",
        **{f"{_BLOCK}conv{index}": f"{theirs}conv{index + 1}" for index in range(3)},
        **{f"{_BLOCK}norm{index}": f"{theirs}bn{index + 1}" for index in range(2)},
        f"{_BLOCK}last_norm": theirs + ("bn2" if variant["block"] == "basic" else "bn3"),
        f"{_BLOCK}shortcut_conv": f"{theirs}downsample.0",
        f"{_BLOCK}shortcut_norm": f"{theirs}downsample.1",
        "head": "fc",
    }
    return Published(variant | timm_arguments(config, {"layers": "depths"}, "avg"), names)


def from_transformers(config: Json, has_head: bool, has_pooler: bool) -> Published:
    require(config, hidden_act=["relu"], downsample_in_first_stage=[False], downsample_in_bottleneck=[False])
    block, theirs = config.get("layer_type", "bottleneck"), "encoder.stages.{0}.layers.{1}."
    arguments = _IMAGENET | {
        "block": block,
        "depths": config["depths"],
        "widths": [size if block == "basic" else size // 4 for size in config["hidden_sizes"]],
        "stem_width": config.get("embedding_size", 64),
    }
    names = {
        "stem_conv": "embedder.embedder.convolution",
        "stem_norm": "embedder.embedder.normalization",
        _BLOCK + r"conv(\d)": theirs + "layer.{2}.convolution",
        _BLOCK + r"norm(\d)": theirs + "layer.{2}.normalization",
        _BLOCK + "last_norm": theirs + f"layer.{1 if block == 'basic' else 2}.normalization",
        _BLOCK + "shortcut_conv": theirs + "shortcut.convolution",
        _BLOCK + "shortcut_norm": theirs + "shortcut.normalization",
        "head": "classifier.1",
    }
    return Published(arguments, names)
