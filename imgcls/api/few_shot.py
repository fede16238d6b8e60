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
    """Accuracy from `shots` examples a class: by linear probes, or by prototypes in episodes of `ways` classes."""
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
