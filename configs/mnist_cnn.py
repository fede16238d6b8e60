"""A small CNN on MNIST.

Expect over 99.2% on the test split, in minutes on a CPU.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(source="tfds:mnist", image_size=28, channels=1, mean=0.13, deviation=0.31)
    config.augment.pad = 2
    config.model.update(name="cnn", hidden_width=128, dropout=0.2)
    config.train.epochs = 8
    config.optim.update(learning_rate=0.002, weight_decay=0.05, warmup_share=0.1)
    return config
