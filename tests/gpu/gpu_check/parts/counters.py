"""brick's FLOPs, bytes, sectors and bank conflicts, against the kernels' formulas and Nsight Compute's counters."""

from __future__ import annotations

import collections
import csv
import json
import re
from typing import Any

from ..job import Job, Part, Program, Skip
from ..machine import SOURCES
from ..processes import Failure
from ..runs import Run, profile

COUNTED = Program("counted", SOURCES / "programs/counted.cu")
FLOPS_OF = {f"smsp__sass_thread_inst_executed_op_{op}_pred_on.sum": flops
            for op, flops in (("fadd", 1), ("fmul", 1), ("ffma", 2))}
DRAM, L2, L1 = "dram__bytes.sum", "lts__t_bytes.sum", "l1tex__t_bytes.sum"
REQUESTS = Program("requests", SOURCES / "programs/requests.cu")
# The transactions of loads, and their requests.
GLOBAL_LOADS = ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum")
SHARED_LOADS = ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum", "smsp__inst_executed_op_shared_ld.sum")
# The hardware also counts passes that other traffic in the L1 cache causes.
REQUESTS_TOLERANCE = 0.1
FLOPS_TOLERANCE = 0.01
BYTES_TOLERANCE = 0.1


def parse_counters(text: str) -> dict[str, dict[str, int]]:
    """{kernel: {metric: count}} from `ncu --csv`, without the metrics that it could not read."""
    counters: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        # These are whole numbers, in the locale's groups of three digits and perhaps with zeros after its point.
        digits = re.sub(r"[,. ]", "", re.sub(r"[.,]0{1,2}$", "", row.get("Metric Value") or ""))
        if digits.isdigit():
            counters[row["Kernel Name"].partition("(")[0]][row["Metric Name"]] = int(digits)
    return dict(counters)


def count(job: Job) -> tuple[Run, dict[str, dict[str, Any]]]:
    run = profile(job, "run", job.programs[COUNTED])
    return run, {row["short_name"]: row for row in run.report["intensity"]}


def check_formulas(job: Job) -> None:
    run, rows = count(job)
    run.check_whole()
    for kernel, flops, size in map(str.split, run.output.values("work")):
        row = rows.get(kernel, {})
        job.equal(f"{kernel}'s FLOPs and macro bytes", (row.get("flops"), row.get("macro_bytes")),
                  (int(flops), int(size)))
        if row.get("roof_percent") is not None:
            job.note(f"{kernel} is bound by {row['bound']}, at {row['roof_percent']:.0f}% of its roof")
    job.figures["roofs"] = run.report["roofline"]["roofs"]


def compare(job: Job, kernel: str, row: dict[str, Any], counters: dict[str, int]) -> None:
    def near(what: str, figure: float | None, counted: int, slack: float) -> None:
        found = "unknown" if figure is None else f"{figure:,.0f}"
        job.check(figure is not None and abs(figure - counted) <= slack,
                  f"{kernel}'s {what}: {found} by brick, {counted:,} by the counters")

    if FLOPS_OF.keys() <= counters.keys():
        flops = sum(counters[metric] * each for metric, each in FLOPS_OF.items())
        near("FLOPs", row.get("flops"), flops, FLOPS_TOLERANCE * flops)
    else:
        job.skip(f"ncu did not count {kernel}'s FLOPs")
    if DRAM in counters:
        # What a kernel writes last is still in the L2 cache when it ends.
        near("macro bytes, against DRAM's", row.get("macro_bytes"), counters[DRAM],
             BYTES_TOLERANCE * counters[DRAM] + int(job.machine.device["l2_bytes"]))
    else:
        job.skip(f"ncu did not count {kernel}'s DRAM bytes")
    # These measure other things: caches move whole sectors, and shared memory is in neither.
    for level, cache, metric in (("midi", "L2", L2), ("micro", "L1", L1)):
        if metric in counters and row.get(f"{level}_bytes") is not None:
            job.note(f"{kernel} has {row[f'{level}_bytes']:,.0f} {level} bytes, and {cache} saw {counters[metric]:,}")
    keys = ("flops", "macro_bytes", "midi_bytes", "micro_bytes")
    job.figures[kernel] = {"ncu": counters, "brick": {key: row.get(key) for key in keys}}


