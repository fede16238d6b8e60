"""What a run or a sweep from before 0.5.0 keeps, where a default has changed since. So its command still resumes it."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from imgcls.config import Data, flatten
from imgcls.data.sources.leftovers import READING_KEYS
from imgcls.runs.run_folder import Run
from imgcls.runtime import code
from imgcls.runtime.errors import UserError

# The keys whose default has changed, in the schema or in a shipped config, with their new defaults.
CHANGED_DEFAULTS = {"data.crop_ratio": None, "eval.precision": "bfloat16"}
# The keys under which a source is read as it was: as class folders alone, or as a plain table.
FORMER_READINGS: tuple[dict[str, Any], ...] = (
    dict.fromkeys(READING_KEYS) | {"exclude": (), "label_pattern": "", "manifest": ()},
    {"exclude": (), "split_column": ""},
    {"exclude": (), "label_separator": ""},
)


def values_as_begun(values: Mapping[str, Any], run: Run) -> dict[str, Any]:
    """Those of the `values` that a former run has otherwise, as it has them."""
    if not run.is_former:
        return {}
    stored = flatten(run.config.model_dump())
    keys = [key for key, default in CHANGED_DEFAULTS.items() if values[key] == default]
    keys += [
        key for key in code.KEYS if code.is_reference(values[key]) and code.pinned_alone(values[key]) == stored[key]
    ]
    return {key: stored[key] for key in keys if stored[key] != values[key]}


def read_as_begun[Result](attempt: Callable[[Data], Result], options: Data, run: Run | None) -> Result:
    """`attempt` with the options. If that fails for a former run, with those that read as it did."""
    try:
        return attempt(options)
    except UserError:
        for keys in FORMER_READINGS if run and run.is_former else ():
            with contextlib.suppress(UserError):
                return attempt(options.model_copy(update=keys))
        raise
