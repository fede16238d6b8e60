"""How well features tell classes apart from a few examples of each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from imgcls.config.schema import FewShot
from imgcls.data.dataset import Dataset, Split
from imgcls.data.splitting import units
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.progress import say

PROBE_DRAWS, EPISODES = 10, 600
QUERIES = 15  # of each class in an episode


def nearest_prototypes(support: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Each query's label: that of the nearest class mean (Snell et al., 2017), with features at unit length."""
    from sklearn.preprocessing import normalize

    classes, support = np.unique(labels), normalize(support)
    prototypes = np.stack([support[labels == each].mean(axis=0) for each in classes])
    return classes[(2 * normalize(queries) @ prototypes.T - (prototypes**2).sum(axis=1)).argmax(axis=1)]


def linear_probe(support: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Each query's label, by ridge regression onto one-hot targets. The penalty is the features' total variance."""
    from sklearn.linear_model import Ridge

    classes = np.unique(labels)
    ridge = Ridge(alpha=float(support.var(axis=0).sum()) or 1.0).fit(support, (labels[:, None] == classes).astype("f4"))
    return classes[ridge.predict(queries).argmax(axis=1)]


class Trials:
    """Seeded draws of support and queries. They are made at once, so that a lack of examples shows at once.

    Support comes from `train`. Queries come from the split `held_out`, or without one from the rest of `train`,
    less the support's duplicates and groups. A `held_out` split with classes of its own gives both.
    Images that the features have `learnt`, by their digests, are asked about only if the source holds them out.
    """

    def __init__(
        self, dataset: Dataset, held_out: str | None, options: FewShot, seed: int, learnt: np.ndarray | None = None
    ) -> None:
        if dataset.task == "multilabel":
            raise UserError("Few-shot evaluation needs one label an image, and this data has several.")
        self._options, self._dataset, self._name = options, dataset, held_out or "all"
        self._queries = dataset.splits[held_out or "train"]
        unseen = (self._queries.class_counts() > 0) & (dataset.splits["train"].class_counts() == 0)
        self._held_out = bool(held_out) and not unseen.any()
        self._pool = dataset.splits["train"] if self._held_out else self._queries
        self._labels, self._truth = self._pool.labels.argmax(axis=1), self._queries.labels.argmax(axis=1)
        self._units = units(self._pool, 0)
        self._members, self._askable = _by_class(self._labels), _by_class(self._truth)
        is_learnt = np.isin(self._queries.identities(), [] if learnt is None else learnt)
        self._learnt = int(is_learnt.sum()) if held_out else 0
        if not held_out and is_learnt.any():
            kept = {number: each[~is_learnt[each]] for number, each in self._askable.items()}
            self._askable = {number: each for number, each in kept.items() if len(each)}
            if not self._askable:
                raise UserError("The model was trained on all of these images, so none can be asked about.")
            say(f"The model was trained on {is_learnt.sum():,} of these images, so only the others are asked about.")
        draws = options.draws or (EPISODES if options.ways else PROBE_DRAWS)
        self._draws = {shots: self._draw(shots, draws, np.random.default_rng([seed, shots])) for shots in options.shots}

    def score(self, features_of: Callable[[Split], np.ndarray]) -> dict[str, Any]:
        needed = np.unique(np.concatenate([support for draws in self._draws.values() for support, _ in draws]))
        queries = features_of(self._queries)
        pool = features_of(self._pool.take(needed)) if self._held_out else queries[needed]
        label = nearest_prototypes if self._options.ways else linear_probe

        def accuracy(support: np.ndarray, asked: np.ndarray) -> float:
            answers = label(pool[np.searchsorted(needed, support)], self._labels[support], queries[asked])
            return float((answers == self._truth[asked]).mean())

        return {
            "method": "prototypes" if self._options.ways else "linear",
            "ways": self._options.ways or len(self._members),
            "split": self._name,
            "trained_on": self._learnt,
            "results": [
                {"shots": shots, **_summary([accuracy(*draw) for draw in draws])}
                for shots, draws in self._draws.items()
            ],
        }

    def _draw(self, shots: int, count: int, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        ways, least = self._options.ways, shots + (not self._held_out)
        enough = [number for number, members in self._members.items() if len(members) >= least]
        enough = [number for number in enough if not ways or number in self._askable]
        if len(enough) < (ways or max(len(self._members), 2)):
            short = [self._dataset.classes[number].name for number in self._members if number not in enough]
            raise UserError(
                f"{shots}-shot evaluation needs {ways or 'all, and at least two,'} classes with {least} images, "
                f"and {len(enough):,} have them." + (f" Too few are in {listing(short, 5)}." if short else "")
            )
        draws = []
        for _ in range(count):
            classes = random.choice(enough, ways, replace=False).tolist() if ways else enough
            support = np.concatenate([random.choice(self._members[each], shots, replace=False) for each in classes])
            asked = [self._askable[each] for each in (classes if ways else self._askable)]
            if not self._held_out:
                asked = [each[~np.isin(self._units[each], self._units[support])] for each in asked]
            queries = np.concatenate([random.permutation(each)[:QUERIES] if ways else each for each in asked])
            if not len(queries):
                raise UserError(f"A draw of {shots} examples a class leaves no other image to score.")
            draws.append((support, queries))
        return draws


def _by_class(labels: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    classes, starts = np.unique(labels[order], return_index=True)
    return dict(zip(classes.tolist(), np.split(order, starts[1:]), strict=True))


def _summary(accuracies: list[float]) -> dict[str, Any]:
    count = len(accuracies)
    margin = float(stdtrit(count - 1, 0.975) * np.std(accuracies, ddof=1) / count**0.5) if count > 1 else None
    return {"top1": float(np.mean(accuracies)), "margin": margin, "draws": accuracies}
