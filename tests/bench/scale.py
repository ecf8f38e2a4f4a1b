"""scale.py [TRACE...]: measures long runs, and the report on them and on gzipped traces."""

import json
import mmap
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from long_trace import repeat_trace
from loops import BRICK, BRICKCTL, NULL_CLIENT, check_run, loop, show
from ranks import KERNELS, KERNELS_OF_A_RANK, write_job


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


def show_cost(what: str, *command: str | Path, target: str = "") -> float:
    seconds, megabytes = cost(*command)
    show(what, f"{seconds:.2f} s, {megabytes:.0f} MB", target)
    return seconds


def measure_reports(millions: int) -> None:
    loop(BRICK, millions * 1_000_000, "eager", sim="kernel_ns=200", BRICK_ON_FULL="wait")
    commands = [("report",), ("diff", "run.pb", "run.pb"), ("check", "run.pb", "--max-idle-share", "100%")]
    for words in commands[:2]:
        show_cost(f"{words[0]} on {millions} million kernels, right after the run", BRICKCTL, *words)
    check_run(millions * 1_000_000)
    for words in commands:
        show_cost(f"{words[0]} on {millions} million kernels", BRICKCTL, *words, target="1 s, 150 MB")
    show_cost("  whatif", BRICKCTL, "whatif", "--free", "host", target="0.2 s")
    for words in commands:
        show_cost(f"  {words[0]} on 100 of its steps", BRICKCTL, *words, "--steps", "1000:1099")
    show_cost("  tree of one of its steps", BRICKCTL, "tree", "--step", "1000")
    Path("rules").write_text("kernel fft no_such_kernel\n")
    show_cost("  report with a user's rules", BRICKCTL, "report", "--category-rules", "rules")
    size = Path("run.pb").stat().st_size
    os.truncate("run.pb", end_of_events(Path("run.pb")))
    show("  its summaries", f"{100 - 100 * Path('run.pb').stat().st_size / size:.1f}% of the file", "at most 10")
    for words in commands:
        measure_events_alone(*words)


def measure_events_alone(*words: str) -> None:
    """BRICK_BASELINE may name another brickctl, for a figure side by side."""
    seconds = show_cost(f"  {words[0]} from its events alone", BRICKCTL, *words)
    if baseline := os.environ.get("BRICK_BASELINE"):
        baseline_seconds = cost(baseline, *words)[0]
        # The machine's speed drifts, so brick is timed on both sides of the baseline.
        seconds = (seconds + cost(BRICKCTL, *words)[0]) / 2
        show("    against the baseline", f"{baseline_seconds / seconds:.1f} times as fast", "at least 5")


def end_of_events(run: Path) -> int:
    """Where the first end mark ends: a chunk of 16 bytes, with a marker, a checksum and an empty field 6."""
    start = run.stat().st_size * 9 // 10
    # A child's peak memory starts at its parent's, so this reads no more than it must.
    with run.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"\x0a\x10\x09BRICKRUN\x15", start) + 18


def measure_ranks(ranks: int) -> None:
    write_job(Path("job"), ranks)
    show_cost(f"report on {ranks} ranks of {KERNELS_OF_A_RANK} kernels", BRICKCTL, "report", "job",
              target="15 s, 400 MB")


