"""What each way of tracing costs, beside no profiler, a CUPTI client that does nothing, and torch.profiler."""

from __future__ import annotations

import functools
from statistics import median
from typing import Sequence

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..processes import Failure, Output
from ..runs import client, profile
from . import frameworks
from .example import kernels_in_a_step
from .times import TIMED_DECODE

LAUNCH_LOOP = Program("launch_loop", SOURCES / "programs/launch_loop.cu")
NONE, NULL_CLIENT = "no profiler", "do-nothing client"
LAYERS = 16
WHOLE, HARDWARE = "brick --graphs whole", "brick --hardware-trace"
RESTING = "brick --duty, between windows"
FLAGS: dict[str, list[str]] = {"brick": [], WHOLE: ["--graphs", "whole"], RESTING: ["--duty", "5ms/10m"],
                               HARDWARE: ["--hardware-trace", "on"]}


def with_null_client(job: Job, command: Sequence[object], variables: dict[str, object]) -> Output:
    output = job.run(f"with the {NULL_CLIENT}, the program", *command, **variables, **client(job, "libnull_client.so"))
    if "kernel records are on" not in output.stderr:
        raise Failure(f"the {NULL_CLIENT} did not start")
    return output


def note_times(job: Job, what: str, key: str, outputs: dict[str, list[Output]]) -> None:
    """Each process gives the median of its later rounds. Other work only adds time, so the least of those counts."""
    def later(values: Sequence[str]) -> float:
        return median(map(float, values[len(values) // 2:]))

    times_ns = {name: min(later(output.values(key)) for output in repeats) for name, repeats in outputs.items()}
    job.figures[what] = {f"{name} (ns)": time_ns for name, time_ns in times_ns.items()}
    for name, time_ns in times_ns.items():
        change = "" if name == NONE else f", {100 * (time_ns / times_ns[NONE] - 1):+.1f}%"
        job.note(f"{what} with {name}: {time_ns / 1e3:.2f} us{change}")


def with_brick(job: Job, outputs: dict[str, list[Output]], command: Sequence[object], kernels: int,
               variables: dict[str, object] | None = None) -> None:
    """Adds a run in each mode. One that lost events would have cost less."""
    for number, (mode, flags) in enumerate(FLAGS.items()):
        run = profile(job, f"run_{number}_{len(outputs[NONE])}", *command, flags=flags, variables=variables)
        notices = run.take_notices() if flags else ""
        if notices:
            job.note(f"{mode}: {notices}")
        run.check_whole()
        found, duty = run.report["totals"]["kernel_count"], run.report["duty"]
        if mode in ("brick", HARDWARE):
            job.check(found >= kernels > 0, f"{run.file.name} has {found} kernels, of at least {kernels}")
        if mode == RESTING and not (duty and duty["untraced_ns"] > duty["traced_ns"]):
            job.note(f"{mode}: left out, as tracing rested for less than half of the program's time")
        elif "tracing as usual" not in notices and "has no effect" not in notices:
            outputs.setdefault(mode, []).append(run.output)


def measure(job: Job, what: str, command: Sequence[object], kernels: int) -> None:
    outputs: dict[str, list[Output]] = {NONE: [], NULL_CLIENT: []}
    for _ in range(1 if job.machine.simulated else 2):
        outputs[NONE].append(job.run(f"with {NONE}, the program", *command))
        outputs[NULL_CLIENT].append(with_null_client(job, command, {}))
        with_brick(job, outputs, command, kernels)
    note_times(job, what, "ns", outputs)


def measure_launches(job: Job) -> None:
    rounds, launches = (100, 200) if job.machine.simulated else (24, 10_000)
    measure(job, "a launch", (job.programs[LAUNCH_LOOP], rounds, launches), rounds * launches)


def measure_graph(job: Job) -> None:
    tokens = 100 if job.machine.simulated else 1200
    kernels = kernels_in_a_step(LAYERS)
    measure(job, f"a step of {kernels} kernels", (job.programs[TIMED_DECODE], "graph", tokens, LAYERS),
            tokens * kernels)


def measure_torch(job: Job) -> None:
    command, variables = frameworks.command(job, "torch_slowdown"), frameworks.variables(job)
    run_script = functools.partial(job.run, "without brick, the script", *command, **variables)
    outputs = {NONE: [frameworks.skip_if_unavailable(run_script())]}
    try:
        with_brick(job, outputs, command, int(outputs[NONE][0].values("kernels")[0]), variables)
        outputs[NULL_CLIENT] = [with_null_client(job, command, variables)]
        traced = run_script(frameworks.TRACE)
        count = len(frameworks.kernels(frameworks.take_trace(job)))
        job.check(count > 0, f"torch.profiler has {count} kernels")
        outputs["torch.profiler"] = [traced]
    finally:
        note_times(job, "an operator", "operator_ns", outputs)
        note_times(job, "a replayed decode step", "replay_ns", outputs)


PARTS = [Part("slowdown/launch_loop", measure_launches, (LAUNCH_LOOP,), limit_s=70, alone=True),
         Part("slowdown/graph_decode", measure_graph, (TIMED_DECODE,), limit_s=70, alone=True),
         Part("slowdown/torch", measure_torch, limit_s=180, alone=True)]
