"""Open a MODEL for a verb's data."""

import dataclasses
from typing import TYPE_CHECKING

from imgcls.config import Overrides, flatten
from imgcls.data.checks import settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.sources import Source, source_name
from imgcls.runs.opening import OWN_SOURCE, Model, open_model
from imgcls.runtime.files import PathLike

if TYPE_CHECKING:
    from imgcls.inference.classifier import Classifier


def open_for(model: PathLike, data: Source | None, overrides: Overrides, trust_code: bool) -> Model:
    opened = open_model(model, trust_code)
    own_source = data is None or (source_name(data) or "") == opened.config.data.source
    return opened.adjusted(({} if own_source else dict.fromkeys(OWN_SOURCE)) | flatten(overrides or {}))


def classifier_for(model: Model, dataset: Dataset) -> Classifier:
    spec = model.spec.with_bit_depth(settle_bit_depth(dataset, model.spec.preprocessing.bit_depth))
    return dataclasses.replace(model, spec=spec).classifier()
