"""brick's FLOPs and bytes, against the kernels' formulas and then against Nsight Compute's counters."""

from __future__ import annotations

import collections
import csv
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


def check_counters(job: Job) -> None:
    if job.machine.ncu is None:
        raise Skip("it needs a real GPU" if job.machine.simulated else "ncu is not installed")
    output = job.attempt(job.machine.ncu, "--csv", "--print-units", "base", "--clock-control", "none", "--metrics",
                         ",".join([*FLOPS_OF, DRAM, L2, L1]), job.programs[COUNTED], LC_ALL="C")
    errors = [line for line in (output.stdout + output.stderr).splitlines() if line.startswith("==ERROR==")]
    counters = parse_counters(output.stdout)
    if errors and not counters:
        raise Skip(f"ncu does not work here: {errors[0]}")
    if output.problem or not counters:
        raise Failure(f"ncu gave no full count: {output.complaint()}")
    run, rows = count(job)
    for kernel, *_ in map(str.split, run.output.values("work")):
        compare(job, kernel, rows.get(kernel, {}), counters.get(kernel, {}))


PARTS = [Part("counters/formulas", check_formulas, (COUNTED,), limit_s=30, alone=True),
         Part("counters/ncu", check_counters, (COUNTED,), alone=True)]
