"""A contact sheet of near-copies, with a row for each of some groups."""

from collections.abc import Sequence

import numpy as np

from imgcls.data.copies import near_copies
from imgcls.data.dataset import Dataset
from imgcls.runtime.outputs import OutputFile
from imgcls.runtime.progress import say
from imgcls.visualize import drawing

ROWS, COLUMNS = 12, 8


def save_copies(output: OutputFile, dataset: Dataset, bit_depth: int | None) -> None:
    """The groups run from the largest to the smallest, so that the sheet shows all kinds."""
    groups = [_spread(ids.tolist(), COLUMNS) for ids in _spread(near_copies(dataset), ROWS)]
    if not groups:
        say(f"There are no near-copies, so {output.path} is not written.")
        return
    shown = {name for ids in groups for name in ids}
    places = {
        name: (split, position)
        for split in dataset.splits.values()
        for position, name in enumerate(split.ids.tolist())
        if name in shown
    }
    with drawing.sheet(output, len(groups), len(groups[0]), 1.7, 1.6) as grid:
        for row, ids in zip(grid, groups, strict=True):
            for axes, name in zip(row, ids, strict=False):
                drawing.show(axes, drawing.thumbnail_of(*places[name], bit_depth), [name])


def _spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]
