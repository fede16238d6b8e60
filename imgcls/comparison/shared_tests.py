"""Score runs that held out different images on the test images that they share."""

import numpy as np

from imgcls.comparison.differences import COUNTED, same_examples
from imgcls.comparison.rows import Row, Score

ENOUGH = 100  # shared images, or else half of the smallest test split; fewer are an overlap by chance
MOST_MENDED = 0.1  # of the shared images, whose labels may differ
LABELLING_KEYS = {"label_column", "label_columns", "label_separator", "label_pattern"}


def narrow_to_shared(rows: list[Row], split: str, metric: str | None) -> str | None:
    """If they cannot be ranked on `split`, replace their test scores. Returns the metric of the new scores.

    A run keeps only whether each image was labelled rightly, so the metric is one of COUNTED.
    """
    whole = [row.scores[split] for row in rows if not row.problems]
    tests = [score for row in rows for score in row.scores["test"]]
    if all(same_examples(each, whole[0]) for each in whole) or not all(row.scores["test"] for row in rows):
        return None
    counted = [name for name in COUNTED if metric in (None, name) and all(name in each.metrics for each in tests)]
    if not counted or any(each.outcomes is None for each in tests):
        return None
    shared = _shared_images(tests)
    if len(shared) < min(ENOUGH, min(each.metrics["count"] for each in tests) / 2):
        return None
    for row in rows:
        row.scores["test"] = [_narrowed(each, shared, counted[0]) for each in row.scores["test"]]
    return counted[0]


def _shared_images(scores: list[Score]) -> np.ndarray:
    """The digests that all have, less a few whose labels were mended. Under other labels they are another task."""
    records = [score.run.recorded("test") for score in scores]
    shared = set.intersection(*(set(record["digests"]) for record in records))
    if all("labels" in record for record in records):
        pairs = set.intersection(*(set(zip(each["digests"], each["labels"], strict=True)) for each in records))
        agreed = {image for image, _ in pairs}
    else:
        agreed = shared if _seem_labelled_alike(scores) else set()
    return np.array(sorted(agreed if len(agreed) >= (1 - MOST_MENDED) * len(shared) else ()), np.uint64)


def _seem_labelled_alike(scores: list[Score]) -> bool:
    """Before format 5 a run kept no label for each image, so its keys and its classes must tell."""
    keys = {score.run.config.data.model_dump_json(include=LABELLING_KEYS) for score in scores}
    classes = sorted((set(score.metrics["class_names"]) for score in scores), key=len)
    is_relabelled = len({each.examples[0] for each in scores}) == 1 and len({each.examples for each in scores}) > 1
    return len(keys) == 1 and all(each <= classes[-1] for each in classes) and not is_relabelled


def _narrowed(score: Score, shared: np.ndarray, metric: str) -> Score:
    positions = np.intersect1d(score.run.digests("test"), shared, return_indices=True)[1]
    outcomes = "".join(np.array(list(score.outcomes or ""))[positions])
    metrics = {"task": score.metrics["task"], "count": len(shared), metric: outcomes.count("1") / len(shared)}
    if (leaks := np.isin(shared, score.run.copies())).any():
        rest = np.array(list(outcomes), int)[~leaks]
        metrics["without_copies"] = {"count": len(rest)} | ({metric: float(rest.mean())} if len(rest) else {})
    metrics |= {name: score.metrics[name] for name in ("positive_class",) if name in score.metrics}
    return Score(score.run, "test", metrics, outcomes, subset=shared)
