"""Train one of imgcls's networks on digits with a loop of your own: `python examples/own_loop.py`."""

from typing import Any

import jax
import numpy as np
import optax
from sklearn.datasets import load_digits

import imgcls

STEPS, BATCH_SIZE, HELD_OUT = 300, 64, 300


def main() -> float:
    digits, random = load_digits(), np.random.default_rng(0)
    images, labels = (digits.images[..., None] / 8 - 1).astype(np.float32), digits.target
    module, variables = imgcls.create_model("mixer_small_patch4", 10, image_size=8, channels=1, width=64, depth=2)
    optimizer = optax.adamw(optax.cosine_decay_schedule(3e-3, STEPS))

    def loss(params: Any, images: jax.Array, labels: jax.Array) -> jax.Array:
        logits = module.apply({"params": params}, images, train=True).logits
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(params: Any, state: Any, images: jax.Array, labels: jax.Array) -> tuple[Any, Any]:
        updates, state = optimizer.update(jax.grad(loss)(params, images, labels), state, params)
        return optax.apply_updates(params, updates), state

    params = variables["params"]
    state = optimizer.init(params)
    for rows in random.integers(HELD_OUT, len(images), (STEPS, BATCH_SIZE)):
        params, state = step(params, state, images[rows], labels[rows])
    logits = module.apply({"params": params}, images[:HELD_OUT]).logits
    return float(np.mean(logits.argmax(axis=1) == labels[:HELD_OUT]))


if __name__ == "__main__":
    print(f"Top-1 on held-out digits: {main():.1%}")
