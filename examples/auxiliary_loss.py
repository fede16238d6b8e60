"""Add a second head and its loss: `imgcls train examples/auxiliary_loss.py --workdir runs/auxiliary`."""

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

import imgcls
from imgcls.objectives import Batch, Measurements, Model


def with_early_head(model: Model, batch: Batch, key: Array, stage: str, weight: float) -> tuple[Array, Measurements]:
    """The second head reads an earlier stage. It belongs to the objective, so the finished model does not have it."""
    output, targets = model(batch["images"]), batch["targets"]
    early_features = output.intermediates[stage].mean(axis=(1, 2))
    early_logits = nn.Dense(targets.shape[1], name="early_head")(early_features)
    main, early = model.loss(output.logits, targets), model.loss(early_logits, targets)
    return main + weight * early, {"main_loss": main, "early_loss": early}


def get_config() -> ConfigDict:
    config = imgcls.configs("digits_cnn")
    config.train.objective = "auxiliary_loss.py:with_early_head"
    config.train.objective_arguments = {"stage": "stage0", "weight": 0.3}
    return config
