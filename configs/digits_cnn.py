"""A small CNN on scikit-learn's 8×8 digits. It downloads nothing.

Expect 98% to 99% on the test split, in seconds on a CPU.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(source="digits", image_size=8, channels=1, mean=0.0, deviation=1.0, validation=0.0)
    config.model.name = "cnn"
    config.train.update(epochs=30, batch_size=64)
    config.optim.update(name="adam", learning_rate=0.003, schedule="constant")
    return config
