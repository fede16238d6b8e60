"""Every key of a config, with its type, range and default. docs/configs.md explains them, or says where."""

import functools
import operator
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, create_model
from pydantic import NonNegativeFloat as Amount
from pydantic import NonNegativeInt as Whole
from pydantic import PositiveFloat as Positive
from pydantic import PositiveInt as Count

from imgcls.models import FAMILIES
from imgcls.models.family import Arguments, Counts, OneOrMore, Part, Reference, Section

AUTO = "auto"  # a value that follows `init`
SUPERVISED = "supervised"
MOST_SIDE = 4096

Task = Literal["multiclass", "multilabel", "binary"]
Precision = Literal["float32", "bfloat16"]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
OneOrPair = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
CommaSeparated = BeforeValidator(lambda value: re.split(r"\s*,\s*", value) if isinstance(value, str) else value)
OrPath = BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)
Patterns = Annotated[tuple[str, ...], AfterValidator(lambda patterns: tuple(filter(None, patterns))), CommaSeparated]
Size = Annotated[tuple[Count, Count], OneOrPair, AfterValidator(lambda size: _within_limit(size))]


def _within_limit(size: tuple[int, int]) -> tuple[int, int]:
    if size[0] * size[1] > MOST_SIDE**2:
        raise ValueError(f"the limit is {MOST_SIDE}×{MOST_SIDE} pixels")
    return size


class SplitNames(Section):
    train: str | None = None
    validation: str | None = None
    test: str | None = None


