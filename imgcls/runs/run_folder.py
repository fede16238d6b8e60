"""The files that make a folder a run, and the rules for starting or resuming in one."""

import contextlib
import dataclasses
import hashlib
import time
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.config import Config, Data, flatten
from imgcls.config.validation import validate
from imgcls.data.dataset import SPLITS, Dataset
from imgcls.data.images import digest
from imgcls.data.splitting import origin_of
from imgcls.inference.spec import REFERENCE
from imgcls.runs import locks
from imgcls.runtime import checksums, cloud, cluster, code
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.files import parse_json, read_json, write_json

FORMAT = 5  # 1 lacks `started_from`. All earlier ones lack later keys and files, which then have their defaults
SUMMARY, CALIBRATION, OUTCOMES = "summary.json", "calibration.json", "outcomes.json"
CONFIG, SPEC = "config.json", "classifier.json"
RESULTS = (SUMMARY, CALIBRATION, REFERENCE, OUTCOMES)  # written when the run ends
REMEDY = "Run the `imgcls train` or `imgcls sweep` command again, which makes it anew."
LIBRARIES = ("imgcls", "jax", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")
# These may change on resuming. A source may move, since the data is compared by its content.
HARMLESS = (
    "log.*",
    "checkpoint.*",
    "eval.batch_size",
    "train.strategy",
    "train.cpu_devices",
    "train.rematerialise",
    "data.source",
)


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    fingerprint: str
    versions: dict[str, str]  # that it began with
    started_from: dict[str, Any] | None  # see `origins.Origin`

    @property
    def is_former(self) -> bool:
        """Whether it began before 0.5.0, under other defaults."""
        return tuple(map(int, self.versions["imgcls"].split(".")[:2])) < (0, 5)

    @property
    def splits(self) -> list[str]:
        names, listed = {name: f"splits/{name}.json" for name in SPLITS}, checksums.listed(self.path)
        return [name for name, file in names.items() if file in listed or (self.path / file).exists()]

    def read_bytes(self, name: str) -> bytes | None:
        """One of its files, checked. None if it has none of that name."""
        return checksums.read(self.path, name, REMEDY)

    def read(self, name: str) -> Any:
        """One of its JSON files, checked."""
        return read_checked(self.path, name)

    def recorded(self, split: str) -> dict[str, Any]:
        """A split's `ids`, `digests` and `labelling`, what it `skipped`, and its `origin` among the source's.

        From format 5 on, a held-out one has a digest of each image's `labels`, and those of its leaks as `copies`.
        """
        return self.read(f"splits/{split}.json")

    def digests(self, split: str) -> np.ndarray:
        return np.array(self.recorded(split)["digests"], np.uint64)

    def copies(self) -> np.ndarray:
        """The digests of the held-out images that flatter their score: see `data.lineage.leaked`."""
        records = [self.recorded(name) for name in self.splits if name != "train"]
        return np.array([each for record in records for each in record.get("copies", ())], np.uint64)


def read_checked(workdir: Path, name: str) -> Any:
    """A JSON file of a run."""
    data = checksums.require(workdir, name, REMEDY)
    try:
        return parse_json(data, workdir / name)
    except UserError as error:
        raise checksums.DamagedError(f"{error}. {REMEDY}") from error


def has_finished(workdir: Path, names: Collection[str] = RESULTS) -> bool:
    """Whether its results are there and whole, or those that are named."""
    try:
        summary, listed = read_checked(workdir, SUMMARY), checksums.listed(workdir)
        whole = [name for name in names if checksums.read(workdir, name, REMEDY, listed) is not None]
    except checksums.DamagedError:
        return False
    return CALIBRATION in whole or CALIBRATION not in names or not is_calibrated(summary)


def is_calibrated(summary: dict[str, Any]) -> bool:
    fitted = summary.get("calibration", {})  # which a run from before 0.4.0 lacks
    return fitted.get("temperature", 1) != 1 or bool(fitted.get("thresholds"))


def is_run(path: Path) -> bool:
    return _stored_config(path) is not None


def _stored_config(path: Path) -> dict[str, Any] | None:
    """None if the folder has none, or another library's."""
    try:
        stored = read_json(path / CONFIG) if (path / CONFIG).is_file() or (path / SPEC).exists() else None
    except UserError as error:
        if not (path / SPEC).exists():
            raise
        raise UserError(
            f"{path / CONFIG} is missing or damaged. Restore it, or move {path} away to train it anew."
        ) from error
    return stored if isinstance(stored, dict) and "imgcls" in stored.get("versions", ()) else None


def open_run(path: Path) -> Run:
    if not (stored := _stored_config(path)):
        raise UserError(f"{path} is not a run folder of imgcls.")
    if stored.pop("format", 0) > FORMAT:
        raise UserError(f"{path} was written by imgcls {stored['versions']['imgcls']}, in a newer format. Upgrade.")
    if "fingerprint" not in stored:
        raise UserError(f"{path / CONFIG} is damaged: it has no fingerprint.")
    header = stored.pop("fingerprint"), stored.pop("versions"), stored.pop("started_from", None)
    return Run(path, validate(flatten(stored)), *header)


def run_in(workdir: Path) -> Run | None:
    """The run that `workdir` holds, or None if it is free. Anything else there is refused."""
    has_begun = (workdir / CONFIG).exists() or (workdir / SPEC).exists()
    refuse_unusable(workdir, is_ours=has_begun)
    return open_run(workdir) if has_begun else None


def refuse_unusable(workdir: Path, is_ours: bool) -> None:
    if special := sorted(set(workdir.as_posix()) & set("[*?\\")):  # Orbax reads the path as a pattern
        raise UserError(f"Checkpoints cannot be saved under {workdir}, because its path has {listing(special)}.")
    if (
        not cloud.is_remote(workdir)
        and not next(parent for parent in (workdir, *workdir.parents) if parent.exists()).is_dir()
    ):
        raise UserError(f"The workdir {workdir} cannot be a folder: a file is in the way.")
    if not is_ours and workdir.exists() and any(not entry.name.startswith(".") for entry in workdir.iterdir()):
        raise UserError(f"The workdir {workdir} holds other files. Choose a new or empty folder.")


def refuse_other_data(run: Run, dataset: Dataset) -> None:
    if run.fingerprint != fingerprint(dataset):
        raise UserError(f"The images or labels differ from those that {run.path} began with. Choose another workdir.")


def is_harmless(key: str) -> bool:
    return any(fnmatch(key, pattern) for pattern in HARMLESS)


def refuse_changes(run: Run, config: Config, unsettled: Collection[str] = ()) -> None:
    old, new = flatten(run.config.model_dump()), flatten(config.model_dump())
    changed = [key for key in new if old[key] != new[key] and not is_harmless(key) and key not in unsettled]
    if changed:
        differences = "; ".join(f"{key} was {old[key]!r} and is now {new[key]!r}" for key in changed)
        hint = " To resume, give init as it was: it need not be there still." if changed == ["init"] else ""
        if any(code.shown(old[key]) == code.shown(new[key]) for key in changed):
            hint = f" Your code has changed since the run began. To resume, restore it from {run.path / code.FOLDER}."
        raise UserError(f"{run.path} holds a run of another config: {differences}. Choose another workdir.{hint}")


@contextlib.contextmanager
def claim(
    workdir: Path, config: Config, dataset: Dataset, started_from: Any, contents: dict[str, bytes]
) -> Iterator[None]:
    """Hold the workdir against other trainers, and describe the run in it, by its config and these other files."""
    content = fingerprint(dataset)
    _refuse_disagreement(flatten(config.model_dump()) | {"data.source": content, "init": started_from})
    with contextlib.nullcontext() if cluster.index else locks.hold(workdir):
        if cluster.index == 0:
            if run := run_in(workdir):  # which may have begun since the plan was made
                refuse_changes(run, config)
                refuse_other_data(run, dataset)
            versions = run.versions if run else {name: version(name) for name in LIBRARIES}
            header = {"format": FORMAT, "versions": versions, "fingerprint": content, "started_from": started_from}
            write_json(workdir / CONFIG, header | config.model_dump())
            checksums.write(workdir, contents)
        cluster.gather()
        _await_sight(workdir)
        yield


def _await_sight(workdir: Path) -> None:
    """NFS remembers for up to a minute that a file was absent."""
    for _ in range(70):
        if is_run(workdir):
            return
        time.sleep(1)
    raise UserError(f"Process {cluster.index} cannot see {workdir}. Use a shared file system, or gs://.")


def _refuse_disagreement(values: dict[str, Any]) -> None:
    first, *others = cluster.gather(values)
    if differing := [key for key in first if any(other[key] != first[key] for other in others)]:
        raise UserError(f"The processes differ in {listing(differing)}. Give all the same config and the same data.")


def split_record(source: Dataset, dataset: Dataset, name: str, options: Data, leaks: np.ndarray | None) -> Any:
    """What `Run.recorded` gives. `dataset` is `source` once split."""
    split = dataset.splits[name]
    record = {
        "origin": origin_of(name, source, options),
        "ids": split.ids.tolist(),
        "digests": split.identities().tolist(),
        "labelling": labelling(dataset, name),
        "skipped": split.skipped,
    }
    if leaks is not None:
        record |= {"labels": _label_digests(dataset, name).tolist(), "copies": split.identities()[leaks].tolist()}
    return record


def labelling(dataset: Dataset, name: str) -> str:
    """A digest of a split's images with their labels, whatever the order of either."""
    images = dataset.splits[name].identities()
    return f"{images.sum():x}-{(images * _label_digests(dataset, name)).sum():x}"


def _label_digests(dataset: Dataset, name: str) -> np.ndarray:
    keys = np.array([digest(ascii(entry.key).encode()) | 1 for entry in dataset.classes], np.uint64)
    labels, digests = dataset.splits[name].labels.tocoo(), np.zeros(len(dataset.splits[name]), np.uint64)
    np.add.at(digests, labels.row, keys[labels.col] * (np.round(labels.data * 2**20).astype(np.uint64) | 1))
    return digests


def fingerprint(dataset: Dataset) -> str:
    """A digest of the classes, and of each split's images and labels in their order."""
    summary = hashlib.sha256(ascii([entry.key for entry in dataset.classes]).encode())
    for name, split in dataset.splits.items():
        labels = split.labels.sorted_indices()
        summary.update(name.encode())
        for array in (
            split.fact("digest"),
            labels.indptr.astype(np.int64),
            labels.indices.astype(np.int64),
            labels.data,
        ):
            summary.update(array.tobytes())
    return summary.hexdigest()
