"""The five ablations of ViT-S/16 on ImageNet by Beyer et al. (2022), for `imgcls sweep`. It needs several accelerators.

Published top-1 after 90 epochs: 76.5% as it is, and 73.6%, 75.0%, 74.7%, 75.0% and 76.7% for the changes below
(google-research/big_vision, vit_s16_i1k). Not trained here.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("imagenet_vit_s16")
    config.sweep.ablations = {
        "no RandAugment or Mixup": {"augment.randaugment": None, "augment.mixup": 0.0},
        "learned positions": {"model.positions": "learned"},
        "batch 4096": {"train.batch_size": 4096},
        "class token": {"model.pool": "token"},
        "linear head": {"model.head": "linear"},
    }
    return config
