"""Compile every shipped network config at full size for H100s that are absent, and lower it for a TPU.

    JAX_PLATFORMS=cpu python benchmarks/accelerators.py [CONFIG...] [--devices h100:8]

It needs the extra `cuda13`. It prints a table, and fails if a step has a fault that `tests/programs.py` seeks.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # for the tests' checks

import imgcls
from imgcls.config import resolve
from imgcls.models import BASELINES
from imgcls.sizing.absent import absent_target, compiled
from imgcls.sizing.hardware import parse_machines
from imgcls.sizing.needs import needs
from tests.programs import gpu_faults, job_on, retargeted, tpu_faults

CLASSES = 1000


def main() -> None:
    networks = [name for name in imgcls.configs() if resolve(name).model.name not in BASELINES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="*", default=networks, metavar="CONFIG")
    parser.add_argument("--devices", type=parse_machines, default="h100:8")
    options = parser.parse_args()
    target, failed = absent_target(options.devices), False
    print("| Config | Batch | GB a device | Fits | Collectives | MB sent by each | Faults |\n" + "| --- " * 7 + "|")
    for name in options.configs:
        job = job_on(target, name, classes=CLASSES)
        step = compiled(job.trace_step()) if job.steps else None
        found = needs(job, options.devices, step)
        faults = gpu_faults(job, step) | tpu_faults(retargeted(job, platform="tpu")) if step else set()
        count, sent = (sum(each[key] for each in found["collectives"].values()) for key in ("count", "megabytes"))
        cells = f"{found['batch_size']:,}", f"{found['gigabytes_per_device']:.1f}", found["fits"], count, f"{sent:,.0f}"
        print(f"| `{name}` |", *(f"{cell} |" for cell in cells), ", ".join(sorted(faults)) or "none", "|", flush=True)
        failed |= bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