def measure_fleet() -> None:
    """BRICK_LAKE_PYTHON names a Python that has pyarrow."""
    nodes, steps, layers, build = 128, 20, 18, BRICKCTL.parents[1]
    subprocess.run([build / "tests/make_job", "fleet", *map(str, (nodes, steps, layers, 1)), "throttle"],
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    show_cost("report on 1,024 ranks of 1,000 kernels a step", BRICKCTL, "report", "fleet", target="10 s, 1000 MB")
    show_cost("  adding them to a lake", "env", f"PYTHONPATH={build}/python", os.environ["BRICK_LAKE_PYTHON"], "-B",
              "-m", "brick.lake", "add", "lake", "fleet")
    size = sum(file.stat().st_size for file in Path("lake").glob("**/*.parquet"))
    show("  the lake, for a rank and step", f"{size / (8 * nodes * steps):.0f} bytes", "at most 2000")


def measure_prediction(ranks: int, target: str) -> None:
    """A report on the verdict alone does all the rest, and replays nothing."""
    folder = Path(f"job{ranks}")
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_job, folder, ranks, 4 if ranks > 1 else 20, 10_000 // len(KERNELS)).result()
    for trace in list(folder.iterdir()):
        cost(BRICKCTL, "import", trace, "-o", trace.with_suffix(".pb"))
        trace.unlink()
    without, with_it = (min(cost(BRICKCTL, *words, folder) for _ in range(3)) for words in
                        (("report", "--section", "verdict"), ("whatif", "--fix", "launch_bound")))
    show(f"A prediction for {ranks} ranks of 10,000 kernels a step",
         f"{with_it[0] - without[0]:.2f} s, of {with_it[0]:.2f} s and {with_it[1]:.0f} MB in all", target)


def measure_short_training() -> None:
    """CUDA PyTorch's kernels come with PTX, which the report evaluates."""
    Path("run.pb").unlink(missing_ok=True)
    root = Path(__file__).resolve().parents[2]
    subprocess.run([root / "scripts/with-real", "torch", BRICKCTL, "run", "--", "python", "-B",
                    root / "tests/real/programs.py", "train"], capture_output=True, check=True)
    kernels = json.loads(subprocess.check_output([BRICKCTL, "report", "--json"]))["totals"]["kernel_count"]
    for what, flags in ((f"report on {kernels:,} kernels of CUDA PyTorch", ()),
                        ("  with a section that needs no PTX", ("--section", "kernels"))):
        before = os.times()
        cost(BRICKCTL, "report", *flags)
        after = os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        show(what, f"{seconds:.2f} s of CPU", "1 s")


def measure_trace(trace: str) -> None:
    report, unpack = (min(cost(*command, trace)[0] for _ in range(3)) for command in
                      ((str(BRICKCTL), "report"), ("gzip", "-dc")))
    # On a shorter one, starting the program would be most of the time.
    if unpack > 0.03:
        show(f"The report on {Path(trace).name}, over gzip -dc", f"{report / unpack:.1f} times", "at most 2")


def write_long_trace(trace: str, name: str, size: int) -> None:
    # In a process of its own, as a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(repeat_trace, trace, Path(name), size).result()


def measure_long_trace(trace: str) -> None:
    write_long_trace(trace, "200MB.json", 2 * 10**8)
    subprocess.run(["gzip", "200MB.json"], check=True)
    measure_trace("200MB.json.gz")
    write_long_trace(trace, "long.json", 5 * 10**9)
    seconds, megabytes = cost(BRICKCTL, "report", "long.json")
    Path("long.json").unlink()
    show(f"The report on 5 GB of {Path(trace).name}", f"{seconds:.0f} s, {megabytes:.0f} MB", "at most 2000 MB")


def measure_imported_run(trace: str) -> None:
    """Unlike the simulated runs, it has PyTorch's ranges, threads and operands."""
    write_long_trace(trace, "long.json", 10**9)
    cost(BRICKCTL, "import", "long.json", "-o", "long.pb")
    Path("long.json").unlink()
    show(f"A run of 1 GB of {Path(trace).name}", f"{Path('long.pb').stat().st_size / 1e6:.0f} MB")
    measure_events_alone("report", "long.pb")
    Path("long.pb").unlink()


def main() -> None:
    traces = [os.path.abspath(trace) for trace in sys.argv[1:] if trace.endswith(".json.gz")]
    for trace in traces:
        measure_trace(trace)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if traces:
            measure_long_trace(max(traces, key=os.path.getsize))
            measure_imported_run(max(traces, key=os.path.getsize))
        measure_run(10, "unique", "launches in ranges with new names")
        measure_run(100, "unique", "launches in ranges with new names")
        measure_run(10, "threads", "launches on 16 threads")
        measure_run(100, "eager", "launches")
        measure_short_training()
        measure_ranks(512)
        measure_fleet()
        measure_prediction(1, "0.2 s")
        measure_prediction(64, "5 s")
        measure_reports(10)
        measure_reports(100)


if __name__ == "__main__":
    main()
