"""A class, and how a label finds it among a model's."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from imgcls.runtime.errors import UserError, listing


class Class(NamedTuple):
    key: str  # unique: what data and models are matched by
    name: str  # for display


def matches(labels: Sequence[str], classes: Sequence[Class]) -> list[list[int]]:
    """For each label, the numbers of the classes that fit it best: by key, or else by words."""
    known: dict[tuple[int, str], dict[int, None]] = {}
    for number, entry in enumerate(classes):
        for spelling in _spellings(entry):
            known.setdefault(spelling, {})[number] = None

    def best(label: str) -> list[int]:
        words = _words(label)
        tried = [label, words, words, words, words.casefold(), words.partition(" ")[0]]
        return next((list(known[spelling]) for spelling in enumerate(tried) if spelling in known), [])

    return list(map(best, labels))


def same_classes(new: Sequence[Class], old: Sequence[Class]) -> list[int] | None:
    """Each new class's number among the old, if they are the same in some order."""
    found = matches([entry.key for entry in new], old)
    return [number for (number,) in found] if sorted(found) == [[number] for number in range(len(old))] else None


def find_classes(labels: Sequence[str], classes: Sequence[Class]) -> list[int]:
    found = dict(zip(labels, matches(labels, classes), strict=True))
    if unknown := [label for label, numbers in found.items() if not numbers]:
        names = [entry.name for entry in classes]
        raise UserError(f"The model has no class {listing(unknown)}. Its classes are {listing(names)}.")
    for label, numbers in found.items():
        if len(numbers) > 1:
            choices = listing(f"{classes[number].key} {classes[number].name}" for number in numbers)
            raise UserError(f"The label {label!r} fits several classes: {choices}. Name it by its id.")
    return [number for (number,) in found.values()]


def _spellings(entry: Class) -> Iterator[tuple[int, str]]:
    """Each with its rank. Only a class with an id, such as WordNet's, has words apart from its key."""
    yield 0, entry.key
    if entry.name == entry.key:
        return
    name = re.sub(r" \(\d+\)$", "", entry.name)
    synonyms = [_words(synonym) for synonym in name.split(",")]
    yield from [(1, _words(entry.name)), (2, synonyms[0]), (4, _words(name).casefold()), (5, entry.key)]
    for synonym in synonyms:
        yield from [(3, synonym), (4, synonym.casefold())]


def _words(text: str) -> str:
    return " ".join(re.split(r"[\s_,-]+", text.strip()))
