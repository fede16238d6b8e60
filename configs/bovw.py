"""A bag of 1,000 visual words over SIFT on a grid, with a linear SVM. Give --data.

docs/baselines.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(image_size=128, channels=1)
    config.model.name = "bovw"
    return config
