"""The programs in faults/: a step's time is predicted from a faulty run, and compared with the mended one."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..runs import profile

TOLERANCE = 0.1


@dataclass(frozen=True)
class Pair:
    name: str
    change: str  # The flags of `brickctl whatif` that stand for the mending.
    ranks: int = 1
    on_hardware: bool = True  # Else it counts on how the simulated GPU shares itself or times its kernels.


PAIRS = [
    Pair("small_launches", "--fix launch_bound"),
    Pair("slow_loader", "--fix input_pipeline"),
    Pair("reads_each_value", "--fix needless_syncs"),
    Pair("pageable_uploads", "--fix pageable_copies"),
    Pair("serial_uploads", "--fix exposed_copies"),
    Pair("round_trips", "--fix ping_pong_copies"),
    Pair("scratch_allocations", "--fix steady_allocation"),
    Pair("unfused_chain", "--fix unfused_elementwise"),
    Pair("host_stall", "--fix host_stall"),
    Pair("worker_thread", "--scale host:forward=0.25", on_hardware=False),
    Pair("slow_branch", "--scale kernel:slow=0.25", on_hardware=False),
    Pair("full_queue", "--scale kernel:compute=0.5", on_hardware=False),
    Pair("late_loader", "--fix input_pipeline", ranks=2, on_hardware=False),
    Pair("uneven_shards", "--fix late_rank", ranks=2, on_hardware=False),
]


def check_pair(pair: Pair, program: Program, job: Job) -> None:
    faulty = profile(job, "faulty", job.programs[program])
    mended = profile(job, "mended", job.programs[program], "--mended")
    result = faulty.ask("whatif", faulty.file, *pair.change.split())
    if result["predicted_step_ns"] is None:
        job.check(False, f"there is no prediction: {result['no_prediction']}")
        return
    predicted_ns, real_ns = result["predicted_step_ns"], mended.report["steady"]["p50_ns"]
    job.figures.update(step_ns=result["step_ns"], predicted_step_ns=predicted_ns, mended_step_ns=real_ns)
    job.check(abs(predicted_ns - real_ns) <= TOLERANCE * real_ns,
              f"a step of {result['step_ns']} ns was predicted to take {predicted_ns}, and takes {real_ns}")


def part(pair: Pair) -> Part:
    program = Program(pair.name, SOURCES / f"faults/{pair.name}.cu")
    return Part(f"prediction/{pair.name}", functools.partial(check_pair, pair, program), (program,), alone=True,
                needs_hardware=True)


PARTS = [part(pair) for pair in PAIRS if pair.on_hardware]
