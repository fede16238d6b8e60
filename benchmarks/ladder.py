"""Train every rung, from pixels to fine-tuning, on the scenes and the flowers, and print a table.

    python benchmarks/ladder.py WORKDIR --scenes DIR --flowers DIR

Each run has an empty cache, so its time includes reading the images, compiling and computing features.
The same command again goes on with the runs that are left.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RESNET = {"init": "hf:timm/resnet18.a1_in1k"}
RUNGS = {
    "pixel_knn": ("Nearest neighbours on pixels", "knn", {}),
    "linear": ("Linear on pixels", "linear", {}),
    "hog": ("HOG, SVM", "hog", {}),
    "words_bayes": ("Visual words, naive Bayes", "bovw", {"model.head": "naive_bayes"}),
    "words_svm": ("Visual words, SVM", "bovw", {}),
    "fisher": ("Fisher vectors, SVM", "fisher", {}),
    "cnn": ("A CNN from scratch, 32 pixels", "cifar10_fast", {"train.steps": 400, "data.validation": 0.1}),
    "feature_knn": ("Nearest neighbours on ResNet-18", "knn", RESNET | {"model.k": 20, "model.metric": "cosine"}),
    "probe": ("A probe on ResNet-18", "probe", RESNET),
    "finetune": ("ResNet-18, fine-tuned", "finetune_fast", {"data.validation": 0.1}),
}
SOURCES = {"scenes": {"data.splits.train": "seg_train", "data.splits.test": "seg_test"}, "flowers": {}}


def cell(workdir: Path, config: str, overrides: dict[str, object]) -> str:
    if not (workdir / "summary.json").exists():
        command = [sys.executable, "-m", "imgcls", "train", config, f"--workdir={workdir}"]
        command += [f"--config.{key}={value}" for key, value in overrides.items()]
        with tempfile.TemporaryDirectory() as cache:
            subprocess.run(command, env=os.environ | {"IMGCLS_CACHE": cache}, stdout=sys.stderr, check=True)
    summary = json.loads((workdir / "summary.json").read_text())
    return f"{summary['test']['top1']:.1%} | {summary['seconds']:,.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--scenes", required=True, help="a folder with seg_train and seg_test")
    parser.add_argument("--flowers", required=True, help="a folder with train and test")
    parser.add_argument("--rungs", nargs="+", choices=RUNGS, default=list(RUNGS))
    options = parser.parse_args()
    print("| Rung | Scenes | Time | Flowers | Time |\n" + "| --- " * 5 + "|")
    for rung in options.rungs:
        title, config, overrides = RUNGS[rung]
        cells = [
            cell(options.workdir / name / rung, config, overrides | keys | {"data.source": getattr(options, name)})
            for name, keys in SOURCES.items()
        ]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


main()
