"""The verb `train`: from a config and a source to a run folder."""

from typing import Any

from imgcls.config import ConfigLike, Overrides, settle, values_of
from imgcls.data.sources import Source
from imgcls.fitting.planning import located, make_plan
from imgcls.fitting.running import run_plan, start_devices
from imgcls.runtime import cluster, stopping
from imgcls.runtime.files import PathLike, any_path


def train(
    config: ConfigLike,
    workdir: PathLike,
    data: Source | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train in `workdir`, or resume there, and return the run's summary.

    `data` replaces the config's `data.source`. `overrides` maps dotted keys to values. `trust_code` is for `init`.
    """
    with stopping.watching():
        values, source = located(values_of(config, overrides), data)
        cluster.join()
        start_devices(settle(values))
        return run_plan(make_plan(values, source, any_path(workdir), trust_code), any_path(workdir))
