"""ResNet-50 on ImageNet, by "ResNet strikes back" A3 (Wightman et al., 2021). It needs several accelerators.

Published top-1 after 100 epochs: 78.05% (timm's resnet50.a3_in1k). Not trained here.
The settings are those of open-mmlab/mmpretrain, but RandAugment's magnitude has no noise, and the rate
falls to 0 instead of 1e-6.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("imagenet_resnet50")
    config.data.crop_ratio = 0.95
    config.augment.update(randaugment=(2, 6), mixup=0.1, cutmix=1.0)
    config.train.update(batch_size=2048, image_size=160, loss="sigmoid")
    config.optim.update(name="lamb", nesterov=False, weight_decay=0.02)
    config.optim.learning_rate = 8e-3
    # timm averages the loss over the 1,000 classes and we sum it, so its clip of 1 and epsilon of 1e-6 grow as much.
    config.optim.update(clip_norm=1000.0, epsilon=1e-3)
    return config
