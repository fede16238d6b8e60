"""Learn from shapes alone what a network and an objective are made of. Nothing is computed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array
from jax.extend.core import Jaxpr, Var

from imgcls.models.building import initial_variables, plain
from imgcls.training.freezing import Path
from imgcls.training.gradients import Problem
from imgcls.training.losses import LossFunction
from imgcls.training.statistics import batch_norms

Shapes = dict[Path, tuple[int, ...]]  # in the order of their use, which a pytree would lose


def trace_variables(initialise: Callable[[Array], Any]) -> tuple[Shapes, frozenset[Path]]:
    """The shapes of the variables that `initialise` draws from a key, and the paths of the BatchNorms."""
    shapes, norms = Shapes(), set[Path]()

    def trace() -> None:
        with batch_norms(frozenset(), norms):
            variables = flatten_dict(initialise(jax.random.key(0)))
        shapes.update({path: getattr(nn.meta.unbox(value), "shape", ()) for path, value in variables.items()})

    jax.eval_shape(trace)
    return shapes, frozenset(norms)


def trace_objective(
    problem: Problem, loss: LossFunction, frozen_models: Any, images: tuple[int, ...]
) -> tuple[Problem, Shapes, bool]:
    """The problem with what its objective adds, the shapes of its own variables, and whether it trains the head."""
    frozen_shapes, names = jax.tree.map(jax.typeof, frozen_models), list[str]()

    def initialise(variables: Any, key: Array) -> tuple[Array, Any]:
        batch = {"images": jnp.zeros(images)}
        batch |= {"targets": jnp.zeros((images[0], problem.classes))} if problem.classes else {}
        frozen = jax.tree.map(lambda each: jnp.zeros(each.shape, each.dtype), frozen_shapes)
        _, objective, keys = problem.bind(loss, (variables, frozen), key, batch)
        (value, measurements), own = objective.init_with_output(keys)
        names[:] = measurements
        return value, own

    draw = functools.partial(initial_variables, problem.network, problem.config.data.shape, 0)
    shapes, norms = trace_variables(lambda key: initialise(draw(), key)[1])
    variables = jax.eval_shape(draw)
    program = jax.make_jaxpr(lambda each: initialise(each, jax.random.key(0))[0])(variables).jaxpr
    inputs = jax.tree.unflatten(jax.tree.structure(variables), program.invars)
    trains_head = bool(_needed(program) & set(inputs["params"].get("head", {}).values()))
    problem = dataclasses.replace(problem, norms=problem.norms | norms, measurements=tuple(names))
    if shapes:
        problem = dataclasses.replace(problem, draw_own=lambda *arguments: plain(initialise(*arguments)[1]))
    return problem, shapes, trains_head


def _needed(program: Jaxpr) -> set[Var]:
    """The values that its result has a gradient for."""
    needed = {each for each in program.outvars if isinstance(each, Var)}
    for equation in reversed(program.eqns):
        if needed.intersection(equation.outvars) and equation.primitive.name not in ("stop_gradient", "argmax"):
            needed.update(each for each in equation.invars if isinstance(each, Var))
    return needed
