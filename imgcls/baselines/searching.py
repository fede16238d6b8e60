"""Find the examples of a source that are nearest to an image, or whose captions are nearest to some words."""

from typing import NamedTuple

import numpy as np

from imgcls.baselines.knn import search_among
from imgcls.config import Data
from imgcls.data.dataset import Dataset, Split
from imgcls.data.rows import Rows
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.evaluation.features import features_of
from imgcls.inference.classifier import Classifier
from imgcls.runtime.errors import UserError


class Example(NamedTuple):
    name: str  # of its split
    split: Split
    position: int
    number: int  # among all splits in turn
    measure: dict[str, float]  # its distance or its similarity


def captions_of(dataset: Dataset, options: Data) -> np.ndarray | None:
    """Of all splits in turn."""
    columns = next(iter(dataset.splits.values())).columns
    candidates = named_like(columns, "caption") or named_like(columns, "description")
    if not (candidates or options.caption_column):
        return None
    column = choose_column("caption_column", options.caption_column, candidates, columns, "the source")
    return np.concatenate([split.columns[column] for split in dataset.splits.values()])


def by_features(classifier: Classifier, dataset: Dataset, queries: np.ndarray, count: int) -> list[list[Example]]:
    vectors = np.concatenate([features_of(classifier, split) for split in dataset.splits.values()])
    found = search_among(classifier.spec, vectors)(queries.astype(vectors.dtype), count)
    return [_examples(dataset, numbers, "distance", lengths) for lengths, numbers in zip(*found, strict=True)]


def by_words(dataset: Dataset, captions: np.ndarray | None, words: str, count: int) -> list[Example]:
    """By the cosine of TF-IDF vectors. A caption that has none of the words is no match."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    if captions is None or not any(character.isalnum() for caption in captions for character in caption):
        raise UserError("--text needs a manifest with captions. Name their column with --config.data.caption_column.")
    index = TfidfVectorizer(strip_accents="unicode", token_pattern=r"[^\W_]+", sublinear_tf=True)
    similarities = (index.fit_transform(captions) @ index.transform([words]).T).toarray()[:, 0]
    numbers = np.argsort(-similarities, kind="stable")[: min(count, np.count_nonzero(similarities))]
    return _examples(dataset, numbers, "similarity", similarities[numbers])


def _examples(dataset: Dataset, numbers: np.ndarray, measure: str, values: np.ndarray) -> list[Example]:
    splits, rows = list(dataset.splits.items()), Rows(map(len, dataset.splits.values()))
    places = map(rows.locate, numbers.tolist())
    return [
        Example(*splits[part], position, number, {measure: value})
        for (part, position), number, value in zip(places, numbers.tolist(), values.tolist(), strict=True)
    ]
