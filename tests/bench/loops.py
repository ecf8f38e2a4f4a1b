"""Runs launch_loop on the simulated GPU, in the current folder, and prints figures."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ["BRICK_BUILD"]).resolve()
BRICKCTL = BUILD / "bin/brickctl"
BRICK = BUILD / "lib/libbrick.so"
NULL_CLIENT = BUILD / "tests/libnull_client.so"
ROUNDS = 7


class Loop(NamedTuple):
    thread_ns: float  # CPU time for each iteration.
    process_ns: float
    peak_kb: float
    wall_s: float


def environment(client: Path | None, sim: str, **variables: str) -> dict[str, str]:
    return dict(os.environ, LD_LIBRARY_PATH=str(BUILD / "sim"), SIM_GPU=sim,
                CUDA_INJECTION64_PATH=str(client or ""), **variables)


def loop(client: Path | None, count: int, mode: str = "eager", sim: str = "kernel_ns=0", **variables: str) -> Loop:
    Path("run.pb").unlink(missing_ok=True)
    start = time.perf_counter()
    output = subprocess.check_output([str(BUILD / "tests/launch_loop"), str(count), mode],
                                     env=environment(client, sim, **variables))
    thread_ns, process_ns, peak_kb = map(float, output.split())
    return Loop(thread_ns, process_ns, peak_kb, time.perf_counter() - start)


def is_whole(kernels: int) -> bool:
    report = json.loads(subprocess.check_output([BRICKCTL, "report", "--json"]))
    return bool(report["totals"]["kernel_count"] == kernels and report["quality"]["dropped"] == 0)


def check_run(kernels: int) -> None:
    """A figure from a run that lost events would mean nothing."""
    if not is_whole(kernels):
        sys.exit("the run is not whole")


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<66}{figure:>18}   {target}".rstrip(), flush=True)
