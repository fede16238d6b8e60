"""The classes of published checkpoints. ImageNet's are keyed by their WordNet ids."""

import functools
from collections.abc import Sequence
from importlib.resources import files

from imgcls.data.classes import Class
from imgcls.data.labels import as_classes, distinct_names


@functools.cache
def imagenet_classes() -> tuple[Class, ...]:
    """ILSVRC 2012's thousand, in the order of their ids, with WordNet 3.0's words."""
    lines = files(__package__).joinpath("imagenet.tsv").read_text().splitlines()
    ids, words = zip(*(line.split("\t") for line in lines), strict=True)
    return tuple(map(Class, ids, distinct_names(list(words)), strict=True))


def named_classes(names: Sequence[str]) -> tuple[Class, ...]:
    """Lists of ImageNet's words differ in a few spellings, so nine in ten make one."""
    standard = imagenet_classes()
    alike = sum(name.split(",")[0] == entry.name.split(",")[0] for name, entry in zip(names, standard, strict=False))
    if len(names) == len(standard) and alike >= 0.9 * len(standard):
        return tuple(map(Class, (entry.key for entry in standard), distinct_names(list(names)), strict=True))
    words = dict(standard)
    return tuple(Class(entry.key, words.get(entry.key, entry.name)) for entry in as_classes(names))
