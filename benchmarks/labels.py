"""How well wrong labels are found, beside cleanlab on the same probabilities.

    python benchmarks/labels.py RUN [--errors FILE.csv] [--split NAME]

It flips a tenth of the split's labels. FILE.csv lists, in its column `file`, images whose labels are known to be wrong.
"""

import argparse
import csv
import dataclasses

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy.sparse import csr_array

import imgcls
from imgcls import checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--errors", type=argparse.FileType())
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    split, classifier = imgcls.examples(options.run, split=options.split), imgcls.load(options.run)
    scores = checks.scored(classifier, split).scores
    chances, given, classes = classifier.probabilities(scores), split.labels.indices, scores.shape[1]
    found = checks.suspect_labels(classifier.spec, split, scores)
    print(f"As labelled: imgcls flags {found['flagged']}, cleanlab {find_label_issues(given, chances, n_jobs=1).sum()}")
    if options.errors:
        known = {row["file"] for row in csv.DictReader(options.errors)}
        rankings = {"imgcls": [each["id"] for each in found["suspects"]]}
        for method in ("self_confidence", "normalized_margin"):
            rankings[f"cleanlab, {method}"] = split.ids[
                get_label_quality_scores(given, chances, method=method).argsort()
            ]
        issues = find_label_issues(given, chances, return_indices_ranked_by="self_confidence", n_jobs=1)
        for name, ids in (rankings | {"cleanlab, find_label_issues": split.ids[issues]}).items():
            print(f"{name}: {len(known.intersection(ids[:200]))} of {len(known)} among the first 200")

    random = np.random.default_rng(0)
    flipped = random.permutation(len(given)) < len(given) // 10
    noisy = (given + flipped * random.integers(1, classes, len(given))) % classes
    changed = dataclasses.replace(split, labels=csr_array(np.eye(classes, dtype=np.float32)[noisy]))
    ours = [
        each["id"] for each in checks.suspect_labels(classifier.spec, changed, scores)["suspects"] if each["flagged"]
    ]
    for name, flags in {
        "imgcls": np.isin(split.ids, ours),
        "cleanlab": find_label_issues(noisy, chances, n_jobs=1),
    }.items():
        right = (flags & flipped).sum()
        print(f"{name}: {right / flags.sum():.1%} of {flags.sum()} flags right, {right / flipped.sum():.1%} found")


main()
