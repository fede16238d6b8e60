"""Logistic regression on scikit-learn's 8×8 digits, by full-batch gradient descent.

Expect exactly 12 errors in the 360 test digits, in a few seconds on a CPU.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("digits_cnn")
    config.model.name = "linear"
    config.train.update(epochs=500, batch_size=1437)
    config.optim.update(name="sgd", learning_rate=2.0, momentum=0.0, weight_decay=0.001)
    return config
