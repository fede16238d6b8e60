"""Count the multiplications and additions of a network's plain products and convolutions."""

import math
from typing import Any

import jax
from jax.extend.core import Jaxpr, Literal

from imgcls.models.building import for_any_batch
from imgcls.models.layers import Network
from imgcls.runtime import devices


def count_flops(network: Network, variables: Any, image: tuple[int, ...], learning: Any) -> int:
    """For one image, forwards and then backwards to the `variables` that are True in `learning`."""
    (batch,) = jax.export.symbolic_shape("batch")  # for which layers take their plain forms
    images = jax.ShapeDtypeStruct((batch, *image), "float32")
    with devices.building_for(devices.Target(devices.target().mesh, "tpu")):  # as they do there for any batch
        program = jax.make_jaxpr(for_any_batch(network.apply))(variables, images)
    return _count(program.jaxpr, [*jax.tree.leaves(learning), False], batch)


def _count(program: Jaxpr, learning: list[bool], batch: Any) -> int:
    """A product costs as much again for each operand that needs a gradient."""
    total, needy = 0, {variable for variable, learns in zip(program.invars, learning, strict=True) if learns}
    for equation in program.eqns:
        needs = [not isinstance(variable, Literal) and variable in needy for variable in equation.invars]
        needy.update(equation.outvars if any(needs) else ())
        if inner := equation.params.get("jaxpr"):
            total += equation.params.get("length", 1) * _count(getattr(inner, "jaxpr", inner), needs, batch)
        elif equation.primitive.name in ("dot_general", "conv_general_dilated"):
            result, _, second = (getattr(each.aval, "shape", ()) for each in (*equation.outvars, *equation.invars))
            axes = equation.params["dimension_numbers"]
            summed = axes[0][1] if equation.primitive.name == "dot_general" else axes.rhs_spec[1:]
            products = math.prod([*result, *(second[axis] for axis in summed)])
            if jax.export.is_symbolic_dim(products):  # else it is done once for the whole batch
                total += 2 * (products // batch) * (1 + sum(needs))
    return total
