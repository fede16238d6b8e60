"""The families of models. Each is a folder with its keys and variants, which need no JAX, and its `module.py`."""

import importlib
import re

from imgcls.models.baselines import BASELINES
from imgcls.models.family import Architecture, Family, Json, Size
from imgcls.runtime.code import is_reference
from imgcls.runtime.errors import UserError, suggestion

NETWORKS = ("linear", "cnn", "quicknet", "alexnet", "vgg", "googlenet", "resnet", "vit", "mixer", "custom")

FAMILIES: dict[str, Family] = {
    name: importlib.import_module(f"{__name__}.{name}").FAMILY for name in NETWORKS
} | BASELINES
PIXELS = {"family": "pixels"}  # what a kNN compares if it has no `init`
_PIXELS = Family(FAMILIES["linear"].keys, {}, any_image_size=True, features_are_pixels=True)


def family_of(architecture: Json) -> Family:
    return _PIXELS if architecture == PIXELS else FAMILIES[architecture["family"]]


def with_defaults(family: str, arguments: Json) -> Architecture:
    """The architecture of these arguments, with the family's defaults for the others."""
    fields = FAMILIES[family].keys.model_fields.items()
    defaults = {name: field.default for name, field in fields if not field.is_required() and field.default is not None}
    return {"family": family, **arguments, **{key: value for key, value in defaults.items() if key not in arguments}}


def named(name: str) -> Architecture:
    """What a `model.name` stands for."""
    if is_reference(name):
        return with_defaults("custom", {"module": name})
    homes = {variant: family for family, each in FAMILIES.items() for variant in each.variants}
    patched = re.fullmatch(r"(\w+_patch)([1-9][0-9]*)", name)
    variant, patch = (f"{patched[1]}16", {"patch_size": int(patched[2])}) if patched else (name, {})
    if variant not in homes:
        raise UserError(f"model.name: there is no model {name!r}. {suggestion(name, homes)}")
    return with_defaults(homes[variant], {**FAMILIES[homes[variant]].variants[variant], **patch})


def is_baseline(architecture: Json) -> bool:
    return architecture["family"] in BASELINES


def encoder_of(architecture: Json) -> Architecture:
    """The part of an architecture that decides its features."""
    head_keys = ("head", "cost") if is_baseline(architecture) else ()
    return architecture.get("encoder") or {key: value for key, value in architecture.items() if key not in head_keys}


def resizable(architecture: Json, image_size: Size) -> Architecture:
    """An architecture that keeps the weights that it has at `image_size`, at any other."""
    return {**family_of(architecture).made_for(architecture, image_size), **architecture}
