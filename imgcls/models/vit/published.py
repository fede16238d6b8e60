"""The named ViTs, and those of timm and Transformers with the names of their tensors."""

import re
from typing import Any

from imgcls.models.family import Json, Names, Published, require, timm_arguments

_SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"width": 192, "depth": 12, "heads": 3, "mlp_ratio": 4.0},
    "small": {"width": 384, "depth": 12, "heads": 6, "mlp_ratio": 4.0},
    "base": {"width": 768, "depth": 12, "heads": 12, "mlp_ratio": 4.0},
    "large": {"width": 1024, "depth": 24, "heads": 16, "mlp_ratio": 4.0},
    "huge": {"width": 1280, "depth": 32, "heads": 16, "mlp_ratio": 4.0},
    "giant": {"width": 1408, "depth": 40, "heads": 16, "mlp_ratio": 48 / 11},
    "gigantic": {"width": 1664, "depth": 48, "heads": 16, "mlp_ratio": 64 / 13},
}
VARIANTS = {f"vit_{size}_patch16": _SIZES[size] | {"patch_size": 16} for size in ("tiny", "small", "base", "large")}
_GIANT_DINOV2 = {"width": 1536, "heads": 24, "mlp_ratio": 16 / 3, "activation": "swiglu"}
_TIMM_ARGUMENTS = {
    "embed_dim": "width",
    "depth": "depth",
    "num_heads": "heads",
    "patch_size": "patch_size",
    "mlp_ratio": "mlp_ratio",
    "qkv_bias": "attention_bias",
}
_TIMM_NAMES: Names = {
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
_ACTIVATIONS = {"gelu": "gelu", "gelu_python": "gelu", "quick_gelu": "gelu_sigmoid"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")


def from_timm(config: Json) -> Published | None:
    if not (
        name := re.fullmatch(rf"(?:vit|deit)_({'|'.join(_SIZES)})_patch(\d+)_(\d+|dinov2)", config["architecture"])
    ):
        return None
    arguments = _SIZES[name[1]] | {"patch_size": int(name[2]), "layer_scale": name[3] == "dinov2"}
    arguments |= _GIANT_DINOV2 if (name[1], name[3]) == ("giant", "dinov2") else {}
    return Published(arguments | timm_arguments(config, _TIMM_ARGUMENTS, "token"), _TIMM_NAMES)


def from_transformers(config: Json, has_head: bool, has_pooler: bool) -> Published:
    require(config, hidden_act=_ACTIVATIONS, pooler_act=["tanh"], patch_size=range(1, 1000))
    dino, gated = config["model_type"] == "dinov2", config.get("use_swiglu_ffn")
    width, patch, size = config["hidden_size"], config["patch_size"], config["image_size"]
    hidden = int(width * config.get("mlp_ratio", 4)) if dino else config["intermediate_size"]
    if gated:
        hidden = 2 * 8 * -(-int(hidden * 2 / 3) // 8)  # a gate and a value, each two thirds as wide, in whole eights
    arguments = {
        "patch_size": patch,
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
    names: Names = {
        "patches": "embeddings.patch_embeddings.projection",
        "class_token": "embeddings.cls_token",
        "position_embedding": "embeddings.position_embeddings",
        **{
            rf"block(\d+)/{ours}": tuple(
                "encoder.layer.{0}." + name for name in ([theirs] if isinstance(theirs, str) else theirs)
            )
            for ours, theirs in in_a_block.items()
        },
        "last_norm": "layernorm",
        "hidden": "pooler.dense",
        "head": "classifier",
    }
    return Published(arguments, names)
