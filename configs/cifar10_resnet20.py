"""ResNet-20 on CIFAR-10, by the recipe of He et al. (2015).

Published top-1 after 200 epochs: 91.25% (the paper) and 91.73% (akamaster/pytorch_resnet_cifar10).
The latter decays every parameter and trains on all 50,000 images; here only kernels decay, and a
tenth is held out for validation. The rate drops at a half and three quarters of any `train.epochs`.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(
        source="tfds:cifar10", image_size=32, mean=(0.491, 0.482, 0.447), deviation=(0.247, 0.243, 0.262)
    )
    config.augment.update(pad=4, flip=True)
    config.model.update(name="resnet20", zero_last_scale=False)
    config.train.update(epochs=200, batch_size=128, cpu_devices=2)
    config.optim.update(name="sgd", learning_rate=0.1, momentum=0.9, weight_decay=1e-4, schedule="step")
    return config
