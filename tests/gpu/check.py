"""Checks brick on this machine's GPU, in under eight minutes.

It writes summary.txt, results.json, logs.tar.gz and runs.tar.gz into RESULTS. The exit status is 0
if nothing failed, 1 if something did or all was skipped, and 2 if the check could not start.

    gpu-check results
    gpu-check results --only 'probe/graph*' --only example/eager
"""

from __future__ import annotations

import argparse
import fnmatch
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_check import schedule
from gpu_check.job import Part
from gpu_check.machine import SOURCES, CannotStart, find_machine
from gpu_check.parts import counters, example, features, frameworks, predictions, probes, slowdown, times
from gpu_check.processes import Processes
from gpu_check.results import Results

# When time runs short, the last are those that go without.
PARTS = [*example.PARTS, *frameworks.FIRST_PARTS, *features.PARTS, *probes.PARTS, *frameworks.PARTS, *times.PARTS,
         *counters.PARTS, *predictions.PARTS, *slowdown.PARTS]


def parse_arguments() -> argparse.Namespace:
    root = SOURCES.parents[1]
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter,
                                     epilog="parts:\n  " + "\n  ".join(part.name for part in PARTS))
    parser.add_argument("results", metavar="RESULTS", type=Path, help="the folder to write to")
    parser.add_argument("--only", metavar="PATTERN", action="append", help="run only the parts that match")
    parser.add_argument("--budget", metavar="SECONDS", type=float, default=schedule.BUDGET_S,
                        help="time for all parts, whose own limits scale with it (default: %(default)s)")
    parser.add_argument("--dist", metavar="FOLDER", type=Path, help="the prebuilt files (default: build/dist)",
                        default=root if (root / "bin/brickctl").exists() else root / "build/dist")
    parser.add_argument("--nvcc", metavar="FILE", help="default: that of CUDA_HOME, PATH or /usr/local/cuda")
    parser.add_argument("--ncu", metavar="FILE", help="default: that of the toolkit or PATH")
    parser.add_argument("--python", metavar="FILE", help="the Python with the frameworks (default: python3)")
    parser.add_argument("--simulated", action="store_true", help="use the simulated GPU, even beside a real one")
    arguments = parser.parse_args()
    for pattern in arguments.only or []:
        if not fnmatch.filter([part.name for part in PARTS], pattern):
            parser.error(f"no part matches {pattern}: --help lists them")
    if not arguments.budget > 0:
        parser.error("--budget must be above 0")
    return arguments


def chosen(patterns: list[str] | None) -> list[Part]:
    return [part for part in PARTS if any(fnmatch.fnmatch(part.name, pattern) for pattern in patterns or ["*"])]


def main() -> int:
    start = time.monotonic()
    arguments = parse_arguments()
    # Some probes crash on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A socket's path must be short, which one under TMPDIR may not be.
    with tempfile.TemporaryDirectory(prefix="gpu-check-", dir="/tmp") as sockets, \
            tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch, Processes(Path(sockets)) as processes:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: processes.interrupt())
        try:
            arguments.results.mkdir(parents=True, exist_ok=True)
            machine = find_machine(arguments, processes, Path(scratch))
            parts = chosen(arguments.only)
            results = Results(arguments.results, machine, [part.name for part in parts], len(PARTS), start)
        except (CannotStart, OSError) as error:
            print(f"gpu-check: {error}", file=sys.stderr)
            return 2
        schedule.run(parts, machine, processes, results, start, arguments.budget)
        return 0 if results.finish() else 1


if __name__ == "__main__":
    sys.exit(main())
