"""From a config's `model.*` keys, and the architecture of its `init`, to the architecture of the run."""

import json

from pydantic import TypeAdapter, ValidationError

from imgcls.config.schema import AUTO, Config
from imgcls.models import PIXELS, encoder_of, family_of, is_baseline, named, resizable
from imgcls.models.family import Architecture, Json
from imgcls.runtime.code import is_reference
from imgcls.runtime.errors import UserError, listing


def architecture(config: Config, inherited: Json | None = None) -> Architecture:
    """The named architecture, or the one `inherited` from `init`, varied by the other `model.*` keys."""
    name = config.model.name
    base = dict(inherited or {}) if name == AUTO else named(name)
    changes = config.model.model_dump(exclude={"name"}, exclude_none=True)
    _check_keys(base, changes, str(config.init) if name == AUTO else name)
    result = base | changes
    if name == "knn":
        result["encoder"] = encoder_of(inherited or PIXELS)
    elif name != AUTO and is_baseline(base) and config.init:
        raise UserError(f"{name} computes its own features, so it takes no init. Of the baselines, only knn does.")
    elif inherited and is_baseline(inherited):
        raise UserError(
            f"{config.init} is a {inherited['family']} baseline, not a network. Only knn can start from it."
        )
    elif inherited:
        _check_same_shape(result, inherited, config)
        result = {**inherited, **changes}
    for part in (result, result.get("encoder", PIXELS)):
        family_of(part).check(part, config.data.image_size)
    _check_training(result, config)
    return resizable(result, config.data.image_size) if config.train.image_size or config.train.early_sizes else result


def _check_keys(base: Json, changes: Json, owner: str) -> None:
    """The config has checked each against all families that have it."""
    keys = family_of(base).keys
    for key, value in changes.items():
        if key not in keys.model_fields and key != "arguments":
            raise UserError(f"model.{key} does not apply to {owner}, which has {listing(keys.model_fields, 30)}.")
        try:
            if key != "arguments":
                TypeAdapter(keys.model_fields[key].rebuild_annotation()).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise UserError(
                f"model.{key} cannot be {value!r} in a {base['family']}: {reason[0].lower()}{reason[1:]}."
            ) from None


def _check_same_shape(wanted: Json, inherited: Json, config: Config) -> None:
    """A user's own block may take the place of another."""
    family = family_of(wanted)
    for key in ["family", *sorted(wanted.keys() & {*family.shape_keys, *family.structure})]:
        if json.dumps(wanted[key]) != json.dumps(inherited.get(key)) and not (
            key == "block" and is_reference(wanted[key])
        ):
            advice = f"leave model.{key} unset" if config.model.name == AUTO else f"use --config.model.name={AUTO}"
            raise UserError(
                f"The config's model has {key} {wanted[key]!r}, but {config.init} has {inherited.get(key)!r}. "
                f"Its weights fit only its own shape, so {advice}."
            )


def _check_training(result: Json, config: Config) -> None:
    family, patch, train = family_of(result), encoder_of(result).get("patch_size", 1), config.train
    sizes = [("train.image_size", train.image_size), *(("train.early_sizes", size) for size in train.early_sizes or ())]
    for key, size in [("data.image_size", config.data.image_size), *(sizes if family.module else ())]:
        if size and any(side % patch for side in size):
            raise UserError(f"{key} {size} is not a multiple of the patch size, {patch}.")
        if size and key != "data.image_size" and not family.any_image_size:
            raise UserError(f"{key} does not apply to a {result['family']}, whose weights fit one size.")
    if train.rematerialise and family.module and not family.rematerialises:
        raise UserError(
            f"train.rematerialise is for networks of blocks, such as ResNets and ViTs, not for a {result['family']}."
        )
