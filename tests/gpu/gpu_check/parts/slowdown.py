"""What brick costs, beside no profiler, a CUPTI client that does nothing, and torch.profiler."""

from __future__ import annotations

import functools
from statistics import median
from typing import Sequence

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..processes import Failure, Output
from ..runs import Run, client, profile
from . import frameworks
from .example import kernels_in_a_step
from .times import TIMED_DECODE

LAUNCH_LOOP = Program("launch_loop", SOURCES / "programs/launch_loop.cu")
NONE, NULL_CLIENT = "no profiler", "do-nothing client"
LAYERS = 16


def with_null_client(job: Job, command: Sequence[object], variables: dict[str, object]) -> Output:
    output = job.run(f"with the {NULL_CLIENT}, the program", *command, **variables, **client(job, "libnull_client.so"))
    if "kernel records are on" not in output.stderr:
        raise Failure(f"the {NULL_CLIENT} did not start")
    return output


def note_times(job: Job, what: str, key: str, outputs: dict[str, list[Output]]) -> None:
    """Each process gives the median of its rounds. Other work only adds time, so the least of those counts."""
    times_ns = {name: min(median(map(float, output.values(key))) for output in repeats)
                for name, repeats in outputs.items()}
    job.figures[what] = {f"{name} (ns)": time_ns for name, time_ns in times_ns.items()}
    for name, time_ns in times_ns.items():
        change = "" if name == NONE else f", {100 * (time_ns / times_ns[NONE] - 1):+.1f}%"
        job.note(f"{what} with {name}: {time_ns / 1e3:.2f} us{change}")


def check_recorded(run: Run, kernels: int) -> None:
    """A run that lost events would have cost less."""
    run.check_whole()
    found = run.report["totals"]["kernel_count"]
    run.job.check(found >= kernels > 0, f"{run.file.name} has {found} kernels, of at least {kernels}")


def measure(job: Job, what: str, command: Sequence[object], kernels: int) -> None:
    outputs: dict[str, list[Output]] = {NONE: [], NULL_CLIENT: [], "brick": []}
    for repeat in range(1 if job.machine.simulated else 2):
        outputs[NONE].append(job.run(f"with {NONE}, the program", *command))
        outputs[NULL_CLIENT].append(with_null_client(job, command, {}))
        run = profile(job, f"run_{repeat}", *command)
        check_recorded(run, kernels)
        outputs["brick"].append(run.output)
    note_times(job, what, "ns", outputs)


def measure_launches(job: Job) -> None:
    rounds, launches = 7, 1_000 if job.machine.simulated else 10_000
    measure(job, "a launch", (job.programs[LAUNCH_LOOP], rounds, launches), rounds * launches)


def measure_graph(job: Job) -> None:
    tokens = 50 if job.machine.simulated else 400
    kernels = kernels_in_a_step(LAYERS)
    measure(job, f"a step of {kernels} kernels", (job.programs[TIMED_DECODE], "graph", tokens, LAYERS),
            tokens * kernels)


def measure_torch(job: Job) -> None:
    command, variables = frameworks.command(job, "torch_slowdown"), frameworks.variables(job)
    run_script = functools.partial(job.run, "without brick, the script", *command, **variables)
    outputs = {NONE: [frameworks.skip_if_unavailable(run_script())]}
    try:
        run = profile(job, "run", *command, variables=variables)
        check_recorded(run, int(run.output.values("kernels")[0]))
        outputs["brick"] = [run.output]
        outputs[NULL_CLIENT] = [with_null_client(job, command, variables)]
        traced = run_script(frameworks.TRACE)
        count = len(frameworks.kernels(frameworks.take_trace(job)))
        job.check(count > 0, f"torch.profiler has {count} kernels")
        outputs["torch.profiler"] = [traced]
    finally:
        note_times(job, "an operator", "operator_ns", outputs)
        note_times(job, "a replayed decode step", "replay_ns", outputs)


PARTS = [Part("slowdown/launch_loop", measure_launches, (LAUNCH_LOOP,), limit_s=40, alone=True),
         Part("slowdown/graph_decode", measure_graph, (TIMED_DECODE,), limit_s=40, alone=True),
         Part("slowdown/torch", measure_torch, limit_s=150, alone=True)]
