"""bench.py BUILD [TRACE...]: measures brick's own cost on the simulated GPU."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
BRICK = BUILD / "lib/libbrick.so"
NULL_CLIENT = BUILD / "tests/libnull_client.so"
CALLS = Path(__file__).resolve().with_name("torch_calls.py")
ROUNDS = 7


def loop(client: Path | None, arguments: list[str], sim: str = "kernel_ns=0") -> list[float]:
    """Returns the thread's and the process's CPU ns per iteration, and the wall seconds in all."""
    Path("run.pb").unlink(missing_ok=True)
    environment = dict(os.environ, LD_LIBRARY_PATH=str(BUILD / "sim"), SIM_GPU=sim,
                       BRICK_ON_FULL="wait", CUDA_INJECTION64_PATH=str(client or ""))
    start = time.perf_counter()
    output = subprocess.check_output([str(BUILD / "tests/launch_loop"), *arguments], env=environment)
    return [*map(float, output.split()), time.perf_counter() - start]


def check_run(key: str, count: int) -> None:
    """A figure from a run that lost events would mean nothing."""
    report = json.loads(subprocess.check_output([BUILD / "bin/brickctl", "report", "--json"]))
    if report["totals"][key] != count or report["quality"]["dropped"] != 0:
        sys.exit(f"the run is not whole: {report['totals']} {report['quality']}")


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<62}{figure:>14}   {target}".rstrip(), flush=True)


def measure_launches() -> None:
    count = 3_000_000
    rounds = []
    for _ in range(ROUNDS):
        baseline = loop(NULL_CLIENT, [str(count)])
        profiled = loop(BRICK, [str(count)])
        check_run("kernel_count", count)
        rounds.append((profiled[0] - baseline[0], profiled[1] - baseline[1], count / profiled[2]))
    thread_ns, process_ns, rate = (float(statistics.median(column)) for column in zip(*rounds))
    show("Added per launch, on the launching thread", f"{thread_ns:.0f} ns")
    show("Added per launch, on all of the host's threads", f"{process_ns:.0f} ns", "at most 150")
    show("Kernels a second, from start to a closed file", f"{rate / 1e6:.2f} million", "at least 2")
    show("Events a second (each kernel and its launch)", f"{2 * rate / 1e6:.2f} million")


def measure_ranges() -> None:
    arguments = ["2000000", "ranges"]
    added = [loop(BRICK, arguments)[0] - loop(None, arguments)[0] for _ in range(ROUNDS)]
    show("An NVTX push and pop", f"{statistics.median(added):.0f} ns")


def measure_loads() -> None:
    environment = dict(os.environ, LD_LIBRARY_PATH=str(BUILD / "sim"), SIM_GPU="unread_images",
                       CUDA_INJECTION64_PATH=str(BRICK))
    rounds = [subprocess.check_output([BUILD / "tests/load_time"], env=environment).split() for _ in range(ROUNDS)]
    heap_ms, file_ms = (statistics.median(map(float, column)) for column in zip(*rounds))
    show("Loading a fatbin of any size that lies in a library", f"{file_ms * 1000:.0f} us")
    show("Loading a fatbin of 140 MB from the heap", f"{heap_ms:.0f} ms")


def measure_header() -> None:
    def figures(client: str) -> list[float]:
        environment = dict(os.environ, NVTX_INJECTION64_PATH=client, BRICK_ON_FULL="wait")
        return [*map(float, subprocess.check_output([BUILD / "tests/annotate"], env=environment).split())]

    show("A brick of <brick/brick.h>, begun and ended, with no profiler", f"{figures('')[0]:.1f} ns")
    _, f32, f16, plain = figures(str(BRICK))
    show("Logging a host tensor of f32", f"{f32:.1f} GB/s")
    show("Logging one of f16", f"{f16:.1f} GB/s")
    show("Only reading it, with memchr", f"{plain:.1f} GB/s")


def measure_python() -> None:
    python = os.environ.get("BRICK_TORCH_PYTHON")
    if not python:
        return show("Added per call of a PyTorch module", "no PyTorch")

    def figures(mode: str) -> dict[str, float]:
        Path("run.pb").unlink(missing_ok=True)
        command = [str(BUILD / "bin/brickctl"), "run", f"--python={mode}", "--on-full=wait", python, "-B", str(CALLS)]
        result: dict[str, float] = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return result

    rounds = [{mode: figures(mode) for mode in ("off", "on", "ops")} for _ in range(3)]
    for what, mode, key, target in (("call of a PyTorch module", "on", "plain", "at most 5"),
                                    ("call of one with shapes (Linear)", "on", "linear", "at most 5"),
                                    ("module in a backward pass", "on", "backward", ""),
                                    ("scaled_dot_product_attention", "on", "attention", ""),
                                    ("operator, with --python=ops", "ops", "operator", "")):
        added = min(one[mode][key] for one in rounds) - min(one["off"][key] for one in rounds)
        show(f"Added per {what}", f"{added / 1000:.1f} us", target)


def measure_bytes(traces: list[str]) -> None:
    count = 200_000
    loop(BRICK, [str(count)], sim="launch_ns=6000")
    check_run("kernel_count", count)
    size = Path("run.pb").stat().st_size / count
    show("run.pb per launch with its kernel, simulated jitter", f"{size:.1f} bytes", "at most 12")
    show("run.pb per event", f"{size / 2:.1f} bytes")
    for trace in traces:
        kernels, total = map(int, subprocess.check_output([BUILD / "tests/launch_bytes", trace]).split())
        # A short trace's first rows and frame headers would be most of its size.
        if kernels >= 1000:
            show(f"  with the jitter of {Path(trace).name}", f"{total / kernels:.1f} bytes")


def main() -> None:
    traces = [os.path.abspath(trace) for trace in sys.argv[2:]]
    print("On the simulated GPU, so these are brick's own costs and leave out CUPTI's.")
    print(f"Times are CPU time over a do-nothing CUPTI client, the median of {ROUNDS} rounds.\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure_launches()
        measure_ranges()
        measure_loads()
        measure_header()
        measure_python()
        measure_bytes(traces)


if __name__ == "__main__":
    main()
