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
    config.augment.update(crop_area={"vit": (0.5, 1.0), "*": (0.3, 1.0)}, flip=True)
    config.train.update(batch_size=32, label_smoothing={"vit": 0.0, "*": 0.1})
    config.train.epochs = {
        "vit": {0: 10, 500: 4, 2_000: 2, 5_000: 1},
        "*": {0: 20, 500: 10, 2_000: 6, 10_000: 3, 50_000: 2},
    }
    config.optim.learning_rate = {"vit": {0: 1e-5, 500: 3e-5, 5_000: 1e-4}, "*": 4e-3}
    config.optim.update(weight_decay=0.05, warmup_share=0.1, clip_norm=1.0, layer_decay=0.8, freeze_share=0.5)
    config.eval.batch_size = 32
    return config
