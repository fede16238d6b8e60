"""Notice when the classes may be the folders inside those that would be taken for them."""

import posixpath
from collections.abc import Iterable

from imgcls.data.sources.folder_names import HOLDER, MASKS
from imgcls.data.tree import Tree
from imgcls.runtime.errors import UserError, listing, setting
from imgcls.runtime.progress import say

FEWEST_GROUPS = 8  # fewer folders are domains rather than people, and too few to hold out whole


class InnerFoldersError(UserError):
    """The folders give labels at two depths, and the user has to choose."""


def refuse(tree: Tree, folder: str) -> None:
    """Refuse folders that all hold the same folders, as patients and domains do, or that index them by a letter."""
    inside = {name: _possible_classes(tree, f"{folder}{name}/") for name in tree.subfolders(folder)}
    if len(inside) < 2 or not all(inside.values()):
        return
    shared, every = set.intersection(*inside.values()), set[str]().union(*inside.values())
    is_index = all(each[0] == name and each[1:2].isalpha() for name in inside for each in inside[name])
    if not (is_index or (len(shared) > 1 and 2 * len(shared) >= len(every))):
        return
    depth = folder.count("/")
    inner = option(depth + 1, whole=is_index, grouped=not is_index and len(inside) >= FEWEST_GROUPS)
    pairs = "" if is_index else f"for a class of each pair, {option(depth, whole=True)}; "
    raise InnerFoldersError(
        f"The classes in {tree.describe(folder)} may be the folders {listing(inside, 3)}, or those inside them, "
        f"{listing(sorted(every), 3)}. For the inner ones, add {inner}; {pairs}"
        f"for the outer ones, {setting('label_pattern', '')} (to leave some inner ones out, use data.exclude)."
    )


def mention(images: Iterable[str], classes: int) -> None:
    """Other folders inside a class's folder are as often its videos or sessions as they are finer classes."""
    folders = {image.rpartition("/")[0] for image in images}
    if len(folders) >= 2 * classes > 2:
        depth = posixpath.join(posixpath.commonpath(folders), "").count("/")
        say(
            f"The {classes:,} classes hold {len(folders):,} folders of images, such as {max(folders)!r}. "
            f"If those are the classes, add {option(depth, whole=True)}"
        )


def option(depth: int, whole: bool, grouped: bool = False) -> str:
    """The option that labels an image by its folder below `depth` others, or by the `whole` way from there."""
    above = "[^/]+/" * (depth - grouped) + "(?P<group>[^/]+)/" * grouped
    return setting("label_pattern", "^" + above + ("(.+)/" if whole else "([^/]+)/"))


def _possible_classes(tree: Tree, folder: str) -> set[str]:
    names = [] if tree.entries(folder).images else tree.subfolders(folder)
    return {name for name in names if not (HOLDER.fullmatch(name) or MASKS.fullmatch(name))}
