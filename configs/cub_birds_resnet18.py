"""ResNet-18 from scratch on CUB-200-2011: 200 species of birds, about 30 photos of each.

Pretrained weights would do far better on so few. It needs an accelerator.
It has not been trained to its end, so there is no figure to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("photos_resnet18")
    config.data.update(source="tfds:caltech_birds2011", image_size=224)
    config.augment.update(randaugment=(2, 5), mixup=0.2)
    config.train.update(epochs=200, label_smoothing=0.1)
    return config
