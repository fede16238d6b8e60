"""Which of a source's parts are train, validation and test."""

from collections.abc import Collection

from imgcls.config import Data
from imgcls.data.dataset import SPLITS
from imgcls.errors import UserError, listing, suggestion

USUAL = {"train": "train", "val": "validation", "valid": "validation", "validation": "validation", "test": "test"}
HINT = "--config.data.splits.train=NAME, and likewise .validation and .test"


def named_splits(options: Data) -> dict[str, str]:
    return options.splits.model_dump(exclude_none=True)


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
