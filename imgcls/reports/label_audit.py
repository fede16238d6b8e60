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

Part = tuple[Split, np.ndarray]  # examples, with a row of scores or of features for each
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
        held_out = [own.split, validation] if validation else [own.split]
        is_pooled = train and not self.model.is_published and _never_learnt(self.lineage, train, *held_out)
        if is_pooled or own.spec.family.votes:  # whose few votes say too little about how sure it is
            others = {"validation": validation, "train": train if is_pooled else None}
            parts = {name: (split, features_of(self.classifier, split)) for name, split in others.items() if split}
            found = self._by_features({"scored": (own.split.take(own.featured), own.features)} | parts, self.lineage)
        else:
            parts = {"scored": _unseen(self.lineage, own.split, own.scores)}
            if validation:
                parts["validation"] = _unseen(self.lineage, validation, _scores(self.classifier, validation))
            found = _suspects(own.spec, parts, "the model's scores")
        return found | self._training_labels(train) if train and not is_pooled else found

    def _training_labels(self, train: Split) -> Judged:
        if self.sweep and (scores := _fold_scores(self.sweep, train)) is not None:
            held = np.flatnonzero(~np.isnan(scores[:, 0]))  # no fold holds out what `init` has learnt
            parts = {"train": (train.take(held), scores[held])}
            return _suspects(self.classifier.spec, parts, "the sweep's runs, out of fold")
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
        return self._by_features({"train": (train, features_of(encoder, train))}, lineage)

    def _by_features(self, parts: dict[str, Part], lineage: Lineage) -> Judged:
        parts = {name: _unseen(lineage.of_features(), *part) for name, part in parts.items()}
        if "train" in parts and "scored" in parts:  # an image that is in both is judged once
            parts["scored"] = _unseen(Lineage.of_digests(parts["train"][0].identities()), *parts["scored"])
        splits, features = zip(*parts.values(), strict=True)
        if (scores := out_of_fold_scores(self.classifier.spec, splits, np.concatenate(features))) is None:
            return dict.fromkeys(parts, TOO_FEW)
        by_split = zip(splits, np.split(scores, np.cumsum(list(map(len, splits)))[:-1]), strict=True)
        return _suspects(self.classifier.spec, dict(zip(parts, by_split, strict=True)), BY_FEATURES)


def _never_learnt(lineage: Lineage, *splits: Split) -> bool:
    return lineage.complete and not any(lineage.of_features().has(split).any() for split in splits)


def _unseen(lineage: Lineage, split: Split, values: np.ndarray) -> Part:
    """The examples that are not in the lineage. If that is all of them, `values` is not copied."""
    kept = np.flatnonzero(~lineage.has(split))
    return (split, values) if len(kept) == len(split) else (split.take(kept), values[kept])


def _scores(classifier: Classifier, split: Split) -> np.ndarray:
    return np.concatenate(list(scores_of(classifier, split)))


def _suspects(spec: Spec, parts: dict[str, Part], judge: str) -> Judged:
    if not (found := suspects_by_split(spec, list(parts.values()))):
        return dict.fromkeys(parts, TOO_FEW)
    named = zip(parts, found, strict=True)
    return {name: {"judge": judge} | each if each["count"] else TOO_FEW for name, each in named}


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
            scores[held] = _scores(model_of(run).classifier(), train.take(held))
    return scores
