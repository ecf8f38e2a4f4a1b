"""scale.py [TRACE...]: measures long runs, and the report on them and on gzipped traces."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from long_trace import repeat_trace
from loops import BRICK, BRICKCTL, NULL_CLIENT, check_run, loop, show


def cost(*command: str | Path) -> tuple[float, float]:
    """Wall seconds, and the peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def measure_run(millions: int, mode: str, what: str) -> None:
    baseline = loop(NULL_CLIENT, 1_000_000, mode)
    profiled = loop(BRICK, millions * 1_000_000, mode, BRICK_ON_FULL="wait")
    show(f"Added memory after {millions} million {what}", f"{(profiled.peak_kb - baseline.peak_kb) / 1000:.0f} MB",
         "at most 64")


def measure_report(millions: int, target: str) -> None:
    seconds, megabytes = cost(BRICKCTL, "report")
    show(f"The report on {millions} million kernels", f"{seconds:.1f} s, {megabytes:.0f} MB", target)


def measure_trace(trace: str) -> None:
    report, unpack = (min(cost(*command, trace)[0] for _ in range(3)) for command in
                      ((str(BRICKCTL), "report"), ("gzip", "-dc")))
    # On a shorter one, starting the program would be most of the time.
    if unpack > 0.03:
        show(f"The report on {Path(trace).name}, over gzip -dc", f"{report / unpack:.1f} times", "at most 2")


def measure_long_trace(trace: str) -> None:
    # In a process of its own, as a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(repeat_trace, trace, Path("long.json"), 5 * 10**9).result()
    seconds, megabytes = cost(BRICKCTL, "report", "long.json")
    Path("long.json").unlink()
    show(f"The report on 5 GB of {Path(trace).name}", f"{seconds:.0f} s, {megabytes:.0f} MB", "at most 2000 MB")


def main() -> None:
    traces = [os.path.abspath(trace) for trace in sys.argv[1:] if trace.endswith(".json.gz")]
    for trace in traces:
        measure_trace(trace)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if traces:
            measure_long_trace(max(traces, key=os.path.getsize))
        measure_run(10, "unique", "launches in ranges with new names")
        measure_run(100, "unique", "launches in ranges with new names")
        measure_run(10, "threads", "launches on 16 threads")
        measure_run(10, "eager", "launches")
        check_run(10_000_000)
        measure_report(10, "at most 2 s, 300 MB")
        measure_run(100, "eager", "launches")
        measure_report(100, "at most 11 times and twice that")


if __name__ == "__main__":
    main()
