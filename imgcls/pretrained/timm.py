"""timm's checkpoints: `config.json` names an architecture and gives its preprocessing."""

from collections.abc import Mapping
from typing import Any

from imgcls.config import Preprocessing
from imgcls.data.classes import Class
from imgcls.data.labels import as_classes, distinct_names
from imgcls.inference.spec import Spec
from imgcls.models import FAMILIES, with_defaults
from imgcls.models.family import Architecture, Names
from imgcls.pretrained.imagenet import imagenet_classes, named_classes
from imgcls.runtime.errors import UserError


def describe(config: Mapping[str, Any]) -> tuple[Spec, Names]:
    published = config.get("pretrained_cfg", config)
    channels, *size = published["input_size"]
    architecture, names = _architecture(config)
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
    return spec, names


def _architecture(config: Mapping[str, Any]) -> tuple[Architecture, Names]:
    for name, family in FAMILIES.items():
        if found := family.from_timm(config):
            return with_defaults(name, found.arguments), found.names
    examples = ", ".join(filter(None, (family.timm_names for family in FAMILIES.values())))
    raise UserError(
        f"timm's architecture {config['architecture']!r} is not supported. Names like these are: {examples}."
    )


def _classes(config: Mapping[str, Any]) -> tuple[Class, ...]:
    count, labels = config["num_classes"], config.get("label_names") or config.get("labels")
    if not labels:
        return imagenet_classes() if count == 1000 else as_classes(map(str, range(count)))
    labels = [labels.get(str(number), str(number)) for number in range(count)] if isinstance(labels, dict) else labels
    classes, words = named_classes(list(map(str, labels))), config.get("label_descriptions") or {}
    names = distinct_names([words.get(entry.key, entry.name) for entry in classes])
    return tuple(map(Class, (entry.key for entry in classes), names, strict=True))
