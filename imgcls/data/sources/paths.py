"""Tell which kind of source a file or folder is, and read it."""

from pathlib import Path

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.sources import archives, array_files, arrays, layouts, webdataset
from imgcls.data.sources.leftovers import READING_KEYS, refuse_unused_keys
from imgcls.data.tables.reading import LIST_SUFFIXES, SUFFIXES
from imgcls.data.tree import Tree
from imgcls.runtime.errors import UserError, listing


def read(path: Path, options: Data, task: Task | None, source: str) -> Dataset:
    """`source` is the name that the user gave, which `path` stands for if that is in a bucket."""
    if path.is_dir():
        return _read_folder(path, options, task, source)
    suffix = path.suffix.lower()
    if suffix in (*SUFFIXES, *LIST_SUFFIXES):
        refuse_unused_keys(options, set(READING_KEYS) - {"manifest"}, source, "is itself the table")
        return layouts.read_manifest(Tree(path.parent, options.exclude), path.name, options, task)
    if suffix == ".parquet":
        from imgcls.data.sources import parquet  # PyArrow is slow to import

        return parquet.read(path.parent, [parquet.File(path)], options, task, source)
    if archives.is_archive(path.name):
        if not options.label_pattern and webdataset.is_shard(path):
            return webdataset.read(Tree(path.parent), [path.name], options, task, source)
        return layouts.read(archives.ArchiveTree(path, options.exclude), options, task, source)
    refuse_unused_keys(options, (), source, "holds arrays")
    if suffix == ".npz":
        return arrays.read(array_files.read_npz(path), options, path)
    if match := array_files.IDX_NAME.fullmatch(path.name):
        pair = array_files.read_idx(sorted(path.parent.glob(f"{match[1]}*")))
        return arrays.read({key.rpartition("_")[2]: array for key, array in pair.items()}, options, path)
    raise UserError(
        f"{path} is no kind of source. Give a folder, a zip or tar, a manifest ({', '.join(SUFFIXES)}, .txt), or a "
        "Parquet, .npz or IDX file. Unpack any other archive first, and save a spreadsheet as CSV."
    )


def _read_folder(root: Path, options: Data, task: Task | None, source: str) -> Dataset:
    tree = Tree(root, options.exclude)
    beside = tree.entries().others
    if idx := [root / file for file in beside if array_files.IDX_NAME.fullmatch(file)]:
        refuse_unused_keys(options, ("exclude",), source, "holds arrays")
        return arrays.read(array_files.read_idx(idx), options, root)
    files = _files(tree, "", depth=2)
    if found := [root / file for file in files if file.endswith(".parquet")]:
        from imgcls.data.sources import parquet

        if with_images := [file for file in map(parquet.File, found) if file.image_columns]:
            return parquet.read(root, with_images, options, task, source)
    if any(tree.images()):
        return layouts.read(tree, options, task, source)
    if shards := [file for file in files if archives.is_archive(file) and webdataset.is_shard(root / file)]:
        return webdataset.read(tree, shards, options, task, source)
    others = [file for file in beside if archives.is_archive(file) or file.endswith(".npz")]
    if others and not options.image_folder:
        raise UserError(f"{root} has no images. Give one of {listing(others)} as the source, or unpack them.")
    return layouts.read(tree, options, task, source)


def _files(tree: Tree, folder: str, depth: int) -> list[str]:
    """Files that are not images, and lie in no folder of images below the root."""
    below = [each for each in tree.entries(folder).folders if not tree.entries(each).images] if depth else []
    found = tree.entries(folder).others + [file for each in below for file in _files(tree, each, depth - 1)]
    return sorted(found, key=lambda file: file.split("/"))
