"""Configs: their keys, defaults and validation. Nothing here imports JAX."""

from imgcls.config.architectures import architecture
from imgcls.config.deferred import Draft
from imgcls.config.loading import ConfigLike, Overrides, configs, default_config, draft_of, resolve
from imgcls.config.schema import Augment, Config, Data, Optim, Preprocessing, Task, flatten

__all__ = [
    "Augment",
    "Config",
    "ConfigLike",
    "Data",
    "Draft",
    "Optim",
    "Overrides",
    "Preprocessing",
    "Task",
    "architecture",
    "configs",
    "default_config",
    "draft_of",
    "flatten",
    "resolve",
]
