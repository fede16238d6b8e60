"""Find the tables and lists that name a folder's images, and the split that each is for."""

import posixpath
import re
from collections.abc import Iterator

from imgcls.config import Data
from imgcls.data.listing import has_image_suffix
from imgcls.data.sources.folder_names import HOLDER, MASKS
from imgcls.data.sources.split_names import USUAL, is_split, named_splits, split_of
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.reading import LIST_SUFFIXES, SUFFIXES
from imgcls.data.tree import Entries, Tree, matcher, name_of
from imgcls.runtime.errors import UserError

WHOLE = ""  # the part of a table that is for no one split
MOST_TABLES = 100  # in one folder; more text files are one for each image or class
FEW_ROWS = 10  # a table with no more may well be one of classes
HEAD_BYTES, HEAD_LINES = 2**16, 200
_NEVER = re.compile(r"licen[cs]e|readme|credits|attribution|copyright|submission|(md5|sha\d*|check)sum", re.IGNORECASE)
_UNREAD = (".json", ".mat", ".xlsx", ".xls")
_URL = re.compile(rb"""\bhttps?://[^\s,;|"]+""")
_OF_CLASSES = re.compile(r"classes|categories|(class|label)[-_]?(names|map)", re.IGNORECASE)


def find_tables(tree: Tree, options: Data) -> dict[str, str]:
    """From the path of each table to its part, which is the split that it is for, or WHOLE."""
    if options.manifest is not None:
        files = [path for entries in tree.walk() for path in entries.others] if options.manifest else []
        found = list(filter(matcher(options.manifest).match, files))
        for pattern in options.manifest:
            if not any(map(matcher([pattern]).match, found)):
                raise UserError(f"data.manifest: {tree.root} has no file {pattern!r}.")
    else:
        found = list(_candidates(tree, options))
        lie_elsewhere = options.image_folder or options.image_column or not any(tree.images())
        tables = [path for path in found if lie_elsewhere and path.lower().endswith(SUFFIXES)]
        found = _naming_images(tree, found, options) or tables
        if not any(_part(path, options) for path in found):
            distant = [path for path in _distant(tree, with_tables=not found) if path not in found]
            found += _naming_images(tree, distant, options)
    parts = {path: _part(path, options) for path in found}
    named = named_splits(options)
    chosen = {
        path: part
        for path, part in parts.items()
        if part in (WHOLE, *named.values()) or USUAL[part.lower()] not in named
    }
    if not chosen and len(found) == 1 and not any(map(tree.is_folder, named.values())):
        return {found[0]: WHOLE}  # the config names the values of its split column
    return chosen


def refuse_unread_splits(tree: Tree) -> None:
    """Refuse to make splits if a file of a kind that is not read is named for training."""
    for path in (path for entries in tree.walk() if not entries.images for path in entries.others):
        if path.lower().endswith(_UNREAD) and split_of(stem_of(path)) == "train":
            raise UserError(
                f"{tree.describe(path)} may have the splits or the labels, but only CSV, JSON Lines and plain lists "
                "are read. Convert it and the others like it."
            )


def _candidates(tree: Tree, options: Data, folder: str = "") -> Iterator[str]:
    """Text files beside the images' folders, in a split's folder, or in a folder such as `annotations`."""
    yield from _texts(tree.entries(folder))
    with_images = tree.subfolders(folder)
    for below in tree.entries(folder).folders:
        name = name_of(below)
        if with_images == [name] and not is_split(name, options):
            yield from _candidates(tree, options, below)
        elif name not in with_images or is_split(name, options) or HOLDER.fullmatch(name) or MASKS.fullmatch(name):
            yield from found if len(found := _texts(tree.entries(below))) < MOST_TABLES else ()


