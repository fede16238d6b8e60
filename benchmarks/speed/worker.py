"""A timed process: set some work up, then repeat it for as long as each line of stdin asks."""

import json
import os
import sys
import time
from collections.abc import Callable

# Does some work to its end, and gives the number of images; or that and the seconds to count.
Work = Callable[[], int | tuple[int, float]]


def serve(kinds: dict[str, Callable[..., Work]], device_bytes: Callable[[], int]) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints is no answer
    work = kinds[sys.argv[1]](**json.loads(sys.argv[2]))
    for line in sys.stdin:
        work()  # untimed: it empties queues that filled, and touches memory that went idle, during the others' turns
        images, seconds = 0, 0.0
        while seconds < float(line):
            began = time.perf_counter()
            done = work()
            count, spent = done if isinstance(done, tuple) else (done, time.perf_counter() - began)
            images, seconds = images + count, seconds + spent
        print(json.dumps({"rate": seconds and images / seconds, "device_bytes": device_bytes()}), file=answers)
    os._exit(0)  # without waiting for loaders that never end
