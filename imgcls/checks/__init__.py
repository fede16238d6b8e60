"""The checks of `imgcls report`, each a function that you can call alone.

Two terms recur in their docstrings:

- An example's *mark* is 1 if it is classified correctly and 0 if not, so the mean mark is the accuracy. In a
  multi-label task it is the F1 of that example's labels.
- An *estimate* is a dict with a proportion's `value`, its 95% Wilson interval from `low` to `high`, and its `count`.

The examples use the run that `imgcls.train("digits_cnn", "runs/digits")` makes.
"""

from imgcls.checks.bias import near_duplicates, sources_apart
from imgcls.checks.groups import by_group
from imgcls.checks.labels import out_of_fold_scores, suspect_labels
from imgcls.checks.novelty import novelty
from imgcls.checks.quality import confusions, precision_recall, quality
from imgcls.checks.reliability import coverage, label_sets, reliability
from imgcls.checks.robustness import robustness, shift
from imgcls.checks.scored import Scored, scored
from imgcls.checks.shortcuts import class_templates, occlusion_maps, regions, shape_bias

__all__ = [
    "Scored",
    "by_group",
    "class_templates",
    "confusions",
    "coverage",
    "label_sets",
    "near_duplicates",
    "novelty",
    "occlusion_maps",
    "out_of_fold_scores",
    "precision_recall",
    "quality",
    "regions",
    "reliability",
    "robustness",
    "scored",
    "shape_bias",
    "shift",
    "sources_apart",
    "suspect_labels",
]
