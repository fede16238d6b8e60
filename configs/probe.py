"""A linear head on a pretrained model's features: the quickest good classifier. Give --data.

It starts from DINOv2 ViT-S/14 (Meta, Apache-2.0 licence, 88 MB). docs/results.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.init = "hf:facebook/dinov2-small"
    config.head.update(keep=False, start="probe")
    config.train.steps = 0
    config.optim.freeze_share = 1.0
    config.eval.batch_size = 32
    return config
