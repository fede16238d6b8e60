"""Fine-tune by the rule of Big Transfer (Kolesnikov et al., 2020), on an accelerator. Give --data.

The published result depends on the weights. BiT's own are of an architecture that is not supported, so this
starts from timm's ResNet-50 (Apache-2.0 licence). Not trained here. Where images are smaller than 96×96, the
rule takes data.image_size=128. Its crop, 480 of 512 pixels, is here a random crop of as much area or more.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.default_config()
    config.init = "hf:timm/resnet50.a1_in1k"
    config.head.start = "zeros"
    config.data.update(image_size=480, crop_ratio=None)
    config.augment.update(crop_area=(0.88, 1.0), flip=True, mixup={0: 0.0, 20_000: 0.1})
    config.train.update(steps={0: 500, 20_000: 10_000, 500_000: 20_000}, batch_size=512, accumulate=8)
    config.optim.update(name="sgd", learning_rate=0.003, schedule="step", warmup_steps={0: 100, 20_000: 500})
    config.optim.milestones = {0: (0.4, 0.6, 0.8), 20_000: (0.3, 0.6, 0.9)}
    config.eval.every_steps = 100
    return config
