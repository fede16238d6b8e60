"""Values that wait for something else: the MODEL that a run starts from, or the size of its training split."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from imgcls.config.schema import AUTO, Config, Preprocessing, flatten
from imgcls.config.validation import changed, check_combinations, validate
from imgcls.models import NETWORKS
from imgcls.runtime.errors import UserError

INHERITED = ("model.name", *(f"data.{name}" for name in Preprocessing.model_fields if name != "bit_depth"))
# These may be tables: by the family of `init`, by the number of training examples, or by one and then the other.
TABULAR = (
    *(f"train.{name}" for name in ("steps", "epochs", "label_smoothing")),
    *(f"optim.{name}" for name in ("learning_rate", "warmup_steps", "milestones")),
    *(f"augment.{name}" for name in ("crop_area", "mixup")),
)
RAW_PIXELS = Preprocessing(image_size=(32, 32), mean=(0.0,), deviation=(1.0,))  # of knn without init


class Keys(ConfigDict):
    """A part of a config that knows which of its keys are `unset`: never assigned, not even their default."""

    unset: frozenset[str] = frozenset()

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self.mark(self.unset - {key})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.mark(state.get("unset", ()))

    def mark(self, unset: Iterable[str]) -> None:
        self.__dict__["unset"] = frozenset(unset)


def mark_inherited(config: ConfigDict) -> None:
    """With `init`, the keys that a MODEL can give become AUTO unless they were set."""
    for part, name in (key.split(".") for key in INHERITED if config.init or config.model.name == "knn"):
        if name in config[part].unset:
            config[part][name] = AUTO


class Draft(NamedTuple):
    """A config that has been validated, with stand-ins for the values that wait."""

    values: dict[str, Any]  # of every key, as they were given
    config: Config

    @classmethod
    def of(cls, values: dict[str, Any]) -> Draft:
        return cls(values, validate(values | _awaited(values), waits=bool(values["init"])))

    def with_values(self, values: dict[str, Any]) -> Draft:
        return Draft(self.values | values, changed(self.config, values))

    def completed(self, inherited: Preprocessing | None = None, family: str = "*", examples: int = 0) -> Config:
        """AUTO is `inherited` from `init`. A table is read at `init`'s `family`, or at the number of `examples`."""
        config = changed(self.config, _awaited(self.values, inherited, family, examples))
        check_combinations(config, waits=bool(config.init) and inherited is None)
        return config


def _awaited(
    values: Mapping[str, Any], inherited: Preprocessing | None = None, family: str = "*", examples: int = 0
) -> dict[str, Any]:
    usual = RAW_PIXELS if values["model.name"] == "knn" else Preprocessing()
    offered = flatten({"data": (inherited or usual).model_dump()})
    offered["data.crop_ratio"] = None  # a head that is trained here sees the whole image, whatever `init` saw
    offered["model.name"] = AUTO if values["init"] else Config().model.name
    tables = {key: _look_up(key, values[key], family, examples) for key in TABULAR if isinstance(values[key], Mapping)}
    return tables | {key: offered[key] for key in INHERITED if values[key] == AUTO}


def _look_up(key: str, table: Any, family: str, examples: int) -> Any:
    if not isinstance(table, Mapping):
        return table
    if "*" in table and table.keys() <= {"*", *NETWORKS}:
        return _look_up(key, table.get(family, table["*"]), family, examples)
    by_least = {int(least): value for least, value in table.items() if str(least).isdecimal()}
    if 0 in by_least and len(by_least) == len(table):
        return _look_up(key, by_least[max(least for least in by_least if least <= examples)], family, examples)
    raise UserError(
        f"{key} cannot be {table!r}. A table goes by examples from 0 on, as {{0: 5, 1000: 2}}, "
        "or by family with '*' for the rest, as {'vit': 2, '*': 5}."
    )
