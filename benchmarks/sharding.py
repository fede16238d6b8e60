"""What the compiled step needs on each of 8 simulated devices, and what it moves between them. It runs no step."""

import argparse
import collections
import math
import re

import jax
import numpy as np

from imgcls import devices
from imgcls.config import resolve
from imgcls.data.sources import open_source
from imgcls.training.job import make_job
from imgcls.training.step import Batch

DEVICES, CLASSES = 8, 1000


def describe(keys: dict[str, object], batch: int) -> str:
    config = resolve(keys | {"train.batch_size": batch})
    data = open_source((np.zeros((CLASSES, 1, 1), np.uint8), np.arange(CLASSES)), config.data)
    learner = (job := make_job(config, data, config.data.preprocessing(None))).learner
    shapes = learner.state_shapes
    state = jax.tree.map(
        lambda leaf, sharding: leaf.update(sharding=sharding), shapes, devices.layout(shapes, config.train.spreads)
    )
    images = jax.ShapeDtypeStruct((batch, *config.data.image_size, 3), "uint8", sharding=devices.by_example())
    targets = jax.ShapeDtypeStruct((batch, CLASSES), "float32", sharding=devices.by_example())
    compiled = learner.jitted_step().lower(state, Batch(images, targets), job.scalars).compile()

    moved = collections.Counter[str]()
    for results, kind in re.findall(r"= (.*?) (all-[a-z-]+|collective-\w+|reduce-scatter)\(", compiled.as_text()):
        for shape in re.findall(r"\[(.*?)\]", results):
            moved[kind] += math.prod(map(int, filter(None, shape.split(","))))
    memory, traffic = compiled.memory_analysis(), ", ".join(f"{kind} {count:,}" for kind, count in moved.items())
    parameters = sum(leaf.size for leaf in jax.tree.leaves(shapes.variables["params"]))
    return (
        f"state {memory.alias_size_in_bytes / 1e9:.4f} GB, temporaries {memory.temp_size_in_bytes / 1e9:.2f} GB; "
        f"{parameters:,} parameters; numbers moved: {traffic}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="vit_large_patch16")
    parser.add_argument("--depth", type=int)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rematerialise", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    keys = {"model.name": options.model, "model.depth": options.depth, "train.rematerialise": options.rematerialise}
    for strategy in ("jit", "sharded"):
        print(f"{strategy}: {describe(keys | {'train.strategy': strategy}, options.batch)}", flush=True)


if __name__ == "__main__":
    main()
