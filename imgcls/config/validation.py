"""From keys and values to a checked Config, or to one message about the first mistake."""

import difflib
import operator
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from imgcls.config.architectures import architecture
from imgcls.config.schema import AUTO, KEYS, SUPERVISED, Config
from imgcls.config.tasks import loss_and_metric
from imgcls.runtime import code
from imgcls.runtime.errors import UserError


def check_key(key: str) -> None:
    if key not in KEYS:
        alike = [known for known in KEYS if key.rpartition(".")[2] in _short_names(known)]
        (nearest,) = difflib.get_close_matches(key, alike or KEYS, n=1, cutoff=0)
        raise UserError(f"There is no config key {key!r}. Did you mean {nearest!r}?")


def _short_names(key: str) -> tuple[str, str]:
    """`learning_rate` and `lr`, for `optim.learning_rate`."""
    name = key.rpartition(".")[2]
    return name, "".join(word[0] for word in name.split("_"))


def validate(flat: Mapping[str, Any], waits: bool = False) -> Config:
    """A config that `waits` for its `init` has stand-ins for some values, so its architecture is checked later."""
    config = _typed(flat)
    if not waits and config.model.name != AUTO:
        architecture(config)
    check_combinations(config, waits)
    for arguments in set(code.KEYS.values()):
        owners = [key for key, its in code.KEYS.items() if its == arguments]
        if flat.get(arguments) and not code.references(map(flat.get, owners)):
            raise UserError(
                f"{arguments} is for code of your own, and {' or '.join(owners)} names none (file.py:name)."
            )
    return config


def changed(config: Config, flat: Mapping[str, Any]) -> Config:
    """The config with other values for some keys. Only these values are validated."""
    given = _typed(flat)
    for key in flat:
        section, _, name = key.rpartition(".")
        update = {name: operator.attrgetter(key)(given)}
        config = config.model_copy(
            update={section: getattr(config, section).model_copy(update=update)} if section else update
        )
    return config


def _typed(flat: Mapping[str, Any]) -> Config:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        check_key(key)
        *sections, name = key.split(".")
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        first = max(error.errors(), key=lambda each: len(each["loc"]))  # of a union, the branch that got furthest
        place = ".".join(map(str, first["loc"])) + "."
        key = next(key for key in flat if place.startswith(f"{key}."))
        reason = "it needs two values" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
        raise UserError(f"{key} cannot be {flat[key]!r}: {reason[0].lower()}{reason[1:]}.") from None


def check_combinations(config: Config, waits: bool) -> None:
    """Refuse values that are each in range, but do not go together."""
    data, train, area = config.data, config.train, config.augment.crop_area
    if not config.init and (config.head.start == "probe" or train.steps == 0):
        raise UserError("head.start 'probe' and train.steps 0 need a MODEL to start from. Set init.")
    for key, values in {"mean": data.mean, "deviation": data.deviation}.items():
        if len(values) not in (1, data.channels):
            hint = " With init, leave data.channels unset: images are converted to suit it." if config.init else ""
            raise UserError(f"data.{key} has {len(values)} values, but data.channels is {data.channels}.{hint}")
    if max(data.mean + data.deviation) > 1:
        raise UserError("data.mean and data.deviation are for pixels from 0 to 1. Divide them by 255.")
    if data.validation + data.test >= 1:
        raise UserError("data.validation and data.test together leave nothing to train on.")
    if data.fold is not None and data.fold >= (data.folds or 0):
        raise UserError(f"data.fold counts from 0 to below data.folds, which is {data.folds}.")
    if data.folds and train.patience:
        raise UserError("train.patience would fit the length of a run to the fold that scores it. Unset it with folds.")
    if train.batch_size % train.accumulate:
        raise UserError(f"train.accumulate {train.accumulate} does not divide train.batch_size {train.batch_size}.")
    if train.frozen_models and train.objective == SUPERVISED:
        raise UserError("train.frozen_models is for an objective of your own. Set train.objective (file.py:name).")
    if config.eval.min_precision and config.eval.min_recall:
        raise UserError(
            "One threshold can promise a precision or a recall. Unset eval.min_precision or eval.min_recall."
        )
    if config.task:
        loss_and_metric(config, config.task)
    for size in train.early_sizes or ():
        if any(side > last for side, last in zip(size, config.training_size, strict=True)) and not waits:
            raise UserError(f"train.early_sizes has {size}, which is larger than the last, {config.training_size}.")
    if area and area[0] > area[1]:
        raise UserError(f"augment.crop_area {area} must give the smaller share first.")
