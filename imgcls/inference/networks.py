"""A network as a Classifier: its pure function from pixels to scores and features."""

import functools
import json
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imgcls.augment import normalise
from imgcls.config import Preprocessing, Task
from imgcls.config.schema import Eval
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import Spec
from imgcls.models.building import build
from imgcls.runtime import devices

CPU_BATCH_PIXELS = 16 * 256**2  # a larger batch takes more memory, and is no faster


def from_network(spec: Spec, variables: Any, options: Eval) -> Classifier:
    apply, batch_size = network_inference(spec, options, devices.target())
    variables = devices.place(variables)

    def head(features: np.ndarray) -> np.ndarray:
        own = jax.device_get(jax.tree.map(devices.gathered, variables["params"]["head"]))
        return np.asarray(as_scores(features @ own["kernel"] + own["bias"], spec.task, spec.loss))

    return Classifier(spec, variables, apply, head, batch_size=batch_size, precision=options.precision)


def network_inference(spec: Spec, options: Eval, target: devices.Target) -> tuple[Any, int]:
    """A network's `apply` for this target, and its batch size over all devices."""
    shape, pixels, each = json.dumps(spec.architecture, sort_keys=True), spec.preprocessing, options.batch_size
    if target.platform == "cpu":
        each = min(each, max(CPU_BATCH_PIXELS // math.prod(pixels.image_size), 1))
    apply = _applying(shape, spec.outputs, spec.task, spec.loss, pixels, options.precision, target)
    return apply, each * target.mesh.size


@functools.cache
def _applying(
    architecture: str,
    outputs: int,
    task: Task,
    loss: str,
    pixels: Preprocessing,
    precision: str,
    target: devices.Target,
) -> Any:
    network = build(json.loads(architecture), outputs, precision)

    def apply(variables: Any, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Unless asked, a GPU multiplies float32 with 10 bits of mantissa, and a TPU with 7.
        products = jax.default_matmul_precision("highest" if precision == "float32" else "default")
        with devices.building_for(target), products:
            output: Any = network.apply(variables, normalise(images, pixels.mean, pixels.deviation))
        return as_scores(output.logits, task, loss), output.features

    return jax.jit(apply)


def as_scores(logits: jax.Array, task: Task, loss: str) -> jax.Array:
    if task == "binary":
        return jnp.pad(logits, ((0, 0), (1, 0)))  # softmax([0, z]) is [1 - sigmoid(z), sigmoid(z)]
    if task == "multiclass" and loss == "sigmoid":
        return jax.nn.log_sigmoid(logits)  # whose softmax is the sigmoids, scaled to sum to 1
    return logits
