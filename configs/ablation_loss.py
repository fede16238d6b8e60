"""Softmax against sigmoid, with a small CNN on CIFAR-10 and 3 seeds, for `imgcls sweep`. Minutes on a CPU.

docs/experiments.md has the table.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(source="tfds:cifar10", image_size=32, mean=0.47, deviation=0.25)
    config.model.update(name="cnn", widths=(16, 32, 64))
    config.train.update(epochs=4, loss="softmax")
    config.optim.update(learning_rate=0.005, weight_decay=0.05, warmup_share=0.05)
    config.eval.every_steps = 175
    # Sigmoids start at a chance of one in ten, as a softmax does.
    config.sweep.ablations = {"softmax": {}, "sigmoid": {"train.loss": "sigmoid", "model.head_bias": -2.2}}
    config.sweep.seeds = 3
    return config
