"""The verb `eval`, and the examples that it scores."""

from typing import Any

from imgcls.config import Overrides
from imgcls.data.dataset import Split
from imgcls.data.sources import Source
from imgcls.runs.examples import examples_to_score
from imgcls.runs.lineage import leaks_of, lineage_of
from imgcls.runs.using import classifier_for, open_for
from imgcls.runtime import code
from imgcls.runtime.files import PathLike
from imgcls.runtime.progress import say


def eval(
    model: PathLike,
    data: Source | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Score a model on its own test split, or on another split or source."""
    opened = open_for(model, data, overrides, trust_code)
    opened.spec.require_classes()
    name, dataset = examples_to_score(opened, data, split)
    (scored,) = dataset.splits.values()

    from imgcls.evaluation.scoring import assess, scores_of

    leaks = leaks_of(opened, dataset, lineage_of(opened, trust_code))
    classifier, options = classifier_for(opened, dataset), opened.config.eval
    if options.function and not trust_code:
        say(f"The run's own evaluator, {code.shown(options.function)}, is left out without --trust-code.")
        options = options.model_copy(update={"function": None})
    metrics, _ = assess(classifier.spec, scored, scores_of(classifier, scored), options, leaks.copies)
    return metrics | {"split": name, "trained_on": leaks.trained_on}


def examples(
    model: PathLike,
    data: Source | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> Split:
    """What `eval` would score, labelled by the model's classes: for the functions of `imgcls.checks`."""
    name, dataset = examples_to_score(open_for(model, data, overrides, trust_code), data, split)
    return dataset.splits[name]
