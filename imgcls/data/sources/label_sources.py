"""The labels of a table's images, where folders or file names may give them rather than a column."""

from imgcls.config import Data
from imgcls.data.sources import file_names
from imgcls.data.sources.folder_names import class_folders, sort_alike
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.roles import possible_labels, roles_of
from imgcls.data.tables.table import IMAGE, Table
from imgcls.runtime.errors import UserError, listing, setting
from imgcls.runtime.progress import say


def with_labels(table: Table, options: Data, is_chosen: bool) -> tuple[Table, Data]:
    """The table and the options that find its labels. One that `is_chosen` as the source overrules any folders."""
    by_column = options.model_copy(update={"label_column": "label"})
    if options.label_pattern:
        if options.label_column or options.label_columns:
            raise UserError("data.label_pattern and a column of labels cannot both be set. Remove one.")
        return file_names.labelled_by_name(table, options), by_column
    if options.label_column or options.label_columns:
        return table, options
    folders = class_folders(table.text(IMAGE))
    if options.label_column is None and "label" in roles_of(table, options):
        return _with_class_names(table, folders), options
    possible = possible_labels(table, options) if options.label_column is None else []
    if folders is None and options.label_column == "":
        raise UserError(f"data.label_column is '', but the images of {table.name} are not in class folders.")
    if folders is None or (is_chosen and possible):
        return table, options
    if alike := [column for column in possible if sort_alike(table.text(column), folders)]:
        return table, options.model_copy(update={"label_column": alike[0]})
    if possible := rival_columns(table, folders, options) if options.label_column is None else []:
        raise UserError(
            f"The labels may be the folders, or a column of {table.name}: {listing(possible)}. For the folders, "
            f"add {setting('label_column', '')}; for a column, {setting('label_column', possible[0])} or the like."
        )
    return table.with_column("label", folders), by_column


def rival_columns(table: Table, folders: list[str], options: Data) -> list[str]:
    """The columns that may be the labels rather than the `folders`. There are none if one agrees with those."""
    cells = {column: table.text(column) for column in possible_labels(table, options)}
    if any(sort_alike(each, folders) for each in cells.values()):
        return []
    return [column for column, each in cells.items() if 1 < len(set(each)) <= len(each) / 2]


def contradicts(table: Table, folders: list[str], options: Data) -> bool:
    """Whether the table has labels, and they do not sort its images as their class `folders` do."""
    if "label" not in roles_of(table, options):
        return False
    columns = named_like(table.columns, "label") or possible_labels(table, options)
    cells = list(map(table.text, columns))
    return not (sort_alike(list(zip(*cells, strict=True)), folders) or any(sort_alike(each, folders) for each in cells))


def _with_class_names(table: Table, folders: list[str] | None) -> Table:
    """A list's class numbers become the names that its images' folders or files have, if those agree with them."""
    if table.has_header or "label" not in table.columns or not all(map(str.isdecimal, numbers := table.text("label"))):
        return table
    names = folders or file_names.labels_of(table.text(IMAGE), file_names.USUAL_PATTERNS[0])
    if not all(names) or not sort_alike(numbers, names) or len(set(names)) == len(names):
        return table
    say(f"Naming the class numbers of {table.name} as its files do: {numbers[0]} is {names[0]!r}.")
    return table.with_column("label", names)
