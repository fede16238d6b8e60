"""The `imgcls` program: settings that only a process of our own can have, and then the command line."""

import gc
import io
import os
import sys

HUGE_PAGES = "glibc.malloc.hugetlb=1"


def run() -> None:
    # XLA maps fresh memory for each step on a CPU, which in small pages costs a fifth of the step.
    # The C library reads the remedy only when a process starts.
    if sys.platform == "linux" and not {"GLIBC_TUNABLES", "IMGCLS_RESTARTED"} & os.environ.keys():
        variables = {"GLIBC_TUNABLES": HUGE_PAGES, "IMGCLS_RESTARTED": "1"}  # a privileged Python loses the first
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)
    gc.set_threshold(100_000)  # the libraries' imports make a million objects, and no garbage
    sys.unraisablehook = _report_unless_late
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack the letters of a label
    from imgcls.cli import main

    try:
        main()
    finally:
        gc.freeze()  # or Python would search them all again as it exits


def _report_unless_late(unraisable: sys.UnraisableHookArgs) -> None:
    """Once one part of a checkpoint has failed, and that is reported, TensorStore's others find no one listening."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


if __name__ == "__main__":
    run()
