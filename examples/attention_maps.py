"""Show where a ViT's class token looks: `python examples/attention_maps.py PHOTO OUT.png [MODEL]`."""

import sys

import numpy as np
from PIL import Image, ImageOps

import imgcls

SIDE = 448


def main(photo: str, out: str, model: str = "hf:facebook/dinov2-small") -> None:
    pixels = imgcls.load(model).spec.preprocessing
    module, variables = imgcls.create_model(model, image_size=SIDE)
    image = np.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("RGB").resize((SIDE, SIDE)))
    normalised = (image / 255 - pixels.mean) / pixels.deviation

    found = module.apply(variables, normalised[None], attention_maps=True).intermediates
    weights = found[f"attention{module.depth - 1}"][0]  # [heads, queries, keys], with the class token first
    patches = np.asarray(weights[:, 0, 1:].mean(axis=0)).reshape(SIDE // module.patch_size, -1)

    heat = np.asarray(Image.fromarray(patches / np.quantile(patches, 0.98)).resize((SIDE, SIDE))).clip(0, 1)
    Image.fromarray(np.hstack([image, (image * heat[..., None]).astype(np.uint8)])).save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
