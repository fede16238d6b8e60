"""The verb `embed`."""

import numpy as np

from imgcls.config import Overrides
from imgcls.data.sources import Source
from imgcls.runs.examples import examples_to_embed
from imgcls.runs.using import classifier_for, open_for
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import output_file


def embed(
    model: PathLike,
    data: Source,
    out: PathLike | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """`features`, `ids`, `splits`, `labels` and `class_names` of a source's examples, saved in `out` if given."""
    output, opened = output_file(out, [".npz"], [data], overwrite), open_for(model, data, overrides, trust_code)
    dataset = examples_to_embed(opened, data, split)

    from imgcls.evaluation.features import features_of

    classifier, parts = classifier_for(opened, dataset), dataset.splits.values()
    arrays = {
        "features": np.concatenate([features_of(classifier, part, cached=False) for part in parts], dtype=np.float32),
        "ids": np.concatenate([part.ids for part in parts]).astype(str),
        "splits": np.repeat(list(dataset.splits), list(map(len, parts))),
        "labels": dataset.label_array(),
        "class_names": np.array([entry.name for entry in dataset.classes], str),
    }
    if output:
        with output.writing() as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    return arrays
