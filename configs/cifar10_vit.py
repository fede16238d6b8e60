"""ViT-Ti/4 on CIFAR-10 from scratch, with RandAugment, Mixup and CutMix.

It needs an accelerator. It has not been run to its end, so there is no figure to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.data = imgcls.configs("cifar10_resnet20").data
    config.augment.update(pad=4, flip=True, randaugment=(2, 6), erase=0.25, mixup=0.8, cutmix=1.0)
    config.model.update(name="vit_tiny_patch4", pool="mean", positions="sincos", stochastic_depth=0.1)
    config.train.update(epochs=200, batch_size=256, label_smoothing=0.1)
    config.optim.update(learning_rate=1e-3, weight_decay=0.05, clip_norm=1.0, warmup_share=0.05)
    return config