def read_counters(job: Job, program: Program, metrics: list[str]) -> dict[str, dict[str, int]]:
    if job.machine.ncu is None:
        raise Skip("it needs a real GPU" if job.machine.simulated else "ncu is not installed")
    output = job.attempt(job.machine.ncu, "--csv", "--print-units", "base", "--clock-control", "none", "--metrics",
                         ",".join(metrics), job.programs[program], LC_ALL="C")
    errors = [line for line in (output.stdout + output.stderr).splitlines() if line.startswith("==ERROR==")]
    counters = parse_counters(output.stdout)
    if errors and not counters:
        raise Skip(f"ncu does not work here: {errors[0]}")
    if output.problem or not counters:
        raise Failure(f"ncu gave no full count: {output.complaint()}")
    return counters


def check_counters(job: Job) -> None:
    counters = read_counters(job, COUNTED, [*FLOPS_OF, DRAM, L2, L1])
    run, rows = count(job)
    for kernel, *_ in map(str.split, run.output.values("work")):
        compare(job, kernel, rows.get(kernel, {}), counters.get(kernel, {}))


def count_patterns(job: Job) -> list[tuple[str, int, int, float | None]]:
    """Each kernel, its element's bytes, and its load's sectors or ways: by hand, and by `brickctl ptx`."""
    program = job.programs[REQUESTS]
    patterns = []
    for kernel, size, expected in map(str.split, job.run("requests", program).values("pattern")):
        output = job.run("brickctl ptx", job.machine.dist / "bin/brickctl", "ptx", program, "--kernel", kernel,
                         "--grid", 64, "--block", 256, "--arg", "ptr", "--arg", "ptr", "--json")
        space = kernel.partition("_")[0]
        figures = [row["sectors_per_request" if space == "global" else "bank_conflict_ways"]
                   for row in json.loads(output.stdout)["requests"] if row["instruction"].startswith(f"ld.{space}")]
        patterns.append((kernel, int(size), int(expected), figures[0] if len(set(figures)) == 1 else None))
    return patterns


def check_patterns(job: Job) -> None:
    for kernel, _, expected, figure in count_patterns(job):
        job.equal(f"{kernel}'s sectors or ways", figure, expected)


def check_pattern_counters(job: Job) -> None:
    counters = read_counters(job, REQUESTS, [*GLOBAL_LOADS, *SHARED_LOADS])
    for kernel, size, _, figure in count_patterns(job):
        is_global = kernel.startswith("global")
        transactions, requests = map(counters.get(kernel, {}).get, GLOBAL_LOADS if is_global else SHARED_LOADS)
        if transactions is None or not requests:
            job.skip(f"ncu did not count {kernel}'s loads")
            continue
        # With no conflict, a warp's shared load takes one pass for each four bytes of a lane.
        counted = transactions / requests / (1 if is_global else size // 4)
        job.figures[kernel] = {"ncu": counted, "brick": figure}
        job.check(figure is not None and abs(figure - counted) <= REQUESTS_TOLERANCE * counted,
                  f"{kernel}'s sectors or ways: {figure} by brick, {counted:.3g} by the counters")


PARTS = [Part("counters/formulas", check_formulas, (COUNTED,), limit_s=30, alone=True),
         Part("counters/ncu", check_counters, (COUNTED,), alone=True),
         Part("counters/patterns", check_patterns, (REQUESTS,), limit_s=30),
         Part("counters/patterns_ncu", check_pattern_counters, (REQUESTS,), alone=True)]
