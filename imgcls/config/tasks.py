"""The keys whose defaults and choices follow from the task."""

from imgcls.config.schema import Config, Task
from imgcls.runtime.code import is_reference
from imgcls.runtime.errors import UserError, listing

# The first of each is the default.
LOSSES = {"multiclass": ("softmax", "sigmoid"), "binary": ("sigmoid",), "multilabel": ("sigmoid",)}
METRICS = {
    "multiclass": ("top1", "loss", "balanced_accuracy", "f1"),
    "binary": ("top1", "loss", "balanced_accuracy", "f1", "roc_auc", "pr_auc"),
    "multilabel": ("map", "loss", "exact_match", "f1"),
}


def loss_and_metric(config: Config, task: Task) -> tuple[str, str]:
    """What training lowers, and what the best weights are chosen by."""

    def choose(key: str, wanted: str | None, choices: tuple[str, ...]) -> str:
        if wanted and wanted not in choices:
            raise UserError(f"{key} {wanted!r} does not fit a {task} task. Choose from {listing(choices)}.")
        return wanted or choices[0]

    if task == "multiclass" and (config.eval.min_precision or config.eval.min_recall):
        raise UserError(
            "eval.min_precision and eval.min_recall set a threshold, which a multiclass task lacks. "
            "With two classes, set --config.task=binary."
        )
    # The logits of a user's own loss are read as those of the task's usual one.
    loss = None if is_reference(config.train.loss) else config.train.loss
    return choose("train.loss", loss, LOSSES[task]), choose("eval.metric", config.eval.metric, METRICS[task])
