"""Write references.json with the source libraries: `python -m tests.pretrained.make_references`.

It needs torch, timm and transformers. Each small case is saved by its library, filled with seeded weights, and then
loaded and run by that library.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from safetensors.numpy import load_file

from tests.pretrained import cases

SMALL_VIT = {"embed_dim": 16, "depth": 1, "num_heads": 2, "img_size": 56}
TIMM = {
    "resnet18": {"layers": [1, 1, 1, 1]},
    "wide_resnet50_2": {"layers": [1, 1, 1, 1]},
    "vit_small_patch8_224": SMALL_VIT | {"qkv_bias": False, "mlp_ratio": 3},
    "vit_small_patch14_dinov2": SMALL_VIT,
    "mixer_s16_224": {"img_size": 56},
}
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8, "image_size": 32}
RESNET = {"embedding_size": 6, "hidden_sizes": [8, 16], "depths": [1, 2]}
STRETCH = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
SHRINK = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.9)
CROP = transformers.BitImageProcessorPil(size={"shortest_edge": 36}, crop_size={"height": 24, "width": 24})
TRANSFORMERS = {
    "resnet_basic": ("ResNetForImageClassification", RESNET | {"layer_type": "basic"}, SHRINK),
    "resnet_features": ("ResNetModel", RESNET, SHRINK),
    "vit": ("ViTForImageClassification", VIT | {"intermediate_size": 24, "layer_norm_eps": 0.1}, STRETCH),
    "vit_tanh": ("ViTForImageClassification", VIT | {"intermediate_size": 8, "hidden_act": "gelu_new"}, STRETCH),
    "vit_pooler": ("ViTModel", VIT | {"intermediate_size": 8, "hidden_act": "quick_gelu"}, STRETCH),
    "dinov2_features": ("Dinov2Model", VIT | {"image_size": 56}, CROP),
    "dinov2_gated": ("Dinov2ForImageClassification", VIT | {"image_size": 16, "use_swiglu_ffn": True}, CROP),
}


def seeded(folder):
    case = {
        "files": {path.name: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))},
        "shapes": {name: value.shape for name, value in sorted(load_file(folder / "model.safetensors").items())},
    }
    cases.write_checkpoint(folder, case)
    return case


def outputs(run, prepared, mean, deviation):
    plain = (cases.pixels(prepared.shape[2:]) / 255 - mean) / deviation
    inputs = {"tensor": torch.tensor(plain, dtype=torch.float32).permute(0, 3, 1, 2), "photo": prepared}
    with torch.no_grad():
        return {name: [float(f"{x:.7g}") for x in run(each).flatten()[: cases.KEPT]] for name, each in inputs.items()}


def timm_outputs(name):
    model = timm.create_model(name, pretrained=True).eval()
    options = timm.data.resolve_model_data_config(model)
    prepared = timm.data.create_transform(**options)(cases.photo())[None]
    return outputs(model, prepared, np.array(options["mean"]), np.array(options["std"]))


def timm_case(name, arguments, folder):
    model = timm.create_model(name, num_classes=5, **arguments)
    model.pretrained_cfg |= {"input_size": (3, 56, 56), "crop_pct": 0.9}
    timm.models.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return seeded(folder) | timm_outputs(f"local-dir:{folder}")


def transformers_case(name, arguments, processor, folder):
    kind = getattr(transformers, name)
    kind(kind.config_class(num_labels=5, **arguments)).save_pretrained(folder)
    processor.save_pretrained(folder)
    case, model = seeded(folder), kind.from_pretrained(folder).eval()
    field = "logits" if name.endswith("Classification") else "pooler_output"
    prepared = processor(cases.photo(), return_tensors="pt").pixel_values
    statistics = np.array(processor.image_mean), np.array(processor.image_std)
    return case | outputs(lambda images: model(images)[field], prepared, *statistics)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        found = {f"timm_{name}": timm_case(name, each, Path(root, name)) for name, each in TIMM.items()}
        found |= {name: transformers_case(*each, Path(root, name)) for name, each in TRANSFORMERS.items()}
    found |= {name: timm_outputs(f"hf-hub:{name}") for name in cases.ON_THE_HUB}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(case)}" for name, case in found.items())
    cases.REFERENCES.write_text(f"{{\n{lines}\n}}\n")