class Preprocessing(Section):
    """The `data.*` keys that travel with a trained classifier."""

    image_size: Size = (224, 224)
    channels: Literal[1, 3] = 3
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    crop_ratio: Annotated[float, Field(gt=0, le=1)] | None = None
    crop_rounding: Literal["nearest", "down"] = "nearest"
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: Annotated[tuple[float, ...], OneOrMore] = (0.5,)
    deviation: Annotated[tuple[Positive, ...], OneOrMore] = (0.5,)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one image."""
        return *self.image_size, self.channels


class Data(Preprocessing):
    source: str | None = None
    splits: SplitNames = SplitNames()
    validation: Part = 0.1
    test: Part = 0.1
    split_seed: Seed = 0
    near_copies: bool = True
    splits_from: str | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    fold: Whole | None = None
    image_column: str | None = None
    image_folder: str | None = None
    label_column: str | None = None
    label_columns: Annotated[tuple[str, ...], CommaSeparated] | None = None
    label_separator: str | None = None
    label_pattern: str | None = None
    unsure_labels: Literal["negative", "positive", "skip"] | None = None
    manifest: Patterns | None = None
    exclude: Patterns | None = None
    encoding: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    caption_column: str | None = None
    positive_class: str | None = None
    skip_unreadable: bool = False
    balanced: bool = False
    resident_megabytes: Whole = 1024
    lanes: Count = 16
    shuffle_window: Count = 1024

    def preprocessing(self, bit_depth: int | None) -> Preprocessing:
        kept = self.model_dump(include=set(Preprocessing.model_fields))
        return Preprocessing.model_validate(kept | {"bit_depth": bit_depth})


class Augment(Section):
    crop_area: tuple[Annotated[float, Field(gt=0, le=1)], Share] | None = None
    pad: Whole = 0
    pad_with: Literal["black", "mirror"] = "black"
    flip: bool | Literal["alternate"] = False
    warp: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    color_jitter: Share = 0.0
    randaugment: tuple[Count, Annotated[float, Field(ge=0, le=20)]] | None = None
    erase: Share = 0.0
    mixup: Amount = 0.0
    cutmix: Amount = 0.0
    group_size: Annotated[int, Field(ge=2)] = 8
    function: Reference | None = None
    arguments: Arguments = None


def _model_keys() -> dict[str, Any]:
    """Those of all families. None leaves a key as `name` has it."""
    kinds: dict[str, dict[str, Any]] = {}
    for family in FAMILIES.values():
        for name, field in family.keys.model_fields.items():
            kinds.setdefault(name, {})[repr(field.annotation)] = field.rebuild_annotation()
    return {name: (functools.reduce(operator.or_, each.values()) | None, None) for name, each in kinds.items()}


Model: Any = create_model("Model", __base__=Section, __module__=__name__, name=(str, "resnet18"), **_model_keys())


class Head(Section):
    keep: bool = True
    start: Literal["random", "zeros", "probe"] = "random"
    penalties: Annotated[tuple[Positive, ...], OneOrMore, Field(min_length=1)] | None = None


class Train(Section):
    epochs: Positive = 10.0
    steps: Whole | None = None
    image_size: Size | None = None
    early_sizes: Annotated[tuple[Size, ...], OneOrMore] | None = None
    early_share: Part = 0.75
    batch_size: Count = 128
    accumulate: Count = 1
    strategy: Literal["jit", "pmap", "sharded"] = "jit"
    cpu_devices: Count = 1
    rematerialise: bool = False
    objective: Literal["supervised"] | Reference = SUPERVISED
    objective_arguments: Arguments = None
    frozen_models: dict[str, Annotated[str, OrPath]] | None = None
    loss: Literal["softmax", "sigmoid"] | Reference | None = None
    loss_arguments: Arguments = None
    label_smoothing: Part = 0.0
    class_weights: Literal["balanced"] | dict[str, Amount] | None = None
    precision: Precision = "float32"
    average_decay: Annotated[float, Field(gt=0, lt=1)] | None = None
    batch_norm_momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    patience: Count | None = None

    @property
    def is_sharded(self) -> bool:
        """Whether each device holds only a part of the state."""
        return self.strategy == "sharded"


class Optim(Section):
    name: Literal["sgd", "adam", "adamw", "lamb", "muon"] | Reference = "adamw"
    arguments: Arguments = None
    learning_rate: Amount = 1e-3
    momentum: Part = 0.9
    nesterov: bool = False
    beta2: Part = 0.999
    epsilon: Positive | None = None
    muon_steps: Count = 5
    weight_decay: Amount = 0.0
    decay_patterns: Annotated[tuple[str, ...], OneOrMore] = ("*/kernel",)
    clip_norm: Positive | None = None
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    freeze: Annotated[tuple[str, ...], CommaSeparated] | None = None
    freeze_share: Share = 0.0
    schedule: Literal["cosine", "linear", "step", "constant"] = "cosine"
    warmup_share: Part = 0.0
    warmup_steps: Whole | None = None
    milestones: Annotated[tuple[Share, ...], OneOrMore] = (0.5, 0.75)
    milestone_factor: Share = 0.1


class Eval(Section):
    every_steps: Count | None = None
    batch_size: Count = 128
    precision: Precision = "float32"
    metric: Literal["loss", "top1", "balanced_accuracy", "f1", "roc_auc", "pr_auc", "map", "exact_match"] | None = None
    calibrate: bool = True
    min_precision: Annotated[float, Field(gt=0, le=1)] | None = None
    min_recall: Annotated[float, Field(gt=0, le=1)] | None = None
    function: Reference | None = None
    arguments: Arguments = None


class FewShot(Section):
    source: str | None = None
    shots: Counts = (1, 5)
    ways: Annotated[int, Field(ge=2)] | None = None
    draws: Count | None = None
    every_steps: Count | None = None


class Checkpoint(Section):
    every_steps: Count | None = 500
    every_minutes: Positive | None = None


class Log(Section):
    every_steps: Count = 50
    profile_steps: Count | None = None


class Sweep(Section):
    ablations: dict[str, dict[str, Any]] | None = None
    grid: dict[str, Any] | None = None
    random: dict[str, Any] | None = None
    samples: Count = 10
    seeds: Count | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    metric: str | None = None
    workers: Count | None = None  # has no effect, but stored configs have it


class Config(Section):
    seed: Seed = 0
    task: Task | None = None
    init: Annotated[str | None, OrPath] = None
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    head: Head = Head()
    train: Train = Train()
    optim: Optim = Optim()
    eval: Eval = Eval()
    few_shot: FewShot = FewShot()
    checkpoint: Checkpoint = Checkpoint()
    log: Log = Log()
    sweep: Sweep = Sweep()

    @property
    def training_size(self) -> tuple[int, int]:
        """Once the early sizes are over."""
        return self.train.image_size or self.data.image_size


def _annotations(section: type[Section], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            found |= _annotations(type(field.default), f"{prefix}{name}.")
        else:
            found[prefix + name] = field.annotation
    return found


KEYS = _annotations(Config)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. A dict that is a key's value stays whole."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping) and f"{prefix}{name}" not in KEYS:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat
