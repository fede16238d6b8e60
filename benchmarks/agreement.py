"""How closely published checkpoints agree with their own libraries. It needs torch, timm and transformers."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

import imgcls
from imgcls.data.preprocessing import prepare

MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "timm/vit_small_patch16_224.augreg_in21k_ft_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
Transform = Callable[[Image.Image], torch.Tensor]


def source_library(name: str, has_head: bool) -> tuple[Callable[[torch.Tensor], torch.Tensor], Transform]:
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    kind = transformers.AutoModelForImageClassification if has_head else transformers.AutoModel
    network, processor = kind.from_pretrained(name).eval(), transformers.AutoImageProcessor.from_pretrained(name)
    return (
        lambda images: network(images)["logits" if has_head else "pooler_output"],
        lambda image: processor(image, return_tensors="pt").pixel_values[0],
    )


@torch.no_grad()
def compare(name: str, paths: list[Path]) -> str:
    ours = imgcls.load(f"hf:{name}")
    options, has_head = ours.spec.preprocessing, bool(ours.class_names)
    theirs, transform = source_library(name, has_head)
    pixels = np.stack([prepare(path.read_bytes(), options) for path in paths])
    found = np.concatenate([scores if has_head else features for scores, features in ours.outputs(pixels)])
    tensor = torch.tensor((pixels / 255 - options.mean) / options.deviation).float().permute(0, 3, 1, 2)
    same_tensor = theirs(tensor).numpy()
    same_file = theirs(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])).numpy()
    logits = (abs(found - same_tensor).max(axis=1) / np.ptp(same_tensor, axis=1)).max()
    if not has_head:
        from_files = abs(found - same_file).max() / np.ptp(found)
        return f"{name}: features {logits:.1e} of their range; from files {from_files:.1e}"
    probabilities = abs(ours.probabilities(found) - ours.probabilities(same_file)).max()
    return f"{name}: logits {logits:.1e} of their range; probabilities from files {probabilities:.1e}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    for model_name in arguments.models:
        print(compare(model_name, arguments.photos), flush=True)
