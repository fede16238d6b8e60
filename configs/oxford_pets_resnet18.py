"""ResNet-18 from scratch on the Oxford-IIIT pets: 37 breeds, about 100 photos of each.

Pretrained weights would do far better on so few. It needs an accelerator.
It has not been trained to its end, so there is no figure to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("cub_birds_resnet18")
    config.data.source = "tfds:oxford_iiit_pet"
    return config
