"""ViT-B/16 on ImageNet with the sigmoid loss, after Steiner et al. (2021). It needs many accelerators.

Published top-1 after 300 epochs: about 79% (google-research/big_vision, vit_i1k). Not trained here.
That run leaves out 1% of the training split, and its RandAugment has Cutout among the operations.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("imagenet_vit_s16")
    config.augment.update(randaugment=(2, 15), mixup=0.5)
    config.model.update(name="vit_base_patch16", pool="token", positions="learned", head_bias=-6.9)
    config.train.update(epochs=300, batch_size=4096, loss="sigmoid")
    return config
