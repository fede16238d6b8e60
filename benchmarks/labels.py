"""How well wrong labels are found, beside cleanlab on the same features.

    python benchmarks/labels.py SOURCE [--model MODEL] [--seeds N]

It flips some labels of a random sample to other classes, and judges them as `report` does for a probe.
"""

import argparse
import dataclasses

import numpy as np
from cleanlab.filter import find_label_issues
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import imgcls
from imgcls import checks
from imgcls.config import Data
from imgcls.data.checks import check
from imgcls.data.copies import with_copies
from imgcls.data.sources import open_source
from imgcls.evaluation.features import features_of

CASES = ((300, 0.03), (3000, 0.1), (None, 0.0))  # images, and the share of them that is flipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--model", default="hf:facebook/dinov2-small")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    dataset, model = with_copies(check(open_source(options.source, Data()), False)), imgcls.load(options.model)
    pixels = model.spec.preprocessing.model_copy(update={"crop_ratio": None})
    model = dataclasses.replace(model, spec=model.spec.model_copy(update={"preprocessing": pixels}))
    whole, classes = dataset.splits["train"], len(dataset.classes)
    features, spec = features_of(model, whole), model.spec.model_copy(update={"classes": dataset.classes})

    for count, share in CASES:
        tallies = {"imgcls": np.zeros(3), "cleanlab": np.zeros(3)}
        for random in map(np.random.default_rng, range(options.seeds if share else 1)):
            rows = random.permutation(len(whole))[:count]
            flipped = random.permutation(len(rows)) < round(share * len(rows))
            labels = (whole.labels[rows].indices + flipped * random.integers(1, classes, len(rows))) % classes
            split = dataclasses.replace(whole.take(rows), labels=csr_array(np.eye(classes, dtype=np.float32)[labels]))
            found = checks.suspect_labels(spec, split, checks.out_of_fold_scores(spec, split, features[rows]))
            ours = np.isin(split.ids, [each["id"] for each in found["suspects"] if each["flagged"]])
            scaled = features[rows] * 3 / np.sqrt(features.var(axis=0).sum())  # so that the default penalty suits
            chances = cross_val_predict(LogisticRegression(), scaled, labels, method="predict_proba")
            for name, flags in {"imgcls": ours, "cleanlab": find_label_issues(labels, chances, n_jobs=1)}.items():
                tallies[name] += (flags & flipped).sum(), flags.sum(), flipped.sum()
        for name, (hits, flags, flips) in tallies.items():
            result = f"{hits / flips:.1%} found, {hits / flags:.1%} of flags right" if flips else f"{flags:.0f} flags"
            print(f"{share:.0%} of {len(rows):,} flipped, {name}: {result}")


main()
