"""From labels as sources give them to classes and one sparse matrix."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse import csr_array

from imgcls.data.classes import Class
from imgcls.runtime.errors import UserError


def class_key(text: str) -> str:
    """One spelling for `é`, which macOS writes as two characters in folder names."""
    return unicodedata.normalize("NFC", text)


def sorted_keys(keys: Iterable[str]) -> list[str]:
    """Distinct keys in the order that people expect: 1, 2, 10."""
    return sorted(set(keys), key=lambda key: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), key), key))


def distinct_names(names: list[str]) -> list[str]:
    """Some sources give two classes one name, as ImageNet does `crane`. Those get their numbers too."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def as_classes(keys: Iterable[str]) -> tuple[Class, ...]:
    return tuple(Class(key, key) for key in distinct_names(list(map(class_key, keys))))


def from_numbers(numbers: np.ndarray, classes: int, describe: Callable[[int], str]) -> csr_array:
    """One label an example."""
    return _matrix(numbers, np.arange(len(numbers) + 1), classes, describe)


def from_sets(sets: Iterable[Iterable[int]], classes: int, describe: Callable[[int], str]) -> csr_array:
    """Any number of labels an example."""
    numbers, starts = array("q"), array("q", [0])
    for labels in sets:
        numbers.extend(sorted(set(labels)))
        starts.append(len(numbers))
    return _matrix(np.array(numbers), np.array(starts), classes, describe)


def _matrix(numbers: np.ndarray, starts: np.ndarray, classes: int, describe: Callable[[int], str]) -> csr_array:
    for position in np.flatnonzero((numbers < 0) | (numbers >= classes))[:1]:
        row = int(np.searchsorted(starts, position, side="right")) - 1
        raise UserError(f"{describe(row)} has the label {numbers[position]}, outside 0 to {classes - 1}.")
    return csr_array((np.ones(len(numbers), np.float32), numbers, starts), shape=(len(starts) - 1, classes))