def _distant(tree: Tree, with_tables: bool) -> Iterator[str]:
    """In any folder that has no images, the lists for a split, as in `splits/v1/train.txt`, and perhaps all tables."""
    for entries in tree.walk():
        if not entries.images and len(found := _texts(entries)) < MOST_TABLES:
            yield from (path for path in found if split_of(stem_of(path)) or (with_tables and path.endswith(SUFFIXES)))


def _texts(entries: Entries) -> list[str]:
    found = [path for path in entries.others if path.lower().endswith((*SUFFIXES, *LIST_SUFFIXES, "metadata"))]
    return [path for path in found if not _NEVER.search(name_of(path))]


def is_named_as_theirs(path: str, options: Data) -> bool:
    """Whether the table's name says that it describes the images, whatever folders they are in."""
    return stem_of(path).lower() == "metadata" or is_split(stem_of(path), options)


def _naming_images(tree: Tree, paths: list[str], options: Data) -> list[str]:
    """Those in which most of the first lines name an image. Bytes are compared, so a wrong encoding hides none."""
    lines = {path: _first_lines(tree.read(path, HEAD_BYTES)) for path in paths}
    words = {word for rows in lines.values() for row in rows for word in row}
    stems = (image[image.rfind("/") + 1 :].rpartition(".")[0].lower() or image for image in tree.images())
    present = words.intersection(stems) if words else set()

    def is_as_long(path: str) -> bool:
        return 2 * len(tree.read(path).splitlines()) >= sum(len(entries.images) for entries in tree.walk())

    def names_images(path: str) -> bool:
        is_table, rows = path.lower().endswith(SUFFIXES), lines[path]
        if is_table and is_split(stem_of(path), options):
            return True
        is_long_table = is_table and len(rows) > FEW_ROWS and not _OF_CLASSES.fullmatch(stem_of(path))
        if is_long_table and _is_header_of_examples(rows[0]) and is_as_long(path):
            return True
        is_theirs = is_named_as_theirs(path, options) or _part(path, options) != WHOLE
        found = [row & present or set(filter(has_image_suffix, row if is_table and is_theirs else ())) for row in rows]
        if 2 * sum(map(bool, found)) < max(len(rows), 1):
            return False
        if is_theirs or any(has_image_suffix(word) for row in rows for word in row):
            return True
        # Bare numbers may be those of classes, unless there are about as many as there are images.
        are_numbers = all(word.isdecimal() for row in found for word in row)
        return not _OF_CLASSES.fullmatch(stem_of(path)) and (not are_numbers or is_as_long(path))

    return list(filter(names_images, paths))


def _is_header_of_examples(words: set[str]) -> bool:
    """Such a table is meant for the images even if it spells their names otherwise, or has many more."""
    describes = any(named_like(words, role) for role in ("label", "finding", "identity"))
    return describes and any(named_like(words, role) for role in ("image", "id"))


def _first_lines(head: bytes) -> list[set[str]]:
    """Of each line, whatever may be a file's name, with and without its extension."""
    rows = []
    for line in list(filter(bytes.strip, head.replace(b"\0", b"").lower().splitlines()))[:HEAD_LINES]:
        cells = re.split(rb"""[,;|\t"/\\]""", _URL.sub(b"", line.removeprefix(b"\xef\xbb\xbf")))
        names = {word.strip().decode(errors="replace") for cell in cells for word in (cell, *cell.split()[:2])}
        names |= {match[0] for name in names if (match := re.match(r".+?\.[a-z]{3,4}(?= )", name))}
        if not line.startswith(b"#"):
            rows.append(names | {name.rpartition(".")[0] for name in names if has_image_suffix(name)})
    return rows


def _part(path: str, options: Data) -> str:
    stem, folder = stem_of(path), name_of(posixpath.dirname(path))
    exact = [name for name in (stem, folder) if is_split(name, options)]
    return exact[0] if exact else split_of(stem) or WHOLE


def stem_of(path: str) -> str:
    """A file's name without its extension."""
    return posixpath.splitext(name_of(path))[0]
