"""A small CNN on Fashion-MNIST.

Expect over 91% on the test split, in minutes on a CPU.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("mnist_cnn")
    config.data.update(source="tfds:fashion_mnist", mean=0.29, deviation=0.35)
    config.augment.update(pad=0, flip=True)
    return config
