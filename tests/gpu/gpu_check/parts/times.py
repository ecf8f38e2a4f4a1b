"""brick's times against those of CUDA events in the same run."""

from __future__ import annotations

import collections
import functools
from statistics import median

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..processes import Failure
from ..runs import Work, profile

TIMED_DECODE = Program("timed_decode", SOURCES / "programs/timed_decode.cu")
DURATIONS = Program("durations", SOURCES / "programs/durations.cu")
TOKENS, LAYERS = 100, 4
TOLERANCE = 0.02
# Events tick about every microsecond.
EVENT_SLACK_NS = 5_000
# The events around a kernel also time its start, which for a graph takes tens of microseconds.
LAUNCH_SLACK_NS = 50_000


def compare_steps(job: Job, work: list[Work], events_ns: list[float]) -> None:
    steps: list[list[Work]] = []
    for item in work:
        if item.name.startswith("embed"):
            steps.append([])
        if steps:
            steps[-1].append(item)
    if len(steps) != len(events_ns):
        raise Failure(f"brick has {len(steps)} steps, and the events timed {len(events_ns)}")
    periods_ns = [after[0].start_ns - step[0].start_ns for step, after in zip(steps, steps[1:])]
    ratio = median(period / timed for period, timed in zip(periods_ns, events_ns))
    job.check(abs(ratio - 1) <= TOLERANCE, f"from step to step, brick's time is {ratio:.4f} of the events' "
              f"({median(periods_ns) / 1e3:.1f} and {median(events_ns) / 1e3:.1f} us)")
    spans_ns = [max(item.start_ns + item.duration_ns for item in step) - step[0].start_ns for step in steps]
    job.equal("steps whose work is longer than the time between their events",
              sum(span > timed * (1 + TOLERANCE) + EVENT_SLACK_NS for span, timed in zip(spans_ns, events_ns)), 0)
    job.figures["step_ns"] = {"brick": median(periods_ns), "events": median(events_ns)}


def compare_kernels(job: Job, work: list[Work], events_ns: dict[int, list[float]]) -> None:
    """The kernels are told apart by their grids."""
    for blocks, timed_ns in events_ns.items():
        recorded_ns = [item.duration_ns for item in work if item.details.get("grid") == [blocks, 1, 1]]
        if len(recorded_ns) != len(timed_ns):
            raise Failure(f"brick has {len(recorded_ns)} kernels of {blocks} blocks, and not {len(timed_ns)}")
        error_ns = median(recorded - timed for recorded, timed in zip(recorded_ns, timed_ns))
        job.check(abs(error_ns) <= TOLERANCE * median(timed_ns) + LAUNCH_SLACK_NS,
                  f"a kernel that events put at {median(timed_ns) / 1e3:.1f} us has {error_ns / 1e3:+.1f} us in brick")
        job.figures[f"kernel_ns_of_{blocks}_blocks"] = {"brick": median(recorded_ns), "events": median(timed_ns)}


def check_times(mode: str, job: Job) -> None:
    run = profile(job, "decode", job.programs[TIMED_DECODE], mode, TOKENS, LAYERS)
    run.check_whole()
    compare_steps(job, run.work(), [float(value) for value in run.output.values("ns")])

    run = profile(job, "durations", job.programs[DURATIONS], mode)
    run.check_whole()
    events_ns = collections.defaultdict(list)
    for blocks, time_ns in map(str.split, run.output.values("timed")):
        events_ns[int(blocks)].append(float(time_ns))
    compare_kernels(job, run.work(), events_ns)


PARTS = [Part(f"times/{mode}", functools.partial(check_times, mode), (TIMED_DECODE, DURATIONS), limit_s=30, alone=True)
         for mode in ("eager", "graph")]
