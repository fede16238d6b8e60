"""Logistic regression on the pixels of whole images at 32×32. Give --data.

docs/baselines.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.image_size = 32
    config.augment.flip = True
    config.model.name = "linear"
    config.train.epochs = 20
    config.optim.update(learning_rate=5e-4, weight_decay=1.0)
    return config
