"""Train with a step of your own, here sharpness-aware minimisation: `python examples/own_loop.py`.

imgcls gives the network, the batches and the evaluation.
"""

from typing import Any

import jax
import optax

import imgcls
from imgcls.objectives import Batch

RADIUS = 0.05


def main() -> float:
    trainer = imgcls.create_trainer("digits_cnn")
    optimizer = optax.adamw(optax.cosine_decay_schedule(3e-3, trainer.steps))

    def loss(params: Any, variables: Any, batch: Batch, key: jax.Array) -> tuple[jax.Array, Any]:
        output, statistics = trainer.module.apply(
            variables | {"params": params}, batch["images"], train=True, mutable="batch_stats", rngs={"dropout": key}
        )
        return optax.softmax_cross_entropy(output.logits, batch["targets"]).mean(), statistics

    @jax.jit
    def step(variables: Any, optimizer_state: Any, batch: Batch, key: jax.Array) -> tuple[Any, Any]:
        params, gradient = variables["params"], jax.grad(loss, has_aux=True)
        uphill, statistics = gradient(params, variables, batch, key)
        worse = optax.tree.add_scale(params, RADIUS / optax.tree.norm(uphill), uphill)
        gradients, _ = gradient(worse, variables, batch, key)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state, params)
        return variables | statistics | {"params": optax.apply_updates(params, updates)}, optimizer_state

    variables = trainer.initial_state().variables
    optimizer_state = optimizer.init(variables["params"])
    for number, batch in enumerate(trainer.batches()):
        variables, optimizer_state = step(variables, optimizer_state, batch, jax.random.key(number))
    return trainer.evaluate(variables, "test")["top1"]


if __name__ == "__main__":
    print(f"Top-1 on held-out digits: {main():.1%}")
