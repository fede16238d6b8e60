"""Transformers' checkpoints of ResNet, ViT and DINOv2. Keys that older files lack have that library's defaults."""

from collections.abc import Collection, Mapping
from typing import Any

from imgcls.config.architectures import named
from imgcls.errors import UserError, listing
from imgcls.pretrained.imagenet import named_classes
from imgcls.pretrained.processors import preprocessing
from imgcls.pretrained.weights import Names
from imgcls.spec import Spec

Json = Mapping[str, Any]

_CLASSES = [f"{family}{kind}" for family in ("ResNet", "ViT", "Dinov2") for kind in ("Model", "ForImageClassification")]
_ACTIVATIONS = {"gelu": "gelu", "gelu_python": "gelu", "quick_gelu": "gelu_sigmoid"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")


def check(config: Json) -> None:
    name = (config["architectures"] or [config["model_type"]])[0]
    if name not in _CLASSES:
        raise UserError(f"Transformers' architecture {name!r} is not supported. These are: {listing(_CLASSES)}.")
    _require(config, problem_type=[None, "single_label_classification", "multi_label_classification"])
    if config["model_type"] == "resnet":
        _require(config, hidden_act=["relu"], downsample_in_first_stage=[False], downsample_in_bottleneck=[False])
    else:
        _require(config, hidden_act=_ACTIVATIONS, pooler_act=["tanh"], patch_size=range(1, 1000))


def describe(config: Json, processor: Json, tensors: Collection[str]) -> tuple[Spec, Names]:
    kind, has_head = config["model_type"], config["architectures"][0].endswith("Classification")
    architecture, names = (
        _resnet(config) if kind == "resnet" else _vit(config, has_head, "pooler.dense.bias" in tensors)
    )
    if has_head:
        names = {ours: tuple(f"{kind}.{name}" for name in _each(theirs)) for ours, theirs in names.items()}
        names["head"] = "classifier.1" if kind == "resnet" else "classifier"
    labels = (config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}) if has_head else {}
    several = config.get("problem_type") == "multi_label_classification"
    if len(labels) == 1 and not several:
        raise UserError("its one output is a regression, not a class.")
    return Spec(
        task="multilabel" if several else "multiclass",
        classes=named_classes([str(labels[number]) for number in sorted(labels, key=int)]),
        preprocessing=preprocessing(processor, config.get("num_channels", 3)),
        architecture=architecture,
        loss="sigmoid" if several else "softmax",
    ), names


def _resnet(config: Json) -> tuple[dict[str, Any], dict[str, Any]]:
    block = config.get("layer_type", "bottleneck")
    architecture = named("resnet50") | {
        "block": block,
        "depths": config["depths"],
        "widths": [size if block == "basic" else size // 4 for size in config["hidden_sizes"]],
        "stem_width": config.get("embedding_size", 64),
    }
    ours, theirs = r"block(\d+)_(\d+)/", "encoder.stages.{0}.layers.{1}."
    return architecture, {
        "stem_conv": "embedder.embedder.convolution",
        "stem_norm": "embedder.embedder.normalization",
        ours + r"conv(\d)": theirs + "layer.{2}.convolution",
        ours + r"norm(\d)": theirs + "layer.{2}.normalization",
        ours + "last_norm": theirs + f"layer.{1 if block == 'basic' else 2}.normalization",
        ours + "shortcut_conv": theirs + "shortcut.convolution",
        ours + "shortcut_norm": theirs + "shortcut.normalization",
    }


def _vit(config: Json, has_head: bool, has_pooler: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    dino, gated = config["model_type"] == "dinov2", config.get("use_swiglu_ffn")
    width, patch, size = config["hidden_size"], config["patch_size"], config["image_size"]
    hidden = int(width * config.get("mlp_ratio", 4)) if dino else config["intermediate_size"]
    if gated:
        hidden = 2 * 8 * -(-int(hidden * 2 / 3) // 8)  # a gate and a value, each two thirds as wide, in whole eights
    architecture = named(f"vit_base_patch{patch}") | {
        "width": width,
        "depth": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "mlp_ratio": hidden / width,
        "pool": "token_and_mean" if dino and has_head else "token",
        "head": "mlp" if has_pooler else "linear",
        "activation": "swiglu" if gated else _ACTIVATIONS[config.get("hidden_act", "gelu")],
        "epsilon": config.get("layer_norm_eps", 1e-6 if dino else 1e-12),
        "layer_scale": dino,
        "attention_bias": config.get("qkv_bias", True),
        "position_grid": [side // patch for side in (size if isinstance(size, list) else (size, size))],
    }
    mlp = ("mlp.weights_in", "mlp.weights_out") if gated else ("mlp.fc1", "mlp.fc2")
    in_a_block = {
        "attention_norm": "norm1" if dino else "layernorm_before",
        "query_key_value": tuple(f"attention.attention.{part}" for part in ("query", "key", "value")),
        "attention_out": "attention.output.dense",
        "attention_scale": "layer_scale1.lambda1",
        "mlp_norm": "norm2" if dino else "layernorm_after",
        "mlp_in": mlp[0] if dino else "intermediate.dense",
        "mlp_out": mlp[1] if dino else "output.dense",
        "mlp_scale": "layer_scale2.lambda1",
    }
    return architecture, {
        "patches": "embeddings.patch_embeddings.projection",
        "class_token": "embeddings.cls_token",
        "position_embedding": "embeddings.position_embeddings",
        **{
            rf"block(\d+)/{ours}": tuple("encoder.layer.{0}." + name for name in _each(theirs))
            for ours, theirs in in_a_block.items()
        },
        "last_norm": "layernorm",
        "hidden": "pooler.dense",
    }


def _each(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def _require(config: Json, **choices: Collection[Any]) -> None:
    for key, allowed in choices.items():
        if key in config and config[key] not in allowed:
            raise UserError(f"its {key} {config[key]!r} is not supported.")
