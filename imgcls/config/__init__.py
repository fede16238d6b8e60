"""Configs: their keys, defaults and validation. Nothing here imports JAX."""

from imgcls.config.architectures import architecture
from imgcls.config.deferred import settle
from imgcls.config.loading import ConfigLike, Overrides, configs, default_config, resolve, values_of
from imgcls.config.schema import Augment, Config, Data, Optim, Preprocessing, Task, flatten

__all__ = [
    "Augment",
    "Config",
    "ConfigLike",
    "Data",
    "Optim",
    "Overrides",
    "Preprocessing",
    "Task",
    "architecture",
    "configs",
    "default_config",
    "flatten",
    "resolve",
    "settle",
    "values_of",
]
