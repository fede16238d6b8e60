"""Make one table of a source's several: those of the splits in turn, with the columns that the others add."""

import posixpath
import re
from collections.abc import Mapping

from imgcls.config import Data
from imgcls.data.sources.discovery import is_named_as_theirs, stem_of
from imgcls.data.sources.split_names import SPLIT_WORD, USUAL, sounds_like_a_split
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.lists import OF_BOXES
from imgcls.data.tables.reading import SUFFIXES
from imgcls.data.tables.roles import possible_labels, roles_of
from imgcls.data.tables.table import IMAGE, PART, Table, concatenate
from imgcls.data.tree import Tree, name_of
from imgcls.runtime.errors import UserError, listing, setting

Joined = tuple[Table, list[str]]  # and the paths of the tables that it was made from
_JOINT = re.compile("train.?val", re.IGNORECASE)


class Joiner:
    """Joins the `tables` of one source, which are given by their paths."""

    def __init__(self, tables: Mapping[str, Table], tree: Tree, options: Data) -> None:
        self._tables, self._tree, self._options = tables, tree, options
        self._roles = {path: roles_of(table, options) for path, table in tables.items()}

    def join(self) -> Joined:
        """The rows are those of the splits' tables, or else of the one with the labels."""
        by_split: dict[str, list[str]] = {}
        for path, table in self._tables.items():
            part = str(table.columns[PART][0]) if PART in table.columns else ""
            by_split.setdefault(USUAL.get(part.lower(), part), []).append(path)
        others = sorted(by_split.pop("", []), key=self._merit, reverse=True)
        table, used = self._in_turn([self._of_one_split(paths) for paths in by_split.values()])
        is_labelled = bool(used) and "label" in roles_of(table, self._options)
        source = None if is_labelled else self._with_labels(others)
        if not used:
            table, used = self._tables[source or others[0]], [source or others[0]]
        elif source and "train" not in by_split and not self._spare(table):
            table, used = _with_rest(table, self._tables[source]), [source, *used]
        elif source and ("label" in self._roles[source] or not self._spare(table)):
            self._refuse_rival_columns(table, used[0], source)
            table, used = self._joined(table, source, with_labels=True), [*used, source]
        for path in others:
            if path not in used and self._roles[path] - {"label"} - roles_of(table, self._options):
                table, used = self._joined(table, path, with_labels=False), [*used, path]
        self._refuse_unnamed_splits(others, table)
        return table, used

    def _merit(self, path: str) -> tuple[bool, bool, int]:
        return is_named_as_theirs(path, self._options), "label" in self._roles[path], len(self._roles[path])

    def _of_one_split(self, paths: list[str]) -> Joined:
        """The foremost table gives the rows. The others add labels and groups, if it lacks them."""
        used = self._foremost(paths)
        table = self._in_turn([(self._tables[path], [path]) for path in used])[0]
        labelled = [path for path in paths if "label" in self._roles[path]]
        if labelled and used[0] not in labelled and not self._spare(table):
            for path in self._foremost(labelled):
                table, used = self._joined(table, path, with_labels=True), [*used, path]
        for path in paths:
            if "group" in self._roles[path] - roles_of(table, self._options):
                table, used = self._joined(table, path, with_labels=False), [*used, path]
        return table, used

    def _foremost(self, paths: list[str]) -> list[str]:
        """train.csv goes before train.txt, that before train_list.txt, and that before trainval.txt."""

        def rank(path: str) -> tuple[bool, ...]:
            is_theirs, is_joint = is_named_as_theirs(path, self._options), _JOINT.search(name_of(path))
            is_exact = is_theirs and stem_of(path).lower() != "metadata"
            is_labelled, is_table = "label" in self._roles[path], path.lower().endswith(SUFFIXES)
            return is_exact, is_theirs, is_exact and "/" not in path, not is_joint, is_labelled, is_table

        best = [path for path in paths if rank(path) == max(map(rank, paths))]
        images = [set(self._tables[path].text(IMAGE)) for path in best] if len(best) > 1 else []
        if sum(map(len, images)) > len(set[str]().union(*images)):  # otherwise they are pieces of one
            folder, name = posixpath.split(max(best, key=lambda path: _distinct_cells(self._tables[path])))
            raise UserError(
                f"{self._tree.root} has several tables for one split: {listing(best)}. Say which are meant, as with "
                + setting("manifest", posixpath.join(folder, SPLIT_WORD.sub("*", name)))
            )
        return best

    def _in_turn(self, pieces: list[Joined]) -> Joined:
        """Columns that only pieces without labels have are dropped, so that they are not taken for labels."""
        tables = [table for table, _ in pieces]
        if len(tables) > 1 and (labelled := [each for each in tables if "label" in roles_of(each, self._options)]):
            kept = {column.lower() for each in labelled for column in each.columns}
            tables = [each.without(*(c for c in self._spare(each) if c.lower() not in kept)) for each in tables]
        whole = tables[0] if len(tables) == 1 else concatenate(self._tree.root, tables)
        return whole, [path for _, paths in pieces for path in paths]

    def _with_labels(self, paths: list[str]) -> str | None:
        """The table that plainly has labels, or else one with a column that may be them."""
        rivals = [path for path in paths if "label" in self._roles[path]]
        rivals = [path for path in rivals if not OF_BOXES.search(name_of(path))] or rivals
        if len(rivals) > 1 and not is_named_as_theirs(rivals[0], self._options):
            wanted = ",".join(path for path in self._tables if path not in rivals[1:])
            raise UserError(
                f"{self._tree.root} has several tables of labels: {listing(rivals)}. "
                f"Say which to read, as with {setting('manifest', wanted)}"
            )
        possible = (path for path in paths if not OF_BOXES.search(name_of(path)) and self._spare(self._tables[path]))
        return rivals[0] if rivals else next(possible, None)

    def _refuse_rival_columns(self, table: Table, path: str, source: str) -> None:
        own, other = self._spare(table), self._spare(self._tables[source])
        if table.has_header and own and other and not (self._options.label_column or self._options.label_columns):
            raise UserError(
                f"The labels may be in {self._tree.describe(path)}, as {listing(own, 3)}, or in {source}, as "
                f"{listing(other, 3)}. Choose with {setting('label_column', own[0])} or the like."
            )

    def _refuse_unnamed_splits(self, paths: list[str], table: Table) -> None:
        """A list such as eval.txt would be lost, and its images with it or into training."""
        for path in paths:
            if sounds_like_a_split(stem_of(path)) and "split" not in self._roles[path]:
                images = set(self._tables[path].text(IMAGE))
                is_apart = PART not in table.columns or images.isdisjoint(table.text(IMAGE))
                if is_apart and 2 * len(images) <= sum(len(entries.images) for entries in self._tree.walk()):
                    raise UserError(
                        f"{self._tree.describe(path)} looks like the list of a split, but not of which. Name it, as "
                        f"with {setting('splits.test', stem_of(path))} (or list the tables to read in data.manifest)."
                    )

    def _spare(self, table: Table) -> list[str]:
        return possible_labels(table, self._options)

    def _joined(self, table: Table, path: str, with_labels: bool) -> Table:
        """`table` with the columns that only the other has, which are blank for an image that it does not list."""
        other = self._tables[path]
        rows = {image: row for row, image in enumerate(other.text(IMAGE))}
        if with_labels and len(rows) < len(other):
            if "label" not in self._roles[path]:
                return table
            raise UserError(
                f"{other.name} lists an image twice, so it cannot be joined to {table.name}. Give it as the source."
            )
        if not with_labels:  # the others travel with the examples, unless they could be taken for labels
            is_safe = named_like(table.columns, "label")
            other = other.without(*(named_like(other.columns, "label") if is_safe else self._spare(other)))
        places = [rows.get(image) for image in table.text(IMAGE)]
        for name, cells in other.columns.items():
            if name not in table.columns:
                table = table.with_column(name, ["" if place is None else cells[place] for place in places])
        return table


def _with_rest(held_out: Table, labelled: Table) -> Table:
    """Labels for all images, and lists of those that are held out: the rest is for training."""
    parts = dict(zip(held_out.text(IMAGE), held_out.text(PART), strict=True))
    return labelled.with_column(PART, [parts.get(image, "train") for image in labelled.text(IMAGE)])


def _distinct_cells(table: Table) -> int:
    return sum(len(set(table.text(column))) for column in table.columns if column != IMAGE)
