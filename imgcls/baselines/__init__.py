"""Classifiers that are fitted to fixed features. Their variables are an `encoder` and a `head`."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from imgcls.baselines import approximate, knn, linear
from imgcls.baselines.encoders import batched, encoder_for, fit_vocabulary
from imgcls.config import Config
from imgcls.config.schema import Eval
from imgcls.data.dataset import Dataset, Split
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import Spec
from imgcls.inference.variables import encoder_variables
from imgcls.models import PIXELS, encoder_of, family_of
from imgcls.runtime import cluster
from imgcls.runtime.errors import UserError
from imgcls.runtime.sharing import shared

# By family. Each module has `fit`, `refit` and `scorer`, which take the same arguments.
HEADS = {"knn": knn, "hog": linear, "bovw": linear, "fisher": linear}


def check(spec: Spec, init: Spec | None) -> None:
    if cluster.count > 1:
        raise UserError("A baseline is fitted in one process. Run it without a launcher.")
    if spec.architecture.get("index") == "approximate":
        approximate.faiss()
    if init and spec.architecture["encoder"] != PIXELS:
        own, given = (each.preprocessing.model_dump(exclude={"bit_depth"}) for each in (spec, init))
        fixed = ["channels"] + ["image_size"] * (not family_of(spec.architecture["encoder"]).any_image_size)
        for key in (key for key in fixed if own[key] != given[key]):
            raise UserError(f"data.{key} is {own[key]}, but the features of init were made for {given[key]}.")


def fit(config: Config, spec: Spec, dataset: Dataset, init: tuple[Spec, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The variables, and what the summary says of the head. `init` has a MODEL's spec and variables."""
    train, validation = dataset.splits["train"], None if config.data.folds else dataset.splits.get("validation")
    if init:
        fitted = jax.device_get(encoder_variables(*init))
    else:
        key = json.dumps(encoder_of(spec.architecture)), spec.preprocessing, train.content(), config.seed
        fitted = shared("vocabulary", key, lambda: fit_vocabulary(spec, train, config.seed), most=8)
    encoder = encoder_for(spec, fitted, config.eval)
    head, about = HEADS[spec.architecture["family"]].fit(spec, encoder, train, validation, config.seed)
    return {"encoder": fitted, "head": head}, about


def head_scorer(spec: Spec, seed: int, features: np.ndarray, split: Split) -> Callable[[np.ndarray], np.ndarray]:
    """From features to the scores of a head that is fitted to these examples."""
    kind = HEADS[spec.architecture["family"]]
    return kind.scorer(spec, kind.refit(spec, features, split, seed))


def from_baseline(spec: Spec, variables: Any, options: Eval) -> Classifier:
    encoder = encoder_for(spec, variables.get("encoder", {}), options)

    def encode(images: Iterable[Any]) -> Iterator[np.ndarray]:
        """In larger batches than a network's, since each reads all of the stored vectors."""
        return batched(row for batch in encoder.features(images) for row in batch)

    def apply(variables: Any, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Only a kNN can have an encoder that JAX expresses: pixels, or a network."""
        assert encoder.apply
        features = encoder.apply(variables.get("encoder", {}), images)[1]
        return knn.traced_scores(spec, variables["head"], features), features

    head = HEADS[spec.architecture["family"]].scorer(spec, variables["head"])
    return Classifier(
        spec, variables, encoder.apply and apply, head, encoder.encode or encode, precision=encoder.precision
    )
