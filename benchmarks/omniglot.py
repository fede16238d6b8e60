"""Omniglot's 20 one-shot runs (Lake et al., 2015): 20 characters of an unseen alphabet, one drawing of each.

A CNN learns the background characters, and their turned and mirrored forms as classes of their own. Each run's test
drawings then take the label of the nearest training drawing, by the network's features.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.ndimage import center_of_mass

import imgcls
from imgcls.evaluation.few_shot import nearest_prototypes

SIZE, WINDOW = 32, 100  # pixels that the network sees, of so many around the ink's centre
CONFIG = {
    "data": {"image_size": SIZE, "channels": 1, "mean": 0.08, "deviation": 0.25, "validation": 0, "test": 0},
    "augment": {"warp": 0.2},
    "model": {"name": "cnn", "widths": (32, 64, 128, 256)},
    "train": {"epochs": 6, "batch_size": 256, "label_smoothing": 0.1},
    "optim": {"learning_rate": 3e-3, "weight_decay": 0.1, "warmup_share": 0.05},
}
Episode = tuple[np.ndarray, np.ndarray]  # a drawing of each character, and another of each in the same order


def drawing(path: Path) -> np.ndarray:
    ink = ImageOps.invert(Image.open(path).convert("L"))
    top, left = (round(centre - WINDOW / 2) for centre in center_of_mass(np.asarray(ink)))
    return np.asarray(ink.crop((left, top, left + WINDOW, top + WINDOW)).resize((SIZE, SIZE), Image.Resampling.BOX))


def alphabet(folder: Path) -> np.ndarray:
    """`[characters, drawers, height, width]`."""
    return np.array([list(map(drawing, sorted(character.glob("*.png")))) for character in sorted(folder.iterdir())])


def views(images: np.ndarray) -> list[np.ndarray]:
    return [np.rot90(each, turns, (-2, -1)) for each in (images, images[..., ::-1]) for turns in range(4)]


def official_runs(folder: Path) -> Iterator[Episode]:
    for run in sorted(folder.glob("run*/class_labels.txt")):
        pairs = np.array([[drawing(folder / name) for name in line.split()] for line in run.read_text().splitlines()])
        yield pairs[:, 1], pairs[:, 0]


def accuracy(classifier: imgcls.Classifier, episodes: list[Episode]) -> float:
    """A drawing's features are those of its eight views, end to end."""
    right = []
    for support, queries in episodes:
        features = np.hstack([classifier.embed(view) for view in views(np.concatenate([support, queries]))])
        labels = np.arange(len(support))
        right += list(nearest_prototypes(features[labels], labels, features[len(labels) :]) == labels)
    return float(np.mean(right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("background", type=Path, help="images_background, unpacked")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--runs", type=Path, help="all_runs, unpacked. Leave it out while choosing settings")
    arguments = parser.parse_args()

    alphabets = [alphabet(folder) for folder in sorted(arguments.background.iterdir())]
    characters = np.concatenate(views(np.concatenate([each for n, each in enumerate(alphabets) if n % 10 != 9])))
    labels = np.repeat(np.arange(len(characters)), characters.shape[1])
    imgcls.train(CONFIG, arguments.workdir, (characters.reshape(-1, SIZE, SIZE), labels))

    classifier = imgcls.load(arguments.workdir)
    drawers = list(itertools.pairwise(range(characters.shape[1])))
    held_out = [(each[:20, first], each[:20, second]) for each in alphabets[9::10] for first, second in drawers]
    print(f"Held-out background alphabets: {accuracy(classifier, held_out):.2%}")
    if arguments.runs:
        print(f"The official runs: {accuracy(classifier, list(official_runs(arguments.runs))):.2%}")


if __name__ == "__main__":
    main()
