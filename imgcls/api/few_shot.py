"""The verb `few-shot`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from imgcls.config import Overrides, resolve
from imgcls.data.checks import check
from imgcls.data.copies import with_copies
from imgcls.data.sources import Source, open_source
from imgcls.runs.examples import held_out_split
from imgcls.runs.lineage import lineage_of
from imgcls.runs.using import classifier_for, open_for
from imgcls.runtime.files import PathLike


def few_shot(
    model: PathLike,
    data: Source,
    shots: int | Sequence[int] | str = (1, 5),
    ways: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Measure how well a model's features classify a source from a few examples of each class.

    Support examples come from the training split. Queries come from the test or validation split, or from the
    remaining images if there is neither.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      data: a SOURCE with one label an image.
      shots: the support examples of each class. Several numbers, also as text such as "1,5", give a result each.
      ways: the classes in an episode, whose queries go to the nearest class mean. By default a linear probe is fitted
        to all classes instead.
      draws: how often the support is drawn. By default it is 10 times for a probe, and 600 for episodes.
      seed: of the draws.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.

    Returns:
      The `method` ("linear" or "prototypes"), `ways`, the queries' `split`, how many of its images the features were
      `trained_on`, and `results`. Each result has its `shots`, the mean accuracy `top1`, the half-width of its 95%
      confidence interval as `margin`, and the accuracies of all `draws`.

    Example:
      >>> found = imgcls.few_shot("runs/digits", "digits", shots=[1, 5], ways=5, draws=20)
      >>> found["method"], [result["shots"] for result in found["results"]]
      ('prototypes', [1, 5])
    """
    config = resolve({}, {"seed": seed, "few_shot": {"shots": shots, "ways": ways, "draws": draws}})
    opened = open_for(model, data, overrides, trust_code)
    dataset, held_out = held_out_split(open_source(data, opened.config.data))
    dataset = check(dataset, opened.config.data.skip_unreadable)
    dataset = with_copies(dataset) if opened.config.data.near_copies else dataset

    from imgcls.evaluation.features import features_of
    from imgcls.evaluation.few_shot import Trials

    learnt = lineage_of(opened, trust_code).of_features().recognised(dataset, opened.config.data.near_copies)
    trials = Trials(dataset, held_out, config.few_shot, config.seed, learnt)
    if opened.is_published:  # its crop is for its own head
        pixels = opened.spec.preprocessing.model_copy(update={"crop_ratio": None})
        opened = dataclasses.replace(opened, spec=opened.spec.model_copy(update={"preprocessing": pixels}))
    classifier = classifier_for(opened, dataset)
    return trials.score(lambda split: features_of(classifier, split).astype(np.float32, copy=False))
