"""Find a table's labels: one column of names, one of lists, or a 0/1 column for each class."""

from imgcls.config import Data, Task
from imgcls.data.sources.folder_names import sort_alike
from imgcls.data.tables.cells import Labels, column_labels
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.flags import flag_labels, is_flag
from imgcls.data.tables.table import Table
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.progress import say

Found = tuple[list[str], list[Labels], bool]  # the labels' columns, each row's labels, and whether columns are classes


def find_labels(table: Table, free: list[str], options: Data, task: Task | None) -> Found:
    """The labels in those columns that are `free` of other uses."""
    if not free:
        raise UserError(f"{table.name} has no column of labels. If the files' names have them, set data.label_pattern.")
    flags = [column for column in free if is_flag(table.columns[column])]
    if options.label_columns:
        wanted = flags if options.label_columns == ("*",) else options.label_columns
        columns = [choose_column("label_columns", name, [], free, table.name) for name in wanted]
        return _from_flags(table, columns, free, options)
    candidates = usual = named_like(free, "label")
    if options.label_column is None:
        others = [column for column in free if column not in flags + named_like(free, "note")]
        others = [column for column in others if not named_like([column], "identity")] or ([] if flags else others)
        repeating = [column for column in others if _repeats(table.text(column))]
        # `target` among 0/1 columns may be a class like them; `label` may not.
        if len(flags) > 1 and all(each in flags and each.lower() != "label" for each in usual):
            if not (rivals := usual + repeating):
                return _from_flags(table, flags, free, options)
            raise UserError(
                f"The labels of {table.name} may be the column {listing(rivals)}, or the 0/1 columns {listing(flags)}. "
                "Choose with --config.data.label_column=NAME, or take the latter with --config.data.label_columns='*'."
            )
        candidates = (
            usual
            or named_like(others, "finding")
            or [each for each in others if each in repeating or not named_like([each], "id")] + flags
        )
        names = [each for each in usual if not all(cell.isdecimal() for cell in set(table.text(each)))]
        if len(usual) > len(names) == 1 and all(sort_alike(table.text(names[0]), table.text(each)) for each in usual):
            candidates = names  # the others only number them
    column = choose_column("label_column", options.label_column, candidates, free, table.name)
    if options.label_column is None and not table.has_header and len(free) > 1:
        say(f"Taking the labels from the first of the columns, and not from {listing(sorted(set(free) - {column}))}.")
    elif options.label_column is None and not usual:
        say(f"Taking the labels from the column {column!r}.")
    return [column], column_labels(table, column, options.label_separator, task), False


def _repeats(cells: list[str]) -> bool:
    return 1 < len(set(cells) - {""}) < sum(map(bool, cells))


def _from_flags(table: Table, columns: list[str], free: list[str], options: Data) -> Found:
    if not columns:
        raise UserError(f"data.label_columns: {table.name} has no 0/1 columns.")
    rows = flag_labels(table, columns, options.unsure_labels)
    rest = [column for column in free if column not in columns]
    say(f"Taking the 0/1 columns {listing(columns, 30)} as classes{f', and not {listing(rest)}' if rest else ''}.")
    return columns, rows, True
