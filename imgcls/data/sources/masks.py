"""Notice segmentation masks among the photos: by their names, and then by their pixels."""

import glob
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.images import decode, reading
from imgcls.data.sources.folder_names import MASKS
from imgcls.data.tree import exclusion
from imgcls.runtime.errors import UserError, setting

SAMPLE, DECODED = 2000, 7  # images whose names are looked at; and whose pixels are, of each kind
# Shares of an image that its commonest shades cover. A name that does not say "mask" needs plainer evidence.
FLAT, WHOLLY_FLAT, SHADED = 0.9, 0.99, 0.6
_WORD = r"(?:mask|seg|segmentation|trimap|gt|label|annotation)s?"
_IN_NAME = re.compile(rf"([-_. ]{_WORD})(?:[-_ ]?\d+)?\.\w+$|^({_WORD}[-_.])", re.IGNORECASE)
_IN_FOLDER = re.compile(rf"{MASKS.pattern}|(.*[-_ ])?{_WORD}", re.IGNORECASE)
_ENDING = re.compile(r"(.+)([-_. ][a-z]+)", re.IGNORECASE)


def refuse_masks(split: Split, excluded: Sequence[str] | None) -> None:
    """Refuse a split in which files that are named as masks, or after other images, also look like masks."""
    positions = np.sort(np.random.default_rng(0).choice(len(split), min(SAMPLE, len(split)), replace=False)).tolist()
    named = {position: _named_pattern(split.ids[position]) for position in positions}
    photos = [position for position in positions if not named[position]]
    kinds = defaultdict[str, list[int]](list)
    for position in filter(named.get, positions):
        kinds[named[position]].append(position)
    for pattern, found in kinds.items():  # drawings and digits are flat too, so alone they need a plain name
        stand_out = _flatness(split, photos) <= FLAT if photos else bool(MASKS.fullmatch(pattern))
        if stand_out and _flatness(split, found) > FLAT:
            step = f"Leave them out with {exclusion(excluded, pattern)}"
            raise _refusal(split, found, step if photos else "Give the folder that also holds the photos as the source")
    for pattern, found in _namesakes(split, photos).items():
        rest = sorted(set(photos) - set(found))
        # Another format under the same name is evidence in itself, which serves where the photos are dark.
        least, most = (FLAT, WHOLLY_FLAT) if pattern.startswith("*.") else (WHOLLY_FLAT, SHADED)
        if rest and _flatness(split, found) > least and _flatness(split, rest) < most:
            raise _refusal(split, found, f"Leave them out with {exclusion(excluded, pattern)}")


def _refusal(split: Split, found: list[int], step: str) -> UserError:
    return UserError(
        f"{split.store.describe(split.rows[found[0]])} and others like it look like masks, not photos. {step} "
        f"(to train on them all the same, use {setting('exclude', '')})."
    )


def _named_pattern(path: str) -> str:
    """A pattern for the files that are named like this one, if that is a mask's name."""
    *folders, name = path.split("/")
    if folder := next(filter(_IN_FOLDER.fullmatch, folders), None):
        return glob.escape(folder)
    match = _IN_NAME.search(name)
    return "" if not match else f"*{match[1]}*" if match[1] else f"{match[2]}*"


def _namesakes(split: Split, positions: list[int]) -> dict[str, list[int]]:
    """By a pattern for them, the large kinds of files that have another image's name, or that and one more word."""
    lossless = [position for position in positions if not split.ids[position].lower().endswith((".jpg", ".jpeg"))]
    stems = Counter(path[path.rfind("/") + 1 :].rpartition(".")[0] for path in split.ids) if lossless else Counter()
    kinds = defaultdict[str, list[int]](list)
    for position in lossless:
        *folders, name = split.ids[position].split("/")
        stem, _, suffix = name.rpartition(".")
        if (ending := _ENDING.fullmatch(stem)) and ending[1] in stems:
            kinds[f"*{ending[2]}.*"].append(position)
        elif stem and stems[stem] > 1:
            for pattern in dict.fromkeys([f"*.{suffix}", *map(glob.escape, folders)]):
                kinds[pattern].append(position)
    return {pattern: found for pattern, found in kinds.items() if 5 * len(found) >= len(positions)}


def _flatness(split: Split, positions: list[int]) -> float:
    """The median share of an image's pixels that a few shades cover."""
    shares = []
    for position in positions[:: len(positions) // DECODED + 1]:
        try:
            with reading(""):
                counts = sorted(decode(split.store.read(split.rows[position]), 1, 16).histogram())
        except UserError:  # the check of images will name it
            continue
        shares.append(sum(counts[-6:]) / sum(counts))
    return statistics.median_low(shares or [0])
