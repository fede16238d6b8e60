"""Vision Transformers, DeiT and DINOv2."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from imgcls.models.family import Arguments, Family, Json, NetworkKeys, Part, Reference, Size
from imgcls.models.vit.published import VARIANTS, from_timm, from_transformers
from imgcls.runtime.errors import UserError


class Keys(NetworkKeys):
    patch_size: PositiveInt
    width: PositiveInt
    depth: PositiveInt
    heads: PositiveInt
    mlp_ratio: PositiveFloat
    pool: Literal["token", "mean"] = "token"
    positions: Literal["learned", "sincos"] = "learned"
    head: Literal["linear", "mlp"] = "linear"
    dropout: Part = 0.0
    attention_dropout: Part = 0.0
    stochastic_depth: Part = 0.0
    block: Reference | None = None
    attention: Reference | None = None
    arguments: Arguments = None


def check(architecture: Json, _: Size) -> None:
    width, heads = architecture["width"], architecture["heads"]
    if width % heads:
        raise UserError(f"model.width {width} is not a multiple of model.heads {heads}.")
    if architecture["positions"] == "sincos" and width % 4:
        raise UserError(f"model.positions 'sincos' needs a multiple of 4 as model.width, not {width}.")


def made_for(architecture: Json, image_size: Size) -> Json:
    """The positions stay on their grid, and are resampled to any other."""
    return {"position_grid": tuple(side // architecture["patch_size"] for side in image_size)}


FAMILY = Family(
    Keys,
    VARIANTS,
    "ViT",
    structure=("pool", "positions", "head"),
    any_image_size=True,
    rematerialises=True,
    has_attention=True,
    check=check,
    made_for=made_for,
    from_timm=from_timm,
    timm_names="vit_small_patch16_224, deit_base_patch16_384, vit_base_patch14_dinov2",
    from_transformers={"ViT": from_transformers, "Dinov2": from_transformers},
)
