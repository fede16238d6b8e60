"""Inputs that the tests share with `make_references.py`. All follow from seeds, so only outputs are stored."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

REFERENCES = Path(__file__).with_name("references.json")
ON_THE_HUB = ["timm/resnet18.a1_in1k", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"]
KEPT = 40  # outputs of each


def photo():
    """Blotches with fine detail on top, and sides whose centre crop falls between pixels."""
    random = np.random.RandomState(0)
    blotches = Image.fromarray(random.randint(0, 192, (6, 9, 3), np.uint8)).resize((431, 301), Image.Resampling.BICUBIC)
    return Image.fromarray(np.asarray(blotches).clip(0, 191) + random.randint(0, 64, (301, 431, 3), np.uint8))


def pixels(size):
    return np.random.RandomState(1).randint(0, 256, (1, *size, 3), np.uint8)


def tensor(name, shape):
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)
    if len(shape) > 1:
        return values / np.float32(np.sqrt(np.prod(shape[1:])))
    return values / 4 if name.endswith(("bias", "mean")) else np.exp(values / 4)


def write_checkpoint(folder, case):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in case["files"].items():
        (folder / name).write_text(json.dumps(content))
    save_file({name: tensor(name, shape) for name, shape in case["shapes"].items()}, folder / "model.safetensors")
    return folder
