"""The recall and speed of the approximate index beside the exact search, on the features that `imgcls embed` saved.

    python benchmarks/approximate.py FEATURES.npz [--copies N]

With --copies, each vector is stored that many times with noise as large as the gap to its nearest neighbour.
"""

import argparse
import time

import numpy as np

from imgcls.baselines import approximate
from imgcls.baselines.search import exact_search

QUERIES, K = 1024, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features")
    parser.add_argument("--copies", type=int, default=1)
    options, random = parser.parse_args(), np.random.default_rng(0)
    queries, vectors = np.split(random.permutation(np.load(options.features)["features"]), [QUERIES])
    if options.copies > 1:
        noise = np.median(exact_search(vectors, "l2")(queries, 1)[0]).astype(np.float32) / vectors.shape[1] ** 0.5
        vectors = np.concatenate(
            [vectors + noise * random.standard_normal(vectors.shape, np.float32) for _ in range(options.copies)]
        )
    exact, began = exact_search(vectors, "l2"), time.perf_counter()
    cells = approximate.fit_cells(vectors, "l2", 0)
    print(
        f"{len(vectors):,} × {vectors.shape[1]}: {len(cells['centres']):,} cells in {time.perf_counter() - began:.0f} s"
    )
    true = exact(queries, K)[0]
    for probes in (None, 4, 16, 64):
        search = approximate.approximate_search(vectors, cells, "l2", probes, exact) if probes else exact
        began = time.perf_counter()
        found = search(queries, K)[0]
        rate = QUERIES / (time.perf_counter() - began)
        print(f"probes {probes or 'all'}: recall {approximate.recall(found, true):.1%}, {rate:,.0f} queries/s")


main()
