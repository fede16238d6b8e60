"""Fisher vectors of SIFT on a grid, in a spatial pyramid, with a linear SVM. Give --data.

docs/baselines.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(image_size=128, channels=1)
    config.model.name = "fisher"
    return config
