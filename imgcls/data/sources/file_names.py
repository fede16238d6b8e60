"""Labels from the names of files, by `data.label_pattern`."""

import glob
import posixpath
import re
from collections.abc import Iterable, Sequence

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.labels import sorted_keys
from imgcls.data.sources.folder_names import split_folders
from imgcls.data.sources.split_names import named_splits
from imgcls.data.tables.assembly import assemble_files
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.data.tree import Tree, exclusion, name_of
from imgcls.runtime.errors import UserError, listing, setting

GROUP = "group"  # the name of further parentheses, and of the column that they fill
# For crazing_1.jpg and cat.0.jpg; cat (2).jpg; cat12.jpg; 12_cat.jpg; and cat_a7f3.jpg.
USUAL_PATTERNS = (
    r"^(.+)[-_. ]\d+\.\w+$",
    r"^(.+?) ?\(\d+\)",
    r"^(\D+?)[-_. ]?\d",
    r"^\d+[-_. ]+(\D+)\.\w+$",
    r"^([^-_. ]+)[-_. ].*\.",
)


def read(tree: Tree, options: Data, task: Task | None) -> Dataset:
    """All images below the root. A folder in which no name fits the pattern is unlabelled."""
    assert options.label_pattern
    images = list(tree.images())
    found = dict(zip(images, labels_of(images, options.label_pattern), strict=True))
    labelled = {posixpath.dirname(image) for image, label in found.items() if label}
    images = [image for image in images if posixpath.dirname(image) in labelled] or images
    if not images:
        raise UserError(f"There are no images in {tree.root}.")
    table = Table(tree.root, {IMAGE: list(images)}, lambda row: tree.describe(images[row]))
    table = labelled_by_name(table, options)
    if parts := split_folders(images, named_splits(options).values()):
        table = table.with_column(PART, parts)
    return assemble_files(table, tree, options.model_copy(update={"label_column": "label"}), task)


def labelled_by_name(table: Table, options: Data) -> Table:
    """The table with a column `label`. An image whose name does not fit is an error."""
    assert options.label_pattern
    images = table.text(IMAGE)
    found = labels_of(images, options.label_pattern)
    if "" in found:
        image = images[found.index("")]
        raise UserError(
            f"data.label_pattern, {options.label_pattern}, finds no label in {found.count(''):,} names, such as "
            f"{image!r}. Change it, or leave files out: {exclusion(options.exclude, glob.escape(image))}"
        )
    table, compiled = table.with_column("label", found), re.compile(options.label_pattern)
    return table.with_column(GROUP, _found(images, compiled, GROUP)) if GROUP in compiled.groupindex else table


def labels_of(paths: Sequence[str], pattern: str) -> list[str]:
    """What the pattern's parentheses find in each file's name, or in its path if the pattern has a slash."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.label_pattern, {pattern}, is not a regular expression: {error}.") from error
    if compiled.groups - (GROUP in compiled.groupindex) != 1:
        raise UserError(f"data.label_pattern, {pattern}, needs one pair of parentheses, around the label: ^(.+)_\\d+")
    return _found(paths, compiled, 2 if compiled.groupindex.get(GROUP) == 1 else 1)


def _found(paths: Sequence[str], pattern: re.Pattern[str], part: int | str) -> list[str]:
    texts = paths if "/" in pattern.pattern else map(name_of, paths)
    return [match[part] or "" if (match := pattern.search(text)) else "" for text in texts]


def suggestion(folders: Iterable[Sequence[str]]) -> str | None:
    """A sentence with the usual pattern that gives each image of one of the fullest folders one of a few labels."""
    for images in sorted(folders, key=len, reverse=True)[:3]:
        for pattern in USUAL_PATTERNS:
            found = set(labels_of(images, pattern))
            if "" not in found and 1 < len(found) <= len(images) / 2:
                classes = listing(sorted_keys(found), 6)
                return f"To take {classes} from the files' names, add {setting('label_pattern', pattern)}"
    return None
