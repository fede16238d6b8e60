"""From a table and the store of its images to a Dataset."""

from collections import Counter

import numpy as np

from imgcls.config import Data, Task
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split, Store
from imgcls.data.sources.split_names import choose_splits, named_splits, naming
from imgcls.data.tables.cells import Labels
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.flags import is_flag
from imgcls.data.tables.identities import find_group, find_groups
from imgcls.data.tables.labelling import find_labels
from imgcls.data.tables.roles import find_splits
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.data.tree import Tree
from imgcls.runtime.errors import UserError, listing, setting
from imgcls.runtime.progress import say


def assemble_files(table: Table, tree: Tree, options: Data, task: Task | None) -> Dataset:
    """From a table whose column IMAGE has paths in `tree`."""
    images = table.text(IMAGE)
    if not images:
        raise UserError(f"data.exclude leaves none of the images of {table.name}.")
    dataset = assemble(table.without(IMAGE), images, tree.store(np.array(images, object)), options, task)
    for name, split in dataset.splits.items():
        if not any(tree.is_file(images[row]) for row in split.rows):
            raise UserError(
                f"None of the files that {table.name} lists for {name} is there, such as "
                f"{split.store.describe(split.rows[0])}. Say where they lie with --config.data.image_folder=FOLDER, "
                "or which column has them with --config.data.image_column=NAME."
            )
    return dataset


def assemble(
    table: Table, images: list[str], store: Store, options: Data, task: Task | None, classes: list[str] | None = None
) -> Dataset:
    """`images` names each row's image, and the table has all other columns. `classes` are those it declares."""
    named = [options.label_column, *(options.label_columns or ())]
    free = [column for column in table.columns if column != PART]
    unnamed = [column for column in free if column not in named]
    # Among 0/1 columns, one called `group` or `video` is a class like the others.
    flags = [column for column in unnamed if is_flag(table.columns[column])] if not named_like(free, "label") else []
    classlike = set(named_like(flags, "group")) if len(flags) > 1 else set()
    unnamed = [each for each in unnamed if each not in classlike - {options.split_column, options.group_column}]
    split_column, row_splits = find_splits(table, unnamed, options)
    group_column = find_group(table, unnamed, options)
    free = [column for column in free if column not in (split_column, group_column)]
    label_columns, row_labels, by_column = find_labels(table, free, options, task)

    parts = {
        split: labelled
        for split, rows in _parts(table, row_splits, options).items()
        if (labelled := _labelled(table, rows, row_labels, options))
    }
    single = all(len(set(row_labels[row] or ())) == 1 for rows in parts.values() for row in rows)
    if single:
        parts = {split: _join_repeats(table, rows, images, row_labels, task) for split, rows in parts.items()}
    found = (key for rows in parts.values() for row in rows for key in row_labels[row] or ())
    keys = [labels.class_key(key) for key in (label_columns if by_column else classes or labels.sorted_keys(found))]
    _mention_lookalikes(keys)
    groups = find_groups(table, [each for each in unnamed if each not in label_columns], row_labels, options)

    numbers, ids = {key: number for number, key in enumerate(keys)}, _unique(images)
    others = {name: np.array(table.text(name), object) for name in table.columns if name not in (PART, *label_columns)}
    splits = {}
    for split, rows in parts.items():
        matrix = labels.from_sets(
            ([numbers[key] for key in row_labels[row] or ()] for row in rows), len(keys), table.describe
        )
        columns = {name: values[rows] for name, values in others.items()}
        splits[split] = Split(
            ids[rows], matrix, store, np.array(rows), columns, None if groups is None else groups[rows]
        )
    return Dataset(
        labels.as_classes(keys), "multiclass" if single else "multilabel", splits, by_column or bool(classes)
    )


def _parts(table: Table, cells: list[str] | None, options: Data) -> dict[str, list[int]]:
    """The rows of each split."""
    cells = cells or ["train"] * len(table)
    named = named_splits(options).values()
    spelling = {name.lower(): name for name in (*sorted(set(cells)), *named)}
    rows: dict[str, list[int]] = {}
    for row, cell in enumerate(cells):
        rows.setdefault(spelling[cell.lower()], []).append(row)
    chosen = choose_splits(rows, options, table.name)
    for part in [part for part in rows if part not in chosen.values()]:
        if not part or not named:
            hint = naming(sorted(filter(None, rows), key=lambda each: -len(rows[each])))
            raise UserError(
                f"{table.describe(rows[part][0])} has the split {part!r}, which is not train, validation or test. "
                f"Correct it, or name the splits: {hint} (if there are none, use {setting('split_column', '')})."
            )
        say(f"Leaving out the {len(rows[part]):,} rows of {part!r}, which data.splits does not name.")
    return {split: rows[part] for split, part in chosen.items()}


def _labelled(table: Table, rows: list[int], row_labels: list[Labels], options: Data) -> list[int]:
    """Those of a split's rows that have a label."""
    blank = [row for row in rows if row_labels[row] is None]
    if 0 < len(blank) < len(rows):
        if options.unsure_labels != "skip":
            raise UserError(
                f"{table.describe(blank[0])} has no label, or -1, though other rows of its split have one. If the "
                "image has none of several labels, write []. "
                f"To leave such rows out, add {setting('unsure_labels', 'skip')}"
            )
        say(f"Leaving out {len(blank):,} rows whose labels are blank or unsure.")
    return [row for row in rows if row_labels[row] is not None]


def _join_repeats(
    table: Table, rows: list[int], images: list[str], row_labels: list[Labels], task: Task | None
) -> list[int]:
    """Rows that give one image different labels are a mistake, or in a multi-label task, one example."""
    first_rows: dict[str, int] = {}
    kept = []
    for row in rows:
        first = first_rows.setdefault(images[row], row)
        if first != row and task == "multilabel":
            row_labels[first] = (*(row_labels[first] or ()), *(row_labels[row] or ()))
        elif row_labels[first] != row_labels[row]:
            raise UserError(
                f"{table.describe(first)} labels {images[row]} as {listing(row_labels[first] or ())}, and "
                f"{table.describe(row)} as {listing(row_labels[row] or ())}. "
                "If it has both, add --config.task=multilabel."
            )
        else:
            kept.append(row)
    return kept


def _unique(images: list[str]) -> np.ndarray:
    """Ids: an image that is listed again gets `#2`."""
    seen: Counter[str] = Counter()
    ids = np.array(images, object)
    for row, image in enumerate(images):
        seen[image] += 1
        if seen[image] > 1:
            ids[row] = f"{image}#{seen[image]}"
    return ids


def _mention_lookalikes(keys: list[str]) -> None:
    counts = Counter(key.lower() for key in keys)
    if alike := [key for key in keys if counts[key.lower()] > 1]:
        say(f"The labels {listing(alike)} differ only in letter case. Each is a class of its own.")
