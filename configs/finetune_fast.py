"""Fine-tune a small pretrained network in minutes on a CPU. Give --data.

It starts from timm's ResNet-18 (Apache-2.0 licence, 47 MB), and takes most of its steps on small images.
docs/performance.md has what to expect.
"""

from ml_collections import ConfigDict

import imgcls


def get_config() -> ConfigDict:
    config = imgcls.configs("finetune")
    config.init = "hf:timm/resnet18.a1_in1k"
    config.train.update(epochs={0: 20, 500: 8, 2_000: 3, 10_000: 2}, early_sizes=128, early_share=0.6, cpu_devices=2)
    return config
