"""Optimizers and their schedules, from Optax's parts."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map

from imgcls.config import Optim
from imgcls.runtime import code
from imgcls.training.freezing import Path, matching


def make_schedule(options: Optim, steps: int) -> optax.Schedule:
    """The learning rate of an update, counted from 0. Warm-up rises linearly, and its first step is not 0."""
    warmup = round(options.warmup_share * steps) if options.warmup_steps is None else options.warmup_steps
    rate, rest = options.learning_rate, max(steps - warmup, 1)
    milestones = jnp.array([round(share * steps) - warmup for share in options.milestones])
    decay = {
        "cosine": optax.cosine_decay_schedule(rate, rest),
        "linear": optax.linear_schedule(rate, 0.0, rest),
        "step": lambda step: rate * options.milestone_factor ** (step >= milestones).sum(),
        "constant": optax.constant_schedule(rate),
    }[options.schedule]
    return optax.join_schedules([lambda step: rate * (step + 1) / max(warmup, 1), decay], [warmup])


def make_optimizer(options: Optim, schedule: optax.Schedule, layers: dict[Path, int]) -> optax.GradientTransformation:
    """SGD and Adam add the decay to the gradient. The others decouple it, and scale it by the learning rate."""
    decaying, top = matching(list(layers), options.decay_patterns, "optim.decay_patterns"), max(layers.values())

    def decayed(parameters: Any) -> Any:
        return path_aware_map(lambda path, _: path in decaying, parameters)

    def by_layer(updates: Any, _: Any) -> Any:
        return path_aware_map(lambda path, update: update * options.layer_decay ** (top - layers[path]), updates)

    def own() -> optax.GradientTransformation:
        """At a rate of 1, so that the schedule applies to it as it does to the others."""
        return optax.chain(code.load(options.name, options.arguments, 1)(1.0), optax.scale(-1.0))

    decay = optax.add_decayed_weights(options.weight_decay, decayed)
    epsilon = options.epsilon or (1e-6 if options.name == "lamb" else 1e-8)
    adam = optax.scale_by_adam(options.momentum, options.beta2, epsilon, nesterov=options.nesterov)
    parts = {
        "sgd": lambda: [decay, optax.trace(options.momentum, options.nesterov)],
        "adam": lambda: [decay, adam],
        "adamw": lambda: [adam, decay],
        # As in the paper's code and in timm, what does not decay skips the trust ratio too.
        "lamb": lambda: [adam, decay, optax.masked(optax.scale_by_trust_ratio(), decayed)],
        "muon": lambda: [_muon(options), optax.scale(-1.0), decay],
    }.get(options.name, lambda: [own(), decay])()
    clip = [optax.clip_by_global_norm(options.clip_norm)] if options.clip_norm else []
    slowed = [optax.stateless(by_layer)] if options.layer_decay < 1 else []
    return optax.chain(*clip, *parts, *slowed, optax.scale_by_learning_rate(schedule))


def _muon(options: Optim) -> optax.GradientTransformation:
    """Muon for hidden kernels, Adam for the rest, at one scale so that they share a rate (Liu et al., 2025)."""

    def dimensions(path: tuple[Any, ...], value: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if path[-1] != "kernel" or path[0] == "head" or not hasattr(value, "ndim"):
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(value.ndim - 1)), value.ndim - 1)

    return optax.contrib.muon(
        1.0,
        ns_steps=options.muon_steps,
        beta=options.momentum,
        adam_b1=options.momentum,
        adam_b2=options.beta2,
        muon_weight_dimension_numbers=lambda parameters: path_aware_map(dimensions, parameters),
        consistent_rms=0.2,
    )
