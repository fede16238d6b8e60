"""Does pretraining pay? Fine-tune a run on a small data set at another size, beside the same network from scratch."""

import argparse
import statistics
from pathlib import Path

import imgcls

# Both arms have the same network, data, augmentation and length.
RECIPE = {
    "data": {"image_size": 64, "crop_ratio": 1.0, "validation": 0.2},
    "augment": {"pad": 6, "flip": True},
    "train": {"steps": 200, "batch_size": 32},
    "optim": {"learning_rate": 3e-3, "weight_decay": 0.05, "warmup_share": 0.1},
    "eval": {"every_steps": 50},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pretrained", help="a run of resnet20")
    parser.add_argument("source")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    arms = {"scratch": {"model.name": "resnet20"}, "pretrained": {"init": options.pretrained, "head.start": "probe"}}
    for name, keys in arms.items():
        scores = [
            imgcls.train(RECIPE, options.folder / f"{name}{seed}", options.source, keys | {"seed": seed})["test"][
                "top1"
            ]
            for seed in range(options.seeds)
        ]
        print(f"{name}: mean {statistics.mean(scores):.1%} of {', '.join(f'{score:.1%}' for score in scores)}")
