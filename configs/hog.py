"""Histograms of oriented gradients with a linear SVM. Give --data.

docs/baselines.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.image_size = 64
    config.model.name = "hog"
    return config
