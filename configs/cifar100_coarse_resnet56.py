"""ResNet-56 on CIFAR-100's 20 coarse labels.

It has not been trained to its end, so there is no figure to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("cifar100_resnet56")
    config.data.label_column = "coarse_label"
    return config
