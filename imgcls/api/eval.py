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
    """Score a model on its own test split, or on another split or source.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      data: a SOURCE. By default it is the run's own.
      split: a split's name, a folder's name or a TFDS slice. By default it is the test split, or else the validation
        split, or else all of `data`.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.

    Returns:
      Metrics by name. Proportions run from 0 to 1, and an undefined metric is None. Every task has `count`, `loss`,
      `precision`, `recall`, `f1`, `class_names` and `per_class`, whose lists have a value for each class.
      A single-label task adds `top1` to `top5`, `balanced_accuracy`, `ece` and `confusion` (`[true][predicted]`),
      a binary one also `roc_auc` and `pr_auc`, and a multi-label one `map` and `exact_match`.
      `trained_on` counts the scored images that the model was trained on. If there are such leaks,
      `without_copies` has the metrics of the other images.

    Example:
      >>> summary = imgcls.train("digits_cnn", "runs/digits")
      >>> metrics = imgcls.eval("runs/digits")
      >>> metrics["split"], metrics["top1"] > 0.95
      ('test', True)
    """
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
    """The examples that `eval` would score, for `Classifier.read` and the functions of `imgcls.checks`.

    Args:
      model: a MODEL: a run folder, a sweep, an export, `hf:OWNER/NAME`, or a folder of a published model's files.
      data: a SOURCE. By default it is the run's own.
      split: a split's name, a folder's name or a TFDS slice. By default it is the test split, or else the validation
        split, or else all of `data`.
      overrides: values by dotted key, such as `{"eval.batch_size": 32}`. Only keys for reading data and evaluating.
      trust_code: whether to run the code that the model carries. A model made with a user's own code needs it.

    Returns:
      A `Split`, with `ids` `[examples]` and sparse `labels` `[examples, classes]` in the order of the model's classes.
      `sample(count)` and `take(positions)` give a part of it.

    Example:
      >>> split = imgcls.examples("runs/digits", split="test")
      >>> split.sample(20).labels.shape
      (20, 10)
    """
    name, dataset = examples_to_score(open_for(model, data, overrides, trust_code), data, split)
    return dataset.splits[name]
