"""One process of `test_processes.py`: it trains each case in turn, and notes what it read and what it stepped on."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import psutil

import imgcls
from imgcls.data.stores import Files
from imgcls.runtime import cluster, devices
from imgcls.runtime.devices import by_example, gathered
from imgcls.training import loop, step, stepping


def run_case(config, workdir, data):
    read, batches, augment, names, seen, augmented = Files.read, stepping.batches, step.augment_batch, [set()], [], []

    def noting_augment(*arguments):
        images, targets = augment(*arguments)
        note = jax.shard_map(
            lambda rows: jax.debug.callback(lambda each: augmented.extend(np.asarray(each).tolist()), rows),
            mesh=devices.mesh(),
            in_specs=by_example().spec,
            out_specs=None,
        )
        note((images**2).sum(axis=(1, 2, 3)))
        return images, targets

    def noting_batches(*arguments):
        for batch in batches(*arguments):
            seen.append([np.asarray(gathered(part))[: arguments[3]].tolist() for part in jax.tree.leaves(batch)])
            yield batch

    def noting_fit(*arguments):
        progress = fit(*arguments)
        names.append(set())  # what is read from here on serves the calibration
        return progress

    fit, loop.fit = loop.fit, noting_fit
    Files.read, stepping.batches = (
        lambda store, row: names[-1].add(store.paths[row]) or read(store, row),
        noting_batches,
    )
    step.augment_batch = noting_augment if workdir.name == "repeated" else augment
    try:
        summary = imgcls.train(config, workdir, data)
        return {"summary": summary, "batches": seen, "read": list(map(sorted, names)), "augmented": augmented}
    finally:
        Files.read, stepping.batches, loop.fit, step.augment_batch = read, batches, fit, augment


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    cases = json.loads((folder / "cases.json").read_text())
    found = {name: run_case(config, folder / name, data) for name, (config, data) in cases.items()}
    found["listening"] = [each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    (folder / f"{cluster.index}.json").write_text(json.dumps(found))
