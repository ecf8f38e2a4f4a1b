"""Builds the programs and runs the parts: first those that can share the GPU, then the others one by one."""

from __future__ import annotations

import os
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from .job import Job, Part, Program, Skip
from .machine import Machine
from .processes import Failure, Processes
from .results import Results

# It leaves half a minute of the eight for ending processes and packing.
BUDGET_S = 450
# The parts that run together get this much of it, so that a hang there leaves time for the others.
SHARED_FRACTION = 0.55
MAX_WORKERS = 8


def run(parts: list[Part], machine: Machine, processes: Processes, results: Results, start: float,
        budget_s: float) -> None:
    shared_end, end = start + SHARED_FRACTION * budget_s, start + budget_s
    builds: dict[Program, Future[Path]] = {}

    def can_run(part: Part) -> bool:
        return not (part.needs_hardware and machine.simulated)

    def build(program: Program) -> Path:
        for library in program.needs:
            if machine.toolkit_library(library) is None:
                raise Skip(f"the toolkit has no {library}")
        job = Job(machine, processes, machine.scratch / "parts/nvcc" / program.name, shared_end)
        output = job.folder / program.name
        job.run(f"nvcc, on {program.source.name},", *machine.compile_command(program.source, output, program.flags))
        return output

    def run_part(part: Part) -> None:
        began = time.monotonic()
        job = Job(machine, processes, machine.scratch / "parts" / part.name, began + part.limit_s * budget_s / BUDGET_S)
        try:
            if not can_run(part):
                raise Skip("it needs a real GPU")
            job.await_programs({program: builds[program] for program in part.programs},
                               end if part.alone else shared_end)
            part.body(job)
        except Skip as reason:
            job.skip(str(reason))
        except Failure as reason:
            job.check(False, str(reason))
        except Exception as error:  # Output that a part does not expect must not end the others.
            (job.folder / "traceback.txt").write_text(traceback.format_exc())
            job.check(False, f"the check itself raised {error!r}")
        job.close()
        results.add(part.name, job, time.monotonic() - began)

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_WORKERS)) as pool:
        # A part's programs are before it in the queue, so it never waits for one that has no worker.
        shared = []
        for part in parts:
            for program in part.programs if can_run(part) else ():
                if program not in builds:
                    builds[program] = pool.submit(build, program)
            if not part.alone:
                shared.append(pool.submit(run_part, part))
        for future in shared:
            future.result()
    for part in parts:
        if part.alone:
            run_part(part)
