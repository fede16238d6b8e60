"""Which of a source's parts are train, validation and test."""

import re
from collections.abc import Collection, Sequence

from imgcls.config import Data
from imgcls.data.dataset import SPLITS
from imgcls.runtime.errors import UserError, listing, setting, suggestion

USUAL = {"train": "train", "val": "validation", "valid": "validation", "validation": "validation", "test": "test"}
HINT = "--config.data.splits.train=NAME, and likewise .validation and .test"
SPLIT_WORD = re.compile(r"train(?:ing)?(?:[-_]?val)?|test(?:ing)?|val(?:id(?:ation)?)?|dev", re.IGNORECASE)
_AS_A_WORD = re.compile(rf"(?<![a-z])({SPLIT_WORD.pattern})(?:set|data|list|images|labels)?(?![a-z])")
_OTHER_WORDS = re.compile(r"(?<![a-z])(eval(uation)?|holdout|fold|split)(set|data)?(?![a-z])")


def split_of(name: str) -> str | None:
    """The one split that a name such as `val_annotations`, `TrainImages` or `trainval` speaks of."""
    found = {{"tr": "train", "te": "test"}.get(word[:2], "validation") for word in _AS_A_WORD.findall(_words(name))}
    return found.pop() if len(found) == 1 else None


def sounds_like_a_split(name: str) -> bool:
    return bool(_AS_A_WORD.search(_words(name)) or _OTHER_WORDS.search(_words(name)))


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def naming(parts: Sequence[str]) -> str:
    """Options that name these parts as splits: by their names where those tell, and the rest in their order."""
    chosen = {split_of(part): part for part in reversed(parts)}
    free = [split for split in (SPLITS if len(parts) > 2 else ("train", "test")) if split not in chosen]
    chosen |= dict(zip(free, (part for part in parts if not split_of(part)), strict=False))
    return " ".join(setting(f"splits.{split}", chosen[split]) for split in SPLITS if split in chosen)


def under_usual_names(parts: Collection[str]) -> dict[str, str]:
    """Each part's usual name. Unless each has one of its own, all keep theirs, so that `data.splits` can use them."""
    usual = {part: part.lower() if part.lower() in USUAL else split_of(part) or "" for part in parts if part}
    is_clear = all(usual.values()) and len(set(usual.values())) == len({part.lower() for part in usual})
    return {part: usual[part] if is_clear and part else part for part in parts}


def named_splits(options: Data) -> dict[str, str]:
    return options.splits.model_dump(exclude_none=True)


def is_split(name: str, options: Data) -> bool:
    return name.lower() in USUAL or name in named_splits(options).values()


def choose_splits(parts: Collection[str], options: Data, place: object) -> dict[str, str]:
    """From split to part: as the config names them, and otherwise by their usual names."""
    chosen = named_splits(options)
    for split, part in chosen.items():
        if part not in parts:
            raise UserError(f"data.splits.{split}: {place} has no {part!r}. {suggestion(part, parts)}")
    if len(set(chosen.values())) < len(chosen):
        raise UserError(f"data.splits gives one part to two splits: {chosen}.")
    unclaimed = [part for part in parts if part not in chosen.values()]
    for split in set(SPLITS) - set(chosen):
        found = sorted(part for part in unclaimed if USUAL.get(part.lower()) == split)
        if len(found) > 1:
            raise UserError(f"{place} has {listing(found)}. Choose one with --config.data.splits.{split}=NAME.")
        if found:
            chosen[split] = found[0]
    return {split: chosen[split] for split in SPLITS if split in chosen}
