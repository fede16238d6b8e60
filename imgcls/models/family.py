"""What a family of models says about itself. Nothing here imports JAX, so a mistake in a key is answered at once."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue
from pydantic import PositiveInt as Count

from imgcls.runtime.code import PATTERN
from imgcls.runtime.errors import UserError, listing

Architecture = dict[str, Any]  # its `family`, and the arguments of its module
Json = Mapping[str, Any]
Size = tuple[int, int]
# From a pattern for one of our modules or bare parameters to its name in a checkpoint, or to several to join.
Names = Mapping[str, str | tuple[str, ...]]

Part = Annotated[float, Field(ge=0, lt=1)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))
Counts = Annotated[tuple[Count, ...], OneOrMore, Field(min_length=1)]
Reference = Annotated[str, Field(pattern=PATTERN)]
Arguments = Annotated[dict[str, JsonValue] | None, BeforeValidator(lambda value: _as_json(value))]


class Section(BaseModel):
    """Typed keys of a config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class NetworkKeys(Section):
    """A network's `model.*` keys extend these. Those without a default give it its shape: each variant sets them."""

    head_bias: float = 0.0


class Published(NamedTuple):
    """A checkpoint of another library: its variant, with what its config changes; and the names of its tensors."""

    arguments: dict[str, Any]
    names: Names


@dataclasses.dataclass(frozen=True)
class Family:
    keys: type[Section]
    variants: Mapping[str, Json]  # by `model.name`. One that ends in `patch16` stands for every patch size
    module: str | None = None  # the name of its Network in the family's `module.py`. A baseline has none
    structure: tuple[str, ...] = ()  # keys with a default on which the weights depend too
    any_image_size: bool = False  # whether its weights fit other sizes than they were made for
    rematerialises: bool = False
    has_attention: bool = False
    features_are_pixels: bool = False
    votes: bool = False  # whether its probabilities are the shares of a few votes
    check: Callable[[Json, Size], None] = lambda architecture, image_size: None  # refuses keys that do not go together
    made_for: Callable[[Json, Size], Json] = lambda architecture, image_size: {}  # what records that size in it
    from_timm: Callable[[Json], Published | None] = lambda config: None  # from its config.json
    timm_names: str = ""  # examples, for a message
    # By the start of a class's name: from the config, and whether it has a head and a pooler.
    from_transformers: Mapping[str, Callable[[Json, bool, bool], Published]] = dataclasses.field(default_factory=dict)

    @property
    def shape_keys(self) -> set[str]:
        """What a name stands for."""
        return {name for name, field in self.keys.model_fields.items() if field.is_required()}


def timm_arguments(config: Json, ours: Mapping[str, str], pool: str) -> dict[str, Any]:
    """The `model_args` of timm's config under `ours`, which maps its names to our keys. Any other is refused."""
    arguments = dict(config.get("model_args", {}))
    for other in {arguments.pop("global_pool", pool), config.get("global_pool", pool)} - {pool}:
        raise UserError(f"its global_pool {other!r} is not supported.")
    # These stand elsewhere too, or matter only in training.
    passed_over = {"num_classes", "in_chans", "img_size", "drop_rate", "drop_path_rate", "zero_init_last"}
    if unknown := sorted(arguments.keys() - ours.keys() - passed_over):
        raise UserError(f"its model_args {listing(unknown)} are not supported.")
    return {ours[key]: value for key, value in arguments.items() if key in ours}


def require(config: Json, **choices: Any) -> None:
    """Refuse a published config that has another value for one of these keys."""
    for key, allowed in choices.items():
        if key in config and config[key] not in allowed:
            raise UserError(f"its {key} {config[key]!r} is not supported.")


def check_stages(architecture: Json, _: Size) -> None:
    """For a family with `widths` and `depths`."""
    depths, widths = architecture["depths"], architecture["widths"]
    if len(depths) != len(widths):
        raise UserError(f"model.depths {depths} and model.widths {widths} differ in length.")


def _as_json(value: Any) -> Any:
    """Tuples become the lists that a run would read back."""
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value
