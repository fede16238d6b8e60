"""Where the labels of a folder's images come from: its tables, its class folders, or the files' names."""

from imgcls.config import Data, Task
from imgcls.config.schema import SplitNames
from imgcls.data.dataset import Dataset
from imgcls.data.sources import beside_folders, discovery, file_names, folders, inner_folders, leftovers, manifests
from imgcls.data.sources.folder_names import class_folders, split_folders
from imgcls.data.sources.joining import Joiner
from imgcls.data.sources.label_sources import with_labels
from imgcls.data.sources.split_names import named_splits
from imgcls.data.tables.assembly import assemble_files
from imgcls.data.tables.cells import holds_boxes
from imgcls.data.tables.reading import SUFFIXES
from imgcls.data.tables.roles import roles_of, split_columns
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.data.tree import Tree
from imgcls.runtime.errors import UserError, listing, setting
from imgcls.runtime.progress import say


def read(tree: Tree, options: Data, task: Task | None, source: str) -> Dataset:
    """A table that names the images is used, or its error is the error. `source` is the name that the user gave."""
    by_folder = _class_folders(tree, options)
    try:
        tables = _load_tables(tree, options, has_classes=isinstance(by_folder, Dataset))
        if not tables and isinstance(by_folder, Dataset) and len(by_folder.splits) == 1 and options.manifest is None:
            discovery.refuse_unread_splits(tree)
        dataset, used = _from_tables(tables, tree, by_folder, options, task) if tables else (None, [])
    except UserError as error:
        if isinstance(by_folder, UserError) or len(by_folder.classes) < 2 or "data.manifest" in str(error):
            raise
        raise UserError(f"{error}\nTo read the class folders with no table, add {setting('manifest', '')}") from error
    if not tables:
        leftovers.refuse_unused_keys(
            options, ("label_pattern", "exclude"), source, "has no table that names its images"
        )
    if dataset is None and options.label_pattern:
        dataset = file_names.read(tree, options, task)
    elif dataset is None:
        if isinstance(by_folder, UserError):
            raise by_folder
        dataset = by_folder
        if options.label_pattern is None and "train" in dataset.splits:
            inner_folders.mention(dataset.splits["train"].ids, len(dataset.classes))
    elif "train" not in dataset.splits and isinstance(by_folder, UserError):
        say(f"No table is for training, and the folders give no labels: {by_folder}")
    dataset = leftovers.with_files_passed_over(dataset, tree, used)
    if options.exclude and not tree.excluded:
        say(f"data.exclude, {listing(options.exclude)}, matches nothing in {tree.root}.")
    return dataset


def read_manifest(tree: Tree, path: str, options: Data, task: Task | None) -> Dataset:
    """One table that was given as the source."""
    table, options = with_labels(manifests.load(tree, path, discovery.WHOLE, options), options, is_chosen=True)
    return assemble_files(table, tree, options, task)


def _class_folders(tree: Tree, options: Data) -> Dataset | UserError:
    """The error counts only if nothing else labels the images."""
    try:
        return folders.read(tree, options)
    except UserError as error:
        return error


def _load_tables(tree: Tree, options: Data, has_classes: bool) -> dict[str, Table]:
    parts = discovery.find_tables(tree, options)
    tables = {path: manifests.load(tree, path, part, options) for path, part in parts.items()}
    tables |= manifests.load_numbered(tree, tables, options)
    may_drop = has_classes and not options.manifest
    return {path: table for path, table in tables.items() if len(table) and not (may_drop and _only_adds_boxes(table))}


def _only_adds_boxes(table: Table) -> bool:
    """Boxes are often drawn on only some images of class folders, so their table does not say which to use."""
    return any(holds_boxes(set(table.text(name))) for name in table.columns) and bool(class_folders(table.text(IMAGE)))


def _from_tables(
    tables: dict[str, Table], tree: Tree, by_folder: Dataset | UserError, options: Data, task: Task | None
) -> tuple[Dataset | None, list[str]]:
    """No dataset if the tables say nothing that the class folders do not."""
    table, used = Joiner(tables, tree, options).join()
    roles, named = roles_of(table, options), named_splits(options)
    keys = (*leftovers.COLUMN_KEYS, "manifest", "label_pattern", "image_folder")
    is_asked = any(getattr(options, key) for key in keys)
    if isinstance(by_folder, inner_folders.InnerFoldersError) and "label" not in roles and not is_asked:
        raise by_folder
    if listed := set(table.text(PART)) & set(named.values()) if PART in table.columns else None:
        by_folder = _class_folders(tree, _naming_only(options, set(named.values()) - listed))
    if isinstance(by_folder, Dataset) and not is_asked:
        if not roles & {"label", "split"}:
            table = beside_folders.of_their_images(table, by_folder)
        is_theirs = discovery.is_named_as_theirs(used[0], options)
        if not is_theirs and not beside_folders.adds_to_them(table, used, by_folder, options):
            return None, used
        if not (is_theirs and used[0].lower().endswith(SUFFIXES) and "label" in roles):
            table = beside_folders.in_their_order(table, by_folder)
    table = _with_splits_of_folders(table, options, has_classes=isinstance(by_folder, Dataset))
    say(f"Reading {listing(map(tree.describe, used))}.")
    table, options = with_labels(table, options, is_chosen=False)
    if PART not in table.columns or isinstance(by_folder, UserError):
        return assemble_files(table, tree, options, task), used
    own = {part for split, part in named.items() if split not in by_folder.splits} | set(table.text(PART))
    by_table = assemble_files(table, tree, _naming_only(options, own), task)
    return beside_folders.completed(by_table, by_folder, table.name), used


def _with_splits_of_folders(table: Table, options: Data, has_classes: bool) -> Table:
    """Unless the table has splits of its own, or `data.split_column=''` can only be meant for the folders."""
    has_split_column = options.split_column or (options.split_column is None and split_columns(table, options))
    if PART in table.columns or has_split_column:
        return table
    if options.split_column == "" and "split" not in roles_of(table, options):
        return table
    parts = split_folders(table.text(IMAGE), named_splits(options).values())
    return table.with_column(PART, parts) if parts and (has_classes or len(set(parts)) > 1) else table


def _naming_only(options: Data, parts: set[str]) -> Data:
    kept = {split: part for split, part in named_splits(options).items() if part in parts}
    return options.model_copy(update={"splits": SplitNames(**kept)})
