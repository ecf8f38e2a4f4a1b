"""bench.py [TRACE...]: measures what brick costs the program, on the simulated GPU."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from loops import BRICK, BRICKCTL, BUILD, NULL_CLIENT, ROUNDS, Loop, check_run, environment, is_whole, loop, show

CALLS = Path(__file__).resolve().with_name("torch_calls.py")


def least(rounds: Iterable[Loop]) -> Loop:
    """Other work on the machine only ever adds time."""
    return Loop(*(min(column) for column in zip(*rounds)))


def whole_rounds(count: int, mode: str, stacks: str = "first") -> tuple[Loop, Loop]:
    """Without brick and with it. A round that dropped events is repeated with a buffer that waits."""
    kernels = 0 if "calls" in mode else count
    rounds, repeated = [], 0
    for _ in range(ROUNDS):
        plain, profiled = loop(NULL_CLIENT, count, mode), loop(BRICK, count, mode, BRICK_STACKS=stacks)
        if not is_whole(kernels):
            repeated += 1
            profiled = loop(BRICK, count, mode, BRICK_STACKS=stacks, BRICK_ON_FULL="wait")
            check_run(kernels)
        rounds.append((plain, profiled))
    if repeated:
        show(f"  ({mode}: rounds that needed BRICK_ON_FULL=wait)", f"{repeated} of {ROUNDS}")
    return least(one[0] for one in rounds), least(one[1] for one in rounds)


def added(count: int, mode: str, stacks: str = "first") -> list[float]:
    """CPU ns for each kernel on the launching threads and on all, and kernels a second."""
    baseline, profiled = whole_rounds(count, mode, stacks)
    return [profiled.thread_ns - baseline.thread_ns, profiled.process_ns - baseline.process_ns, count / profiled.wall_s]


def measure_launches() -> None:
    thread_ns, _, rate = added(3_072_000, "eager")
    show("Added per launch, on the launching thread", f"{thread_ns:.0f} ns")
    one_ns, many_ns = (added(3_072_000, mode)[0] for mode in ("calls", "threaded_calls"))
    show("Its callbacks alone, on one thread and on each of 16", f"{one_ns:.0f} and {many_ns:.0f} ns", "no worse")
    show("A launch with BRICK_STACKS=all and 30 frames", f"{added(512_000, 'deep', 'all')[1]:.0f} ns", "at most 1000")
    graph_rate = added(3_072_000, "graph")[2]
    show("Launched kernels a second, from start to a closed file", f"{rate / 1e6:.2f} million", "at least 2")
    show("Graph kernels a second", f"{graph_rate / 1e6:.2f} million", "at least 2")


def measure_start_and_exit() -> None:
    def cold_s() -> float:
        with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
            return loop(BRICK, 1, XDG_RUNTIME_DIR=sockets).wall_s

    added_ms = statistics.median(cold_s() - loop(NULL_CLIENT, 1).wall_s for _ in range(ROUNDS)) * 1000
    show("Added start-up and exit together, with no collector running", f"{added_ms:.0f} ms", "at most 100 each")


def measure_loads() -> None:
    variables = environment(BRICK, "unread_images")
    rounds = [subprocess.check_output([BUILD / "tests/load_time"], env=variables).split() for _ in range(ROUNDS)]
    heap_ms, file_ms = (statistics.median(map(float, column)) for column in zip(*rounds))
    show("Loading a fatbin of any size that lies in a library", f"{file_ms * 1000:.0f} us")
    show("Loading a fatbin of 140 MB from the heap", f"{heap_ms:.0f} ms")


def measure_header() -> None:
    def figures(client: str) -> list[float]:
        variables = dict(os.environ, NVTX_INJECTION64_PATH=client, BRICK_ON_FULL="wait")
        return [*map(float, subprocess.check_output([BUILD / "tests/annotate"], env=variables).split())]

    show("A brick of <brick/brick.h>, begun and ended, with no profiler", f"{figures('')[0]:.1f} ns")
    _, f32, f16, plain = figures(str(BRICK))
    show("Logging a host tensor of f32", f"{f32:.1f} GB/s")
    show("Logging one of f16", f"{f16:.1f} GB/s")
    show("Only reading it, with memchr", f"{plain:.1f} GB/s")


def measure_python() -> None:
    python = os.environ.get("BRICK_TORCH_PYTHON", "")
    if not python:
        return show("Added per call of a PyTorch module", "no PyTorch")

    def figures(mode: str) -> dict[str, float]:
        Path("run.pb").unlink(missing_ok=True)
        command = [str(BRICKCTL), "run", f"--python={mode}", "--on-full=wait", python, "-B", str(CALLS)]
        result: dict[str, float] = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return result

    rounds = [{mode: figures(mode) for mode in ("off", "on", "ops")} for _ in range(ROUNDS)]
    for what, mode, key, target in (("call of a PyTorch module", "on", "plain", "at most 5"),
                                    ("call of one with shapes (Linear)", "on", "linear", "at most 5"),
                                    ("module in a backward pass", "on", "backward", ""),
                                    ("scaled_dot_product_attention", "on", "attention", ""),
                                    ("operator, with --python=ops", "ops", "operator", "")):
        added_ns = min(one[mode][key] for one in rounds) - min(one["off"][key] for one in rounds)
        show(f"Added per {what}", f"{added_ns / 1000:.1f} us", target)


def measure_bytes(traces: list[str]) -> None:
    count = 204_800
    for what, mode, target in (("graph kernel", "graph", 6), ("launch with its kernel", "eager", 12)):
        loop(BRICK, count, mode, sim="launch_ns=6000")
        check_run(count)
        size = Path("run.pb").stat().st_size / count
        show(f"run.pb per {what}, simulated jitter", f"{size:.1f} bytes", f"at most {target}")
        for trace in traces:
            kernels, total = map(int, subprocess.check_output([BUILD / "tests/launch_bytes", trace, mode]).split())
            # A short trace's first rows and frame headers would be most of its size.
            if kernels >= 1000:
                show(f"  with the jitter of {Path(trace).name}", f"{total / kernels:.1f} bytes")


def main() -> None:
    traces = [os.path.abspath(trace) for trace in sys.argv[1:]]
    print("On the simulated GPU, so these are brick's own costs and leave out CUPTI's.")
    print(f"Times are CPU time over a do-nothing CUPTI client, each the least of {ROUNDS} rounds.\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure_launches()
        measure_start_and_exit()
        measure_loads()
        measure_header()
        measure_python()
        measure_bytes(traces)


if __name__ == "__main__":
    main()
