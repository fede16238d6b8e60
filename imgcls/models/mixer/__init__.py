"""MLP-Mixers, and those of timm with the names of their tensors."""

import re

from pydantic import PositiveFloat, PositiveInt

from imgcls.models.family import Family, Json, Names, NetworkKeys, Part, Published, timm_arguments

_SIZES = {"small": (8, 512), "base": (12, 768), "large": (24, 1024)}
VARIANTS = {
    f"mixer_{size}_patch16": {"patch_size": 16, "depth": depth, "width": width, "token_ratio": 0.5, "mlp_ratio": 4.0}
    for size, (depth, width) in _SIZES.items()
}
_TIMM_NAMES: Names = {
    "patches": "stem.proj",
    r"block(\d+)/token_norm": "blocks.{0}.norm1",
    r"block(\d+)/token_in": "blocks.{0}.mlp_tokens.fc1",
    r"block(\d+)/token_out": "blocks.{0}.mlp_tokens.fc2",
    r"block(\d+)/mlp_norm": "blocks.{0}.norm2",
    r"block(\d+)/mlp_in": "blocks.{0}.mlp_channels.fc1",
    r"block(\d+)/mlp_out": "blocks.{0}.mlp_channels.fc2",
    "last_norm": "norm",
    "head": "head",
}


class Keys(NetworkKeys):
    patch_size: PositiveInt
    width: PositiveInt
    depth: PositiveInt
    token_ratio: PositiveFloat
    mlp_ratio: PositiveFloat
    dropout: Part = 0.0
    stochastic_depth: Part = 0.0


def from_timm(config: Json) -> Published | None:
    if not (name := re.fullmatch(r"mixer_([sbl])(16|32)_224", config["architecture"])):
        return None
    size = next(size for size in _SIZES if size.startswith(name[1]))
    arguments = VARIANTS[f"mixer_{size}_patch16"] | {"patch_size": int(name[2])}
    return Published(arguments | timm_arguments(config, {}, "avg"), _TIMM_NAMES)


FAMILY = Family(Keys, VARIANTS, "Mixer", rematerialises=True, from_timm=from_timm, timm_names="mixer_b16_224")
