"""The verb `train`: from a config and a source to a run folder."""

from typing import Any

from imgcls.config import ConfigLike, Overrides, draft_of
from imgcls.data.sources import Source
from imgcls.fitting.planning import located, make_plan
from imgcls.fitting.running import run_plan, start_devices
from imgcls.runs.run_folder import run_in
from imgcls.runtime import cluster, compilation_cache, stopping
from imgcls.runtime.files import PathLike, any_path


def train(
    config: ConfigLike,
    workdir: PathLike,
    data: Source | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train a classifier, calibrate it and test it. The same call again resumes.

    Args:
      config: a shipped config's name, a config file, a `ConfigDict` or a dict.
      workdir: the run's folder, which then serves as a MODEL.
      data: a SOURCE, in place of the config's `data.source`. In memory, it is `(images, labels)` of the shapes
        `[count, height, width, channels]` and `[count]`.
      overrides: values by dotted key, such as `{"train.epochs": 3}`.
      trust_code: whether to run the code that `init` or a frozen model carries.

    Returns:
      The run's summary, as in its `summary.json`. `validation` and `test` hold the metrics of `imgcls.eval`.

    Example:
      >>> imgcls.train("digits_cnn", "runs/digits")["test"]["top1"] > 0.97
      True
    """
    with stopping.watching(), compilation_cache.allowed():
        (draft, source), folder = located(draft_of(config, overrides), data), any_path(workdir)
        cluster.join()
        start_devices(draft.config)
        return run_plan(make_plan(draft, source, run_in(folder), trust_code), folder)
