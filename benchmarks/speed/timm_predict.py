"""What a user of timm would write to label a file or a folder: `python timm_predict.py MODEL PATH`."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image

model, given = timm.create_model(sys.argv[1], pretrained=True).eval(), Path(sys.argv[2])
model = model.to(memory_format=torch.channels_last)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
paths = sorted(path for path in given.rglob("*") if path.is_file()) or [given]
for part in (paths[start : start + 16] for start in range(0, len(paths), 16)):
    images = torch.stack([transform(Image.open(path).convert("RGB")) for path in part])
    with torch.inference_mode():
        best = model(images.to(memory_format=torch.channels_last)).softmax(1).topk(5)
    print(*zip(part, best.indices.tolist(), best.values.tolist(), strict=True), sep="\n")
