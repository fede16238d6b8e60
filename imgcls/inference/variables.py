"""The shapes, the parts and the digest of a model's variables."""

import hashlib
from typing import Any

import jax
import numpy as np

from imgcls.inference.spec import Spec
from imgcls.models import is_baseline
from imgcls.models.building import build, initial_variables


def variable_shapes(spec: Spec) -> Any:
    network = build(spec.architecture, spec.outputs)
    return jax.eval_shape(lambda: initial_variables(network, spec.preprocessing.shape, 0))


def encoder_variables(spec: Spec, variables: Any) -> Any:
    """All but the head's."""
    if is_baseline(spec.architecture):
        return variables.get("encoder", {})
    parameters = {name: value for name, value in variables.get("params", {}).items() if name != "head"}
    return variables | {"params": parameters}


def weights_digest(variables: Any) -> str:
    summary = hashlib.sha256()
    for array in jax.tree.leaves(variables):
        summary.update(np.ascontiguousarray(array).view(np.uint8).data)
    return summary.hexdigest()
