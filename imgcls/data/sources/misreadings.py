"""Folders that would make absurd classes, each refused with its likely cause."""

import glob
import re

from imgcls.data.sources import file_names
from imgcls.data.sources.folder_names import HOLDER, MASKS
from imgcls.data.tree import Tree, exclusion
from imgcls.runtime.errors import UserError, listing, setting

_UNSUPPORTED = re.compile(
    r"\.(dcm|dicom|ima|nii|nii\.gz|mha|nrrd|svs|ndpi|czi|nd2|fits?|dng|cr[23w]|nef|arw|raf|orf|rw2|raw|exr|hdr|psd|svg"
    r"|tga|pcx|ico|mp4|mov|avi|mkv)$",
    re.IGNORECASE,
)
_UNLABELLED = re.compile(r"(test(ing)?|unlabell?ed)([-_ ]?(images|set|data))?", re.IGNORECASE)
_AS_THEY_ARE = f"If the folders are classes all the same, add {setting('exclude', '')}"


def no_classes(tree: Tree, cause: str) -> UserError:
    """The error for images that no folder labels. It suggests a pattern if one fits their names."""
    if not any(tree.images()):
        _refuse_unsupported(tree, "")
    step = file_names.suggestion(entries.images for entries in tree.walk())
    step = step or "Give each class a folder of its own, or list the images and their labels in a table."
    return UserError(f"{cause} {step}")


def refuse_copies_and_masks(tree: Tree, folder: str) -> None:
    """Refuse a folder inside `folder` that repeats the others, or that holds masks beside one of images."""
    names = set(tree.subfolders(folder)) if tree.patterns != () else set()
    for name in sorted(names):
        path, below = folder + name, set(tree.subfolders(f"{folder}{name}/")) - {name}
        has_nothing_else = below <= names and not tree.entries(f"{path}/").images
        if (repeated := below & names) and len(names) > 2 and (has_nothing_else or 2 * len(repeated) >= len(names)):
            raise UserError(
                f"{tree.describe(path)} has the folders {listing(sorted(repeated), 3)} again, so it looks like a copy "
                f"of the data set inside itself. Leave it out with {exclusion(tree.patterns, glob.escape(path))}"
                f"\n{_AS_THEY_ARE}"
            )
    if (masks := sorted(filter(MASKS.fullmatch, names))) and any(map(HOLDER.fullmatch, names)):
        raise UserError(
            f"{tree.describe(folder + masks[0])} looks like the masks of the images beside it, not like a class. "
            f"Leave it out with {exclusion(tree.patterns, *masks)}"
        )


def refuse_false_classes(tree: Tree, folder: str) -> None:
    """Refuse to take the folders inside `folder` as classes if one is no class, or if a class would be lost."""
    refuse_copies_and_masks(tree, folder)
    names = tree.subfolders(folder)
    if (holders := list(filter(HOLDER.fullmatch, names))) and (tree.patterns != () or len(names) == 1):
        cause = f"In {tree.describe(folder)}, {listing(holders, 3)} looks like a folder for any images, not a class."
        if len(holders) < len(names):
            step = f"Give it as the source, or leave it out with {exclusion(tree.patterns, *holders)}"
            raise UserError(f"{cause} {step}\n{_AS_THEY_ARE}")
        raise UserError(f"{no_classes(tree, cause)}\n{_AS_THEY_ARE}" if len(names) > 1 else no_classes(tree, cause))
    if (loose := list(filter(_UNLABELLED.fullmatch, names))) and len(names) > 2 and tree.patterns != ():
        raise UserError(
            f"In {tree.describe(folder)}, {listing(loose)} looks like images with no label, not like a class. "
            f"Leave it out with {exclusion(tree.patterns, *(glob.escape(folder + name) for name in loose))}"
            f"\n{_AS_THEY_ARE}"
        )
    for below in tree.entries(folder).folders if names else ():
        if not any(tree.images(below)):
            _refuse_unsupported(tree, below)


def _refuse_unsupported(tree: Tree, folder: str) -> None:
    if found := [path for entries in tree.walk(folder) for path in entries.others if _UNSUPPORTED.search(path)]:
        leave = (
            f", or leave that class out with {exclusion(tree.patterns, glob.escape(folder[:-1]))}" if folder else "."
        )
        raise UserError(
            f"{tree.describe(folder)} has no images, but {len(found):,} files of a kind that cannot be decoded, "
            f"such as {found[0]!r}. Convert them to PNG or JPEG{leave}"
        )
