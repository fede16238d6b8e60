"""ResNets, for ImageNet and for CIFAR."""

import importlib
from typing import Any, Literal

from imgcls.models.family import Arguments, Counts, Family, Json, NetworkKeys, Part, Reference, Size, check_stages
from imgcls.models.resnet.published import VARIANTS, from_timm, from_transformers
from imgcls.runtime.errors import UserError


class Keys(NetworkKeys):
    widths: Counts
    depths: Counts
    block: Literal["basic", "bottleneck"] | Reference
    stem: Literal["imagenet", "cifar"]
    shortcut: Literal["project", "pad"]
    zero_last_scale: bool = True
    dropout: Part = 0.0
    stochastic_depth: Part = 0.0
    arguments: Arguments = None


def check(architecture: Json, image_size: Size) -> None:
    check_stages(architecture, image_size)
    if architecture["shortcut"] == "pad" and list(architecture["widths"]) != sorted(architecture["widths"]):
        raise UserError("model.widths cannot shrink while model.shortcut is 'pad'. Use 'project'.")


FAMILY = Family(
    Keys,
    VARIANTS,
    "ResNet",
    any_image_size=True,
    rematerialises=True,
    check=check,
    from_timm=from_timm,
    timm_names="resnet18 to resnet200, wide_resnet50_2",
    from_transformers={"ResNet": from_transformers},
)


def __getattr__(name: str) -> Any:
    """The parts that a user's own code may build on. They need JAX, so they are imported on first use."""
    if name not in ("basic", "bottleneck"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.module"), name)
