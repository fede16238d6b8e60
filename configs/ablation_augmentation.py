"""Augmentation on and off, with a small CNN on your photos and 3 seeds, for `imgcls sweep`. Give --data.

Minutes on a CPU. docs/experiments.md has the table for the flowers.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.image_size = 32
    config.augment.update(pad=3, pad_with="mirror", flip=True)
    config.model.update(name="cnn", widths=(16, 32, 64))
    config.train.update(epochs=40, batch_size=64)
    config.optim.update(learning_rate=0.005, weight_decay=0.05, warmup_share=0.05)
    config.sweep.ablations = {"augmentation": {}, "none": {"augment.pad": 0, "augment.flip": False}}
    config.sweep.seeds = 3
    return config
