"""ResNet-56 on CIFAR-100's 100 fine labels, by the CIFAR-10 recipe.

It has not been trained to its end, so there is no figure to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("cifar10_resnet20")
    config.data.update(source="tfds:cifar100", mean=(0.507, 0.487, 0.441), deviation=(0.267, 0.256, 0.276))
    config.model.name = "resnet56"
    config.optim.weight_decay = 5e-4
    return config
