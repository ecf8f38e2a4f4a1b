"""What sampling the host costs: its CPU time, and its share of a long run's file."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loops import BUILD, show

SECONDS = 60
DEPTH = 40
OPERATIONS, COMPUTE_S = 100, 0.01  # Of a step.


def compute(depth: int, seconds: float) -> None:
    if depth > 0:
        return compute(depth - 1, seconds)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(100))


def host() -> None:
    """Prints the share of a core that the sampler took."""
    cuda = ctypes.CDLL("libcudart.so.13")
    buffer = ctypes.c_void_p()
    cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(64))
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for _ in range(OPERATIONS):
            cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(64), None)
        compute(DEPTH, COMPUTE_S)
    print(sum(int((task / "schedstat").read_text().split()[0]) for task in Path("/proc/self/task").iterdir()
              if (task / "comm").read_text() == "brick-sampler\n") / SECONDS / 1e9)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hosts = {mode: subprocess.Popen(
            [sys.executable, __file__, "host"], stdout=subprocess.PIPE,
            env={**os.environ, "LD_LIBRARY_PATH": str(BUILD / "sim"), "BRICK_SAMPLES": mode,
                 "CUDA_INJECTION64_PATH": str(BUILD / "lib/libbrick.so"), "BRICK_OUTPUT": f"{folder}/{mode}.pb"})
            for mode in ("on", "off")}
        shares = {mode: float(process.communicate()[0]) for mode, process in hosts.items()}
        with_them, without = (Path(f"{folder}/{mode}.pb").stat().st_size for mode in hosts)
        show(f"The sampler, with {DEPTH} Python frames", f"{100 * shares['on']:.2f}% of a core", "under 1")
        show("What samples add to a file", f"{100 * (with_them / without - 1):.1f}% of {without / 1e6:.1f} MB",
             "under 5")


if __name__ == "__main__":
    host() if sys.argv[1:] else main()
