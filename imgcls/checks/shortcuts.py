"""What does it look at?"""

import itertools
from collections.abc import Iterable

import numpy as np
from scipy.special import logsumexp, ndtri

from imgcls.checks.scored import Result, Scored, estimate, marks, trivial_mark
from imgcls.data.classes import matches
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared_array
from imgcls.data.tables.columns import named_like
from imgcls.inference.classifier import Classifier
from imgcls.inference.decisions import offsets, probabilities

BORDER = 1 / 6  # of a side
PATCHES = 4  # along a side, to shuffle
CELLS = 8  # along a side; a mask of an occlusion map covers 2×2
MOST_TEMPLATES = 20


def regions(classifier: Classifier, split: Split) -> Result:
    """The marks with parts of the image hidden or moved, and how often the answer follows another image's corners."""
    spec, targets, random = classifier.spec, split.labels.toarray(), np.random.default_rng(0)
    images = prepared_array(split, spec.preprocessing)
    fill = images.mean(axis=(0, 1, 2)).astype(np.uint8)
    rows, columns = (_inside(side) for side in images.shape[1:3])
    centre, corners = np.outer(rows, columns)[..., None], np.outer(~rows, ~columns)[..., None]
    donors = _donors(targets, random)
    versions: dict[str, Iterable[np.ndarray]] = {
        "clean": images,
        "centre_hidden": (np.where(centre, fill, image) for image in images),
        "border_hidden": (np.where(centre, image, fill) for image in images),
        "patches_shuffled": (_shuffled(image, random) for image in images),
        "corners_swapped": (np.where(corners, images[donor], images[own]) for own, donor in enumerate(donors)),
    }
    joined = classifier.scores(itertools.chain(*versions.values()))
    scores = dict(zip(versions, np.split(joined, len(versions)), strict=True))
    found = {name: estimate(marks(spec, each, targets)) for name, each in scores.items()}
    before, after = (marks(spec, scores[name], targets[donors]) for name in ("clean", "corners_swapped"))
    follows, givers = (after - before).clip(0), targets[donors] >= 0.5
    # A stamp may be on one class alone. The worst of many is judged by a wider interval.
    classes = np.flatnonzero(givers.any(axis=0))
    strict = float(-ndtri(0.025 / max(len(classes), 1)))
    by_class = [{"class": spec.classes[each].name} | estimate(follows[givers[:, each]], strict) for each in classes]
    return found | {
        "follows_corners": estimate(follows),
        "follows_corners_most": max(by_class, key=lambda each: each["low"], default=None),
        "trivial": trivial_mark(spec, split),
    }


def occlusion_maps(classifier: Classifier, split: Split) -> list[Result]:
    """For each image, by how much hiding each part lowers the log odds of the answer (Zeiler and Fergus, 2014)."""
    spec, found = classifier.spec, []
    images = prepared_array(split, spec.preprocessing)
    covers = np.eye(CELLS - 1, CELLS) + np.eye(CELLS - 1, CELLS, 1)  # [masks along a side, cells]
    down, across = (covers[:, np.arange(side) * CELLS // side] for side in images.shape[1:3])
    masks = [np.outer(rows, columns) > 0 for rows, columns in itertools.product(down, across)]
    shares = covers / covers.sum(axis=0)  # a cell gets the mean over the masks that cover it
    for identity, image in zip(split.ids.tolist(), images, strict=True):
        fill = image.mean(axis=(0, 1)).astype(np.uint8)
        scores = classifier.scores([image, *(np.where(mask[..., None], fill, image) for mask in masks)])
        answer = int((scores[0] - offsets(spec)).argmax())
        others = 0 if spec.task == "multilabel" else logsumexp(np.delete(scores, answer, axis=1), axis=1)
        odds = scores[:, answer] - others
        drops = shares.T @ (odds[0] - odds[1:]).reshape(CELLS - 1, CELLS - 1) @ shares
        about = {"id": identity, "label": spec.classes[answer].name}
        chance = float(probabilities(spec.task, scores[:1])[0, answer])
        found.append(about | {"probability": chance, "map": drops.round(4).tolist()})
    return found


def class_templates(classifier: Classifier) -> dict[str, np.ndarray] | None:
    """A linear model's weights for its first classes, as uint8 images in which grey is 0."""
    spec, pixels = classifier.spec, classifier.spec.preprocessing
    if not spec.family.features_are_pixels:
        return None
    kernel = np.asarray(classifier.variables["params"]["head"]["kernel"]).T[:MOST_TEMPLATES]
    scaled = 127.5 + 127.5 * kernel / np.maximum(np.quantile(abs(kernel), 0.995, axis=1, keepdims=True), 1e-12)
    images = scaled.clip(0, 255).astype(np.uint8).reshape(-1, *pixels.image_size, pixels.channels)
    return dict(zip(classifier.class_names[-spec.outputs :], images, strict=False))


def shape_bias(data: Scored) -> Result | None:
    """Where an image's shape and texture name different classes and the answer is one of them, how often the shape.

    The manifest has a column `texture` or `shape` or both, and the label stands for one that it lacks (Geirhos, 2019).
    """
    columns = {cue: named_like(data.split.columns, cue) for cue in ("shape", "texture")}
    if data.spec.task == "multilabel" or not any(columns.values()):
        return None

    def classes(names: list[str]) -> np.ndarray:
        if not names:
            return data.truth
        found = matches(data.split.columns[names[0]].tolist(), data.spec.classes)
        return np.array([numbers[0] if len(numbers) == 1 else -1 for numbers in found])

    shape, texture = map(classes, columns.values())
    answers, conflict = data.predicted, (shape != texture) & (np.minimum(shape, texture) >= 0)
    decided = conflict & ((answers == shape) | (answers == texture))
    return estimate((answers == shape)[decided]) | {"conflicts": int(conflict.sum())} if decided.any() else None


def _inside(side: int) -> np.ndarray:
    edge = max(round(BORDER * side), 1)
    return (edge <= np.arange(side)) & (np.arange(side) < side - edge)


def _donors(targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each image one with other labels, if there is one."""
    kinds = np.unique(np.packbits(targets >= 0.5, axis=1), axis=0, return_inverse=True)[1].ravel()
    return np.array([random.choice(others) if len(others := np.flatnonzero(kinds != kind)) else 0 for kind in kinds])


def _shuffled(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    tall, wide = (side // PATCHES for side in image.shape[:2])
    corners = itertools.product(tall * np.arange(PATCHES), wide * np.arange(PATCHES))
    boxes = [np.s_[top : top + tall, left : left + wide] for top, left in corners]
    changed = image.copy()
    for box, origin in zip(boxes, random.permutation(len(boxes)), strict=True):
        changed[box] = image[boxes[origin]]
    return changed
