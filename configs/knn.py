"""Nearest neighbours on the pixels of whole images at 32×32, or on the features of --config.init=MODEL. Give --data.

docs/baselines.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.model.update(name="knn", k=5, metric="l2")
    return config
