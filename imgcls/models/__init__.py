"""Flax modules. Each maps normalised images `[batch, height, width, channels]` to an Output."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from imgcls.config import Preprocessing
from imgcls.models.alexnet import AlexNet
from imgcls.models.cnn import CNN
from imgcls.models.custom import Custom
from imgcls.models.googlenet import GoogLeNet
from imgcls.models.layers import Network, Output
from imgcls.models.linear import Linear
from imgcls.models.quicknet import QuickNet
from imgcls.models.resnet import ResNet
from imgcls.models.vgg import VGG
from imgcls.models.vit import ViT

__all__ = ["Network", "Output", "build", "initial_variables"]

FAMILIES: dict[str, type[Network]] = {
    "linear": Linear,
    "cnn": CNN,
    "quicknet": QuickNet,
    "alexnet": AlexNet,
    "vgg": VGG,
    "googlenet": GoogLeNet,
    "resnet": ResNet,
    "vit": ViT,
    "custom": Custom,
}


def build(
    architecture: Mapping[str, Any], outputs: int, precision: str = "float32", rematerialise: bool = False
) -> Network:
    """The module for an architecture as `imgcls.config.architecture` gives it, or as JSON kept it."""
    arguments: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in architecture.items()
    }
    if "arguments" in arguments:
        arguments["arguments"] = json.dumps(arguments["arguments"])  # a module's fields must be hashable
    family = FAMILIES[str(arguments.pop("family"))]
    return family(outputs=outputs, dtype=jnp.dtype(precision), rematerialise=rematerialise, **arguments)


def initial_variables(network: Network, pixels: Preprocessing, seed: jax.Array | int) -> dict[str, Any]:
    images = jnp.zeros((1, *pixels.image_size, pixels.channels))
    return {"batch_stats": {}, **network.init(jax.random.split(jax.random.key(seed))[0], images)}
