"""timm's checkpoints: `config.json` names an architecture and gives its preprocessing."""

import re
from collections.abc import Mapping
from typing import Any

from imgcls.config import Preprocessing
from imgcls.config.architectures import named
from imgcls.data.classes import Class
from imgcls.data.labels import as_classes, distinct_names
from imgcls.errors import UserError, listing
from imgcls.pretrained.imagenet import imagenet_classes, named_classes
from imgcls.pretrained.weights import Names
from imgcls.spec import Spec

SUPPORTED = (
    "resnet18 to resnet200, wide_resnet50_2 and 101_2, "
    "and names such as vit_small_patch16_224, deit_base_patch16_384 and vit_base_patch14_dinov2"
)
_RESNETS: dict[str, dict[str, Any]] = {
    **{name: named(name) for name in ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")},
    "resnet26": named("resnet50") | {"depths": (2, 2, 2, 2)},
    "resnet200": named("resnet50") | {"depths": (3, 24, 36, 3)},
    **{
        f"wide_{name}_2": named(name) | {"widths": (128, 256, 512, 1024), "stem_width": 64, "expansion": 2}
        for name in ("resnet50", "resnet101")
    },
}
_VITS: dict[str, dict[str, Any]] = {
    **{size: named(f"vit_{size}_patch16") for size in ("tiny", "small", "base", "large")},
    "huge": named("vit_large_patch16") | {"width": 1280, "depth": 32},
    "giant": named("vit_large_patch16") | {"width": 1408, "depth": 40, "mlp_ratio": 48 / 11},
    "gigantic": named("vit_large_patch16") | {"width": 1664, "depth": 48, "mlp_ratio": 64 / 13},
}
_GIANT_DINOV2 = {"width": 1536, "heads": 24, "mlp_ratio": 16 / 3, "activation": "swiglu"}
# Of `model_args`: ours for those that we have; then those that stand elsewhere too, or matter only in training.
_ARGUMENTS = {
    "resnet": {"layers": "depths"},
    "vit": {
        "embed_dim": "width",
        "depth": "depth",
        "num_heads": "heads",
        "patch_size": "patch_size",
        "mlp_ratio": "mlp_ratio",
        "qkv_bias": "attention_bias",
    },
}
_PASSED_OVER = {"num_classes", "in_chans", "img_size", "drop_rate", "drop_path_rate", "zero_init_last"}

VIT_NAMES: Names = {
    "patches": "patch_embed.proj",
    "class_token": "cls_token",
    "position_embedding": "pos_embed",
    r"block(\d+)/attention_norm": "blocks.{0}.norm1",
    r"block(\d+)/query_key_value": "blocks.{0}.attn.qkv",
    r"block(\d+)/attention_out": "blocks.{0}.attn.proj",
    r"block(\d+)/attention_scale": "blocks.{0}.ls1.gamma",
    r"block(\d+)/mlp_norm": "blocks.{0}.norm2",
    r"block(\d+)/mlp_in": "blocks.{0}.mlp.fc1",
    r"block(\d+)/mlp_out": "blocks.{0}.mlp.fc2",
    r"block(\d+)/mlp_scale": "blocks.{0}.ls2.gamma",
    "last_norm": "norm",
    "head": "head",
}


def describe(config: Mapping[str, Any]) -> tuple[Spec, Names]:
    published = config.get("pretrained_cfg", config)
    channels, *size = published["input_size"]
    architecture = _architecture(config)
    mode, ratio = published.get("crop_mode", "center"), published.get("crop_pct") or 0.875
    if mode != "center" and (mode, ratio) != ("squash", 1):
        raise UserError(f"its crop_mode {mode!r} at crop_pct {ratio} is not supported.")
    pixels = Preprocessing(
        image_size=size,
        channels=channels,
        crop_ratio=ratio if mode == "center" else None,
        interpolation=published["interpolation"],
        mean=published["mean"],
        deviation=published["std"],
    )
    spec = Spec(
        task="multiclass", classes=_classes(config), preprocessing=pixels, architecture=architecture, loss="softmax"
    )
    return spec, VIT_NAMES if architecture["family"] == "vit" else _resnet_names(architecture["block"])


def _architecture(config: Mapping[str, Any]) -> dict[str, Any]:
    name = config["architecture"]
    if vit := re.fullmatch(rf"(?:vit|deit)_({'|'.join(_VITS)})_patch(\d+)_(\d+|dinov2)", name):
        result = _VITS[vit[1]] | {"patch_size": int(vit[2]), "layer_scale": vit[3] == "dinov2"}
        result |= _GIANT_DINOV2 if (vit[1], vit[3]) == ("giant", "dinov2") else {}
    elif name in _RESNETS:
        result = _RESNETS[name]
    else:
        raise UserError(f"timm's architecture {name!r} is not supported. These are: {SUPPORTED}.")
    arguments, ours = dict(config.get("model_args", {})), _ARGUMENTS["vit" if vit else "resnet"]
    usual_pool = "token" if vit else "avg"
    for pool in {arguments.pop("global_pool", usual_pool), config.get("global_pool", usual_pool)} - {usual_pool}:
        raise UserError(f"its global_pool {pool!r} is not supported.")
    if unknown := sorted(arguments.keys() - ours.keys() - _PASSED_OVER):
        raise UserError(f"its model_args {listing(unknown)} are not supported.")
    return result | {ours[key]: value for key, value in arguments.items() if key in ours}


def _classes(config: Mapping[str, Any]) -> tuple[Class, ...]:
    count, labels = config["num_classes"], config.get("label_names") or config.get("labels")
    if not labels:
        return imagenet_classes() if count == 1000 else as_classes(map(str, range(count)))
    labels = [labels.get(str(number), str(number)) for number in range(count)] if isinstance(labels, dict) else labels
    classes, words = named_classes(list(map(str, labels))), config.get("label_descriptions") or {}
    names = distinct_names([words.get(entry.key, entry.name) for entry in classes])
    return tuple(map(Class, (entry.key for entry in classes), names))


def _resnet_names(block: str) -> Names:
    ours, theirs = r"block(\d+)_(\d+)/", "layer{next}.{1}."
    return {
        "stem_conv": "conv1",
        "stem_norm": "bn1",
        **{f"{ours}conv{index}": f"{theirs}conv{index + 1}" for index in range(3)},
        **{f"{ours}norm{index}": f"{theirs}bn{index + 1}" for index in range(2)},
        f"{ours}last_norm": theirs + ("bn2" if block == "basic" else "bn3"),
        f"{ours}shortcut_conv": f"{theirs}downsample.0",
        f"{ours}shortcut_norm": f"{theirs}downsample.1",
        "head": "fc",
    }
