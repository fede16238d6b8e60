"""Transformers' `preprocessor_config.json`, as our Preprocessing."""

import math
import re
from collections.abc import Mapping
from typing import Any

from imgcls.config import Preprocessing
from imgcls.runtime.errors import UserError

_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ViT": {"size": 224, "resample": 2},
    "ConvNext": {"size": 384, "resample": 3},
    "Bit": {"size": 224, "resample": 3, "crop_size": 224, "do_center_crop": True, **_CLIP},
}
_RESAMPLING = {2: "bilinear", 3: "bicubic"}  # Pillow's numbers
_CONVNEXT_STRETCHES_FROM = 384


def preprocessing(stored: Mapping[str, Any], channels: Any) -> Preprocessing:
    name = stored.get("image_processor_type") or stored.get("feature_extractor_type") or "ViTImageProcessor"
    kind = re.sub("(ImageProcessor|FeatureExtractor).*", "", name)
    if kind not in _DEFAULTS:
        raise UserError(f"its image processor {name!r} is not supported.")
    options = _DEFAULTS[kind] | {key: value for key, value in stored.items() if value is not None}
    if options["resample"] not in _RESAMPLING or not options.get("do_resize", True):
        raise UserError("its image processor does not resize with a bilinear or bicubic filter, as it must.")
    size, ratio = _geometry(kind, options)
    scale = 255 * options.get("rescale_factor", 1 / 255) if options.get("do_rescale", True) else 255
    normalises = options.get("do_normalize", True)
    return Preprocessing.model_validate(
        {
            "image_size": size,
            "channels": channels,
            "crop_ratio": ratio,
            "crop_rounding": "down",
            "interpolation": _RESAMPLING[options["resample"]],
            "mean": [value / scale for value in _values(options.get("image_mean", 0.5) if normalises else 0)],
            "deviation": [value / scale for value in _values(options.get("image_std", 0.5) if normalises else 1)],
        }
    )


def _geometry(kind: str, options: Mapping[str, Any]) -> tuple[Any, float | None]:
    """The image size, and the crop ratio."""
    size = options["size"]
    edge = size.get("shortest_edge") if isinstance(size, dict) else None if kind == "ViT" else size
    crop = _pair(options["crop_size"]) if options.get("do_center_crop") else None
    if edge is None and crop in (None, _pair(size)):
        return _pair(size), None
    if edge and kind == "ConvNext":
        return edge, options.get("crop_pct", 0.875) if edge < _CONVNEXT_STRETCHES_FROM else None
    if edge and crop and crop[0] == crop[1] <= edge:
        ratio = crop[0] / edge
        return crop, ratio if math.floor(crop[0] / ratio) == edge else math.nextafter(ratio, 0)
    raise UserError(f"its image processor's size {size} with the crop {crop} is not supported.")


def _pair(size: Any) -> tuple[int, ...]:
    return (size["height"], size["width"]) if isinstance(size, dict) else tuple(_values(size) * 2)[:2]


def _values(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
