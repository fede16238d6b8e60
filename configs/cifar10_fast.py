"""CIFAR-10 to 91% in about three minutes on two CPU cores.

The ideas are airbench's (Jordan, 2024), and FFCV's growing images. A run trains on all 50,000 images.
On a GPU, add --config.train.precision=bfloat16.
docs/performance.md has the figures.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data.update(source="tfds:cifar10", image_size=32, mean=0.47, deviation=0.25, validation=0.0)
    config.augment.update(pad=1, pad_with="mirror", flip="alternate")
    config.model.name = "quicknet"
    config.train.update(epochs=5.4, early_sizes=(16, 24), early_share=0.5, batch_size=256)
    config.train.update(label_smoothing=0.2, batch_norm_momentum=0.8, cpu_devices=2)
    config.optim.update(name="muon", learning_rate=0.012, schedule="linear", momentum=0.6, beta2=0.95, muon_steps=3)
    config.optim.update(weight_decay=0.7, decay_patterns="conv*")
    config.eval.batch_size = 256
    return config
