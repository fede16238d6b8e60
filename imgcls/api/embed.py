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
    """Compute the features that a model's head reads, for every example of a source.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      data: a SOURCE, or a folder of images without labels.
      out: a `.npz` file to save the arrays in.
      split: the only split to embed. By default all are.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.
      overwrite: whether `out` may replace a file that imgcls did not write.

    Returns:
      Arrays by name: float32 `features` `[images, width]`, `ids` and `splits` `[images]`, the source's `class_names`
      `[classes]`, and `labels`. Those are class numbers `[images]`, with -1 for an unlabelled image, or
      `[images, classes]` for multiple or soft labels.

    Example:
      >>> images, labels = np.zeros((6, 8, 8), np.uint8), np.arange(6) % 2
      >>> arrays = imgcls.embed("runs/digits", (images, labels), out="features.npz")
      >>> len(arrays["features"]), arrays["labels"].tolist()
      (6, [0, 1, 0, 1, 0, 1])
    """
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
