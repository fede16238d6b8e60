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
    """Look for shortcuts, such as a stamp in a corner or a telling background, by hiding or moving parts of each image.

    The centre is the middle two thirds of each side, and the border is the rest.

    Args:
      classifier: from `imgcls.load`.
      split: examples that are labelled by the classifier's classes, from `imgcls.examples`. All are held in memory,
        so give a sample.

    Returns:
      Estimates of the mean mark for `clean`, `centre_hidden`, `border_hidden`, `patches_shuffled` (in a 4×4 grid) and
      `corners_swapped` (with those of another class). `follows_corners` estimates how often the prediction changes to
      that class, and `follows_corners_most` does so for the `class` where this is clearest. `trivial` is the mean mark
      of always guessing the commonest class or labels.

    Example:
      >>> model, split = imgcls.load("runs/digits"), imgcls.examples("runs/digits")
      >>> found = checks.regions(model, split.sample(50))
      >>> found["centre_hidden"]["value"] < found["border_hidden"]["value"]
      True
    """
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
    """For each image, how much hiding each part lowers the log odds of the predicted label (Zeiler and Fergus, 2014).

    A mask of the image's mean colour covers 2×2 cells of an 8×8 grid, at each of its 49 positions.

    Args:
      classifier: from `imgcls.load`.
      split: a few examples, from `imgcls.examples`.

    Returns:
      A dict for each image, with its `id`, the predicted `label`, its `probability`, and the `map`. That is `[8, 8]` as
      nested lists, and holds the mean drop over the masks that cover each cell.

    Example:
      >>> model, split = imgcls.load("runs/digits"), imgcls.examples("runs/digits")
      >>> (found,) = checks.occlusion_maps(model, split.sample(1))
      >>> np.shape(found["map"])
      (8, 8)
    """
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
    """The weights of a linear model on pixels, as a picture for each of its first 20 classes.

    Args:
      classifier: from `imgcls.load`.

    Returns:
      By class name, a uint8 image `[height, width, channels]` in which mid-grey is a weight of 0. A binary task has
      only the positive class. None for any other kind of model.

    Example:
      >>> _ = imgcls.train("digits_linear", "runs/linear")
      >>> checks.class_templates(imgcls.load("runs/linear"))["3"].shape
      (8, 8, 1)
    """
    spec, pixels = classifier.spec, classifier.spec.preprocessing
    if not spec.family.features_are_pixels:
        return None
    kernel = np.asarray(classifier.variables["params"]["head"]["kernel"]).T[:MOST_TEMPLATES]
    scaled = 127.5 + 127.5 * kernel / np.maximum(np.quantile(abs(kernel), 0.995, axis=1, keepdims=True), 1e-12)
    images = scaled.clip(0, 255).astype(np.uint8).reshape(-1, *pixels.image_size, pixels.channels)
    return dict(zip(classifier.class_names[-spec.outputs :], images, strict=False))


def shape_bias(data: Scored) -> Result | None:
    """How often the model goes by shape, on images whose shape and texture are of different classes (Geirhos, 2019).

    The bias is `shape answers / (shape answers + texture answers)`.

    Args:
      data: the result of `scored`, for a manifest with a column `shape` or `texture` or both, which name classes. The
        label stands in for a missing column.

    Returns:
      An estimate of the bias, with the number of images that are `conflicts`. None in a multi-label task, without such
      a column, or if no prediction follows either cue.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> checks.shape_bias(data) is None  # the digits have no such column
      True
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
