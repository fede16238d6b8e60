"""Transformers' checkpoints. Keys that older files lack have that library's defaults."""

from collections.abc import Collection

from imgcls.inference.spec import Spec
from imgcls.models import FAMILIES, with_defaults
from imgcls.models.family import Architecture, Json, Names, require
from imgcls.pretrained.imagenet import named_classes
from imgcls.pretrained.processors import preprocessing
from imgcls.runtime.errors import UserError, listing

_CLASSES = {
    start + kind: (name, read)
    for name, family in FAMILIES.items()
    for start, read in family.from_transformers.items()
    for kind in ("Model", "ForImageClassification")
}


def architecture_of(config: Json, tensors: Collection[str] = ()) -> tuple[Architecture, Names]:
    """It refuses what is not supported, also before the `tensors` are known."""
    name = (config["architectures"] or [config["model_type"]])[0]
    if name not in _CLASSES:
        raise UserError(f"Transformers' architecture {name!r} is not supported. These are: {listing(_CLASSES)}.")
    require(config, problem_type=[None, "single_label_classification", "multi_label_classification"])
    (family, read), has_head = _CLASSES[name], name.endswith("Classification")
    arguments, names = read(config, has_head, "pooler.dense.bias" in tensors)
    prefix = f"{config['model_type']}." * has_head
    return with_defaults(family, arguments), {
        ours: tuple(prefix * (ours != "head") + each for each in ([theirs] if isinstance(theirs, str) else theirs))
        for ours, theirs in names.items()
    }


def describe(config: Json, processor: Json, tensors: Collection[str]) -> tuple[Spec, Names]:
    architecture, names = architecture_of(config, tensors)
    has_head = config["architectures"][0].endswith("Classification")
    labels = (config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}) if has_head else {}
    several = config.get("problem_type") == "multi_label_classification"
    if len(labels) == 1 and not several:
        raise UserError("its one output is a regression, not a class.")
    return Spec(
        task="multilabel" if several else "multiclass",
        classes=named_classes([str(labels[number]) for number in sorted(labels, key=int)]),
        preprocessing=preprocessing(processor, config.get("num_channels", 3)),
        architecture=architecture,
        loss="sigmoid" if several else "softmax",
    ), names
