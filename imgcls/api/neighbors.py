"""The verb `neighbors`, and its contact sheet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.baselines import searching
from imgcls.config import Overrides
from imgcls.data.dataset import Dataset
from imgcls.data.inputs import Images, listed_inputs, prepared_inputs
from imgcls.data.sources import Source
from imgcls.data.stores import image_files
from imgcls.runs.examples import examples_to_embed
from imgcls.runs.using import classifier_for, open_for
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import OutputFile, output_file
from imgcls.visualize import drawing

SHEET_ROWS, SHEET_COLUMNS = 24, 12


def neighbors(
    model: PathLike,
    images: Images | None = None,
    data: Source | None = None,
    text: str | None = None,
    top: int = 5,
    out: PathLike | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Find the examples that are nearest to each image, or whose captions best match some words.

    A kNN compares images by its own metric, and any other model by the cosine distance of its features. Words are
    compared with captions by the cosine similarity of their TF-IDF vectors.

    Args:
      model: a MODEL: a run, a sweep, an export or published weights.
      images: files, folders, PIL images or arrays, alone or in a list. An array is `[height, width, channels]`, or a
        batch of those. Give either these or `text`.
      data: the SOURCE to search. By default it is the run's own.
      text: words to look for in the captions of the source's table.
      top: how many examples to list for each query.
      out: a `.png` file for a contact sheet of the first 24 queries.
      split: the split to search. By default all are searched.
      overrides: values by dotted key, for the keys that a MODEL lets you change, such as `data.skip_unreadable`.
      trust_code: whether to run the code that the model carries.
      overwrite: whether to replace a picture that imgcls did not write, or that has been changed.

    Returns:
      A dict for each query, with its `path` or `text`, its `neighbors` from the nearest on, and the `caption` of the
      nearest. Each neighbour has an `id`, a `split`, `labels`, a `caption`, and a `distance` or, for words, a
      `similarity`.

    Example:
      >>> (found,) = imgcls.neighbors("runs/digits", np.zeros((8, 8, 1), np.uint8), top=3, split="test")
      >>> [each["split"] for each in found["neighbors"]]
      ['test', 'test', 'test']
    """
    if (images is None) == (text is None):
        raise UserError("Give either images or --text WORDS.")
    if top < 1:
        raise UserError(f"top must be at least 1, not {top}.")
    opened, images = open_for(model, data, overrides, trust_code), None if images is None else listed_inputs(images)
    source = (opened.config.data.source or None) if data is None else data
    sheet = output_file(out, [".png"], [source], overwrite)
    if source is None:
        raise UserError("This model has no data of its own. Give the examples to search, with --data SOURCE.")
    dataset = examples_to_embed(opened, source, split)
    if sheet:
        sheet.spare([*(each for each in images or () if isinstance(each, str)), *image_files(dataset)])
    captions = searching.captions_of(dataset, opened.config.data)
    queries: list[tuple[str | None, np.ndarray | None]] = [(None, None)]
    if images is None:
        found, bit_depth = [searching.by_words(dataset, captions, str(text), top)], opened.spec.preprocessing.bit_depth
    else:
        classifier, queries = classifier_for(opened, dataset), []
        bit_depth = classifier.spec.preprocessing.bit_depth

        def pixels() -> Iterator[np.ndarray]:
            for path, image in prepared_inputs(images, classifier.spec.preprocessing, classifier.skip_unreadable):
                queries.append((path, image if len(queries) < SHEET_ROWS else None))
                yield image

        features = list(classifier.features(pixels()))
        found = searching.by_features(classifier, dataset, np.concatenate(features), top) if features else []
    results = []
    for (path, _), examples in zip(queries, found, strict=True):
        listed = [_described(dataset, captions, example) for example in examples]
        asked = {"path": path} if text is None else {"text": text}
        results.append(asked | {"caption": listed[0]["caption"] if listed else None, "neighbors": listed})
    if sheet and results:
        _save_sheet(sheet, [image for _, image in queries], results[:SHEET_ROWS], found, bit_depth)
    return results


def _described(dataset: Dataset, captions: np.ndarray | None, example: searching.Example) -> dict[str, Any]:
    split, position = example.split, example.position
    return {
        "id": str(split.ids[position]),
        "split": example.name,
        "labels": [dataset.classes[number].name for number in split.labels[[position]].indices],
        **example.measure,
        "caption": None if captions is None else captions[example.number] or None,
    }


def _save_sheet(
    output: OutputFile,
    queries: list[np.ndarray | None],
    results: list[dict[str, Any]],
    found: list[list[searching.Example]],
    bit_depth: int | None,
) -> None:
    """A row for each query: itself, and then its neighbours."""
    columns = 1 + min(max(len(each["neighbors"]) for each in results), SHEET_COLUMNS)
    with drawing.sheet(output, len(results), columns, 1.7, 1.9) as grid:
        for row, query, result, examples in zip(grid, queries, results, found, strict=False):
            if query is None:
                row[0].text(0.5, 0.5, f"“{drawing.label(result['text'], 20)}”", ha="center", weight="bold")
            else:
                raw = Path(result["path"]).read_bytes() if result["path"] else query
                name = Path(result["path"] or "query").name
                drawing.show(row[0], drawing.thumbnail(raw, bit_depth), [name], "bold")
            for axes, about, example in zip(row[1:], result["neighbors"], examples, strict=False):
                (value,) = example.measure.values()
                lines = [", ".join(about["labels"]) or about["id"], about["caption"] or f"{value:.4g}"]
                drawing.show(axes, drawing.thumbnail_of(example.split, example.position, bit_depth), lines)
