"""Learn from shapes alone what a network and an objective are made of. Nothing is computed."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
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
    """The problem with what its objective adds, the shapes of its own variables, and whether it uses the head."""
    frozen_shapes, names = jax.tree.map(jax.typeof, frozen_models), list[str]()

    def initialise(variables: Any, key: Array, pixel: Array | float = 0.0) -> tuple[Array, Any]:
        batch = {"images": jnp.full(images, pixel, jnp.float32)}
        batch |= {"targets": jnp.zeros((images[0], problem.classes))} if problem.classes else {}
        frozen = jax.tree.map(lambda each: jnp.zeros(each.shape, each.dtype), frozen_shapes)
        _, objective, keys = problem.bind(loss, (variables, frozen), key, batch)
        (value, measurements), own = objective.init_with_output(keys)
        names[:] = measurements
        return value, own

    draw = functools.partial(initial_variables, problem.network, problem.config.data.shape, 0)
    shapes, norms = trace_variables(lambda key: initialise(draw(), key)[1])
    variables = jax.eval_shape(draw)
    program = jax.make_jaxpr(lambda each, pixel: initialise(each, jax.random.key(0), pixel)[0])(variables, 0.0).jaxpr
    inputs = jax.tree.unflatten(jax.tree.structure(variables), program.invars[:-1])
    uses_head = _classifies(program, set(inputs["params"].get("head", {}).values()), program.invars[-1])
    problem = dataclasses.replace(problem, norms=problem.norms | norms, measurements=tuple(names))
    if shapes:
        problem = dataclasses.replace(problem, draw_own=lambda *arguments: plain(initialise(*arguments)[1]))
    return problem, shapes, uses_head


def _classifies(program: Jaxpr, head: set[Var], images: Var) -> bool:
    """Whether the result rests on an array made of both the head and the images. A penalty on the weights does not."""
    needed, of_head, of_images = _variables(program.outvars), set(head), {images}
    for equation in program.eqns:
        for reached in (of_head, of_images):
            if reached & _variables(equation.invars):
                reached.update(equation.outvars)
    for equation in reversed(program.eqns):
        if needed.intersection(equation.outvars):
            needed |= _variables(equation.invars)
    return any(getattr(each.aval, "shape", ()) for each in needed & of_head & of_images)


def _variables(atoms: Iterable[Any]) -> set[Var]:
    return {each for each in atoms if isinstance(each, Var)}
