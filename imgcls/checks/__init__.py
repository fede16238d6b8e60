"""The checks of `imgcls report`. Each is a function whose result JSON can hold."""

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
