"""ResNet-18 from scratch on your own photos, at 96 pixels. Give --data.

Expect about 70% on the 3,670 flower photos, in minutes on a CPU.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.image_size = 96
    config.augment.update(crop_area=(0.35, 1.0), flip=True)
    config.model.name = "resnet18"
    config.train.update(epochs=10, batch_size=64, cpu_devices=2)
    config.optim.update(learning_rate=1e-3, weight_decay=0.05, warmup_share=0.1)
    return config
