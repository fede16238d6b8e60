"""Choose for each split of a report a judge that never saw its labels, and have it look for wrong ones."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.checks.labels import out_of_fold_scores, suspects_by_split
from imgcls.checks.scored import Scored
from imgcls.data.dataset import Split
from imgcls.data.lineage import Lineage
from imgcls.evaluation.features import features_of
from imgcls.evaluation.scoring import scores_of
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import Spec
from imgcls.runs import sweep_folder
from imgcls.runs.lineage import lineage_of, origin_model
from imgcls.runs.opening import Model, model_of
from imgcls.runs.run_folder import open_run

Judged = dict[str, dict[str, Any] | str]  # by split, its result, or why it has none

BY_FEATURES = "a kernel regression, out of fold, on features that never saw these labels"
TOO_FEW = "It needs 30 images, of several classes, that the model has not been trained on."


@dataclasses.dataclass(frozen=True)
class Audit:
    model: Model
    classifier: Classifier
    lineage: Lineage
    sweep: Path | None  # whose winner the model is
    trust_code: bool

    def judged(self, own: Scored, validation: Split | None, train: Split | None) -> Judged:
        """Under `scored`, and `validation` and `train` if they are given."""
        spec, held_out = own.spec, {"scored": own.split} | ({"validation": validation} if validation else {})
        is_pooled = train and not self.model.is_published and _never_learnt(self.lineage, train, *held_out.values())
        if is_pooled or spec.family.votes:  # whose few votes say too little about how sure it is
            splits = (
                held_out | {"scored": own.split.take(own.featured)} | ({"train": train} if train and is_pooled else {})
            )
            features = [
                own.features if name == "scored" else features_of(self.classifier, splits[name]) for name in splits
            ]
            found = self._by_features(splits, features, self.lineage)
        else:
            scores = [
                own.scores,
                *([np.concatenate(list(scores_of(self.classifier, validation)))] if validation else []),
            ]
            found = _suspects(spec, *_unseen(self.lineage, held_out, scores), "the model's scores")
        return found | self._training_labels(train) if train and not is_pooled else found

    def _training_labels(self, train: Split) -> Judged:
        if self.sweep and (scores := _fold_scores(self.sweep, train)) is not None:
            held = np.flatnonzero(~np.isnan(scores[:, 0]))  # no fold holds out what `init` has learnt
            splits, judge = {"train": train.take(held)}, "the sweep's runs, out of fold"
            return _suspects(self.classifier.spec, splits, [scores[held]], judge)
        if self.model.is_published:
            return {"train": "This model knows these classes, so it may have been trained on these very images."}
        origin = origin_model(self.model.run, self.trust_code) if self.model.run else None
        if not (origin and _never_learnt(lineage := lineage_of(origin, self.trust_code), train)):
            return {"train": "The model's features have learnt these labels, or may have, so they cannot judge them."}
        resized = {
            "preprocessing": self.classifier.spec.preprocessing,
            "architecture": origin.spec.resizable_architecture,
        }
        encoder = dataclasses.replace(origin, spec=origin.spec.model_copy(update=resized)).classifier()
        return self._by_features({"train": train}, [features_of(encoder, train)], lineage)

    def _by_features(self, splits: dict[str, Split], features: list[np.ndarray], lineage: Lineage) -> Judged:
        splits, features = _unseen(lineage.of_features(), splits, features)
        if "train" in splits and "scored" in splits:  # an image that is in both is judged once
            once, rows = _unseen(
                Lineage.of_digests(splits["train"].identities()), {"scored": splits["scored"]}, features[:1]
            )
            splits, features = splits | once, rows + features[1:]
        scores = out_of_fold_scores(self.classifier.spec, list(splits.values()), np.concatenate(features))
        if scores is None:
            return dict.fromkeys(splits, TOO_FEW)
        return _suspects(
            self.classifier.spec, splits, np.split(scores, np.cumsum(list(map(len, features)))[:-1]), BY_FEATURES
        )


def _never_learnt(lineage: Lineage, *splits: Split) -> bool:
    return lineage.complete and not any(lineage.of_features().has(split).any() for split in splits)


def _unseen(lineage: Lineage, splits: dict[str, Split], values: list[np.ndarray]) -> tuple[dict[str, Split], list[Any]]:
    """The examples that are not in the lineage, with their rows of `values`."""
    kept = [np.flatnonzero(~lineage.has(split)) for split in splits.values()]
    parts = {name: split.take(rows) for (name, split), rows in zip(splits.items(), kept, strict=True)}
    return parts, [own if len(rows) == len(own) else own[rows] for own, rows in zip(values, kept, strict=True)]


def _suspects(spec: Spec, splits: dict[str, Split], scores: list[np.ndarray], judge: str) -> Judged:
    if not (found := suspects_by_split(spec, list(splits.values()), scores)):
        return dict.fromkeys(splits, TOO_FEW)
    return {
        name: {"judge": judge} | each if each["count"] else TOO_FEW for name, each in zip(splits, found, strict=True)
    }


def _fold_scores(sweep: Path, train: Split) -> np.ndarray | None:
    """The scores of `train` from the runs of the sweep's winner that held each example out; None if it has no folds."""
    best = sweep_folder.winner(sweep, sweep_folder.read_record(sweep))
    if not best or best.finals == best.trials:
        return None
    scores = np.full((len(train), train.labels.shape[1]), np.nan, np.float32)
    for trial in best.folds_of(best.finals[0]):
        run = open_run(sweep / trial.folder)
        held = np.flatnonzero(np.isin(train.identities(), run.digests("validation")))
        if len(held):
            scores[held] = np.concatenate(list(scores_of(model_of(run).classifier(), train.take(held))))
    return scores
