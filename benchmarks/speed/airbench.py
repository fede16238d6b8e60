"""Run airbench's Muon script, given by path, on any device and for any number of epochs.

    python airbench.py SCRIPT DATA.npz EPOCHS

That trains in float32, without `torch.compile`, which is no faster on a CPU.
It is scored once, on one view.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Clock:
    """In place of CUDA's events."""

    def __init__(self, **_: Any) -> None:
        self.moment = 0.0

    def record(self) -> None:
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        self.moment = time.perf_counter()

    def elapsed_time(self, later: Self) -> float:
        return 1000 * (later.moment - self.moment)


def save(folder: Path, splits: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """Where the script looks for its data, if it runs in `folder`."""
    (folder / "cifar10").mkdir()
    for name, (images, labels) in splits.items():
        data = {"images": torch.tensor(images), "labels": torch.tensor(labels).long(), "classes": list("0123456789")}
        torch.save(data, folder / "cifar10" / f"{name}.pt")


def load(script: str, epochs: float, precision: str, compiled: bool) -> Callable[[bool], dict[str, float]]:
    """A function that trains, and gives the `seconds` of training and, if asked, `top1`."""
    text = Path(script).read_text()
    changes = {
        "ceil(8 *": f"ceil({epochs} *",
        ".half()": f".to(torch.{precision})",
        '"cuda"': f'"{DEVICE}"',
        "torch.cuda.Event": "Clock",
        "torch.cuda.synchronize()": "pass",
        "@torch.compile": "@torch.compile" if compiled else "",
    }
    for old, new in changes.items():
        if old not in text:
            raise SystemExit(f"{script} is not the airbench94_muon.py that this was written for: it lacks {old}")
        text = text.replace(old, new)
    names: dict[str, Any] = {"__name__": "airbench", "Clock": Clock}
    exec(compile(text, script, "exec"), names)
    network = names["CifarNet"]().to(DEVICE, memory_format=torch.channels_last)
    evaluate = names["evaluate"]
    if compiled:
        network.compile(mode="max-autotune")

    def score(model: Any, loader: Any, tta_level: int) -> float:
        return evaluate(model, loader) if tta_level else 0.0  # only the last call asks for several views

    def run(scored: bool) -> dict[str, float]:
        seen: dict[str, Any] = {}
        names["evaluate"] = score if scored else lambda *_, **__: 0.0
        names["print_training_details"] = lambda variables, is_final_entry: seen.update(variables)
        return {"top1": names["main"](0, network), "seconds": seen["time_seconds"]}

    return run


if __name__ == "__main__":
    with np.load(sys.argv[2]) as arrays:
        save(Path(), {name: (arrays[f"x_{name}"], arrays[f"y_{name}"]) for name in ("train", "test")})
    print(json.dumps({"test": load(sys.argv[1], float(sys.argv[3]), "float32", False)(True)}))
