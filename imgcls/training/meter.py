"""How fast training runs, and whether the devices or their input set the pace."""

import contextlib
import platform
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from imgcls.runtime import cache
from imgcls.runtime.parallel import cores


class Meter:
    """It measures a stretch of steps."""

    def __init__(self, precision: str) -> None:
        # Each of a CPU's devices can use all of its cores.
        count = jax.process_count() if jax.default_backend() == "cpu" else jax.device_count()
        self._peak = count * _remembered_peak(precision)
        self.start()

    def start(self) -> None:
        self._began, self._waited, self._images, self._flops = time.perf_counter(), 0.0, 0, 0
        self._running: Any = None

    def count(self, running: Any, images: int, flops: int) -> None:
        """Note a step that has been started, by one of its results."""
        self._running, self._images, self._flops = running, self._images + images, self._flops + flops

    @contextlib.contextmanager
    def starved(self) -> Iterator[None]:
        """Around a wait for input, which costs nothing until the devices have run out of work."""
        jax.block_until_ready(self._running)
        began = time.perf_counter()
        yield
        self._waited += time.perf_counter() - began

    def read(self) -> dict[str, float]:
        seconds = time.perf_counter() - self._began
        return {
            "images_per_second": self._images / seconds,
            "teraflops": self._flops / seconds / 1e12,
            "flop_utilisation": self._flops / seconds / self._peak,
            "input_wait": self._waited / seconds,
        }


def _remembered_peak(precision: str) -> float:
    """It is measured once on each machine."""
    key = f"peak {platform.node()} {cores()} {jax.devices()[0].device_kind} {jax.__version__} {precision}"
    return cache.remembered_json(key, lambda: _peak_flops(precision))


def _peak_flops(precision: str) -> float:
    """The rate at which one device multiplies large matrices."""
    side = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jax.device_put(np.random.default_rng(0).random((side, side), np.float32).astype(precision))
    square, times = jax.jit(lambda matrix: matrix @ matrix), []
    for _ in range(5):
        began = time.perf_counter()
        square(matrix).block_until_ready()
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)
