"""Fine-tune a pretrained model, starting with a probe's head. Give --data.

It starts from DINOv2 ViT-S/14 (Meta, Apache-2.0 licence, 88 MB), and serves the probe unless training beats
that on validation. docs/results.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.init = "hf:facebook/dinov2-small"
    config.head.start = "probe"
    config.augment.update(crop_area=(0.5, 1.0), flip=True)
    config.train.update(epochs={0: 10, 500: 5, 2_000: 3, 4_000: 2, 10_000: 1}, batch_size=32)
    config.optim.update(learning_rate=1e-4, weight_decay=0.05, warmup_share=0.1, clip_norm=1.0)
    config.optim.update(layer_decay=0.8, freeze_share=0.5)
    config.eval.batch_size = 32
    return config
