"""The programs in features/: what frameworks use beside plain launches, each with a known right answer."""

from __future__ import annotations

import functools
from typing import Callable

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..runs import Run, profile
from .frameworks import skip_if_unavailable
from .probes import check_handled, launched


def check_exit(run: Run) -> None:
    quality, expected = run.report["quality"], launched(run)
    run.job.check(quality["complete"], "the run is " + ("complete" if quality["complete"] else "not complete"))
    run.job.equal("finished kernels", run.kernels_by_brick().get("finished"), {"tick": expected["finished"]})
    run.job.equal("kernels that are recorded or counted as lost",
                  run.report["totals"]["kernel_count"] + quality["untimed"] + quality["no_record"],
                  sum(expected.values()))


def check_memory(run: Run) -> None:
    check_handled(run)
    memory = run.report["devices"][0]["memory"] or {}
    run.job.equal("allocations, their peak and what is live at exit",
                  [memory.get(key) for key in ("count", "peak_bytes", "live_at_exit_bytes")],
                  [int(figure) for figure in run.output.values("memory")[0].split()])


def check_migrations(run: Run) -> None:
    check_handled(run)
    if "migrations of managed memory are missing" in run.warnings():
        run.job.skip(run.warnings())
        return
    for direction in ("host to device", "device to host"):
        moved = sum(row["bytes"] for row in run.report["copies"] if row["migration"] and row["direction"] == direction)
        run.job.equal(f"bytes that migrated {direction}", moved, int(run.output.values("migrated")[0]))


def check_overlap(run: Run) -> None:
    check_handled(run)
    work, (device,) = run.work(), run.report["devices"]
    early = sum(after.start_ns < before.start_ns + before.duration_ns for before, after in zip(work, work[1:]))
    text = f"{early} of {len(work)} kernels start before the one before them ends"
    if int(run.job.machine.device["arch"]) >= 90:
        run.job.check(early > 0, text)
    else:
        run.job.note(text)
    run.job.check(device["busy_ns"] <= device["span_ns"],
                  f"the GPU is busy for {device['busy_ns']} ns of {device['span_ns']}")


def check_waits(run: Run) -> None:
    """Each round has a kernel on one stream, and then one on a stream that has waited for it."""
    check_handled(run)
    events = sorted(run.trace()["traceEvents"], key=lambda event: int(event.get("args", {}).get("correlation", 0)))
    streams = [event["args"]["stream"] for event in events if event.get("cat") == "kernel"]
    syncs = [event["args"] for event in events if event.get("cat") == "cuda_sync"]
    expected = [row for first, second in zip(streams[::2], streams[1::2]) for row in (
        ("Stream Wait Event", second, first), ("Event Sync", -1, first), ("Stream Sync", first, None),
        ("Context Sync", -1, None))]
    run.job.equal("each sync with its stream, and that of its event",
                  [(sync["cuda_sync_kind"], sync["stream"], sync.get("wait_on_stream")) for sync in syncs], expected)
    run.job.equal("the contexts of the syncs", {sync["context"] for sync in syncs},
                  {event["args"]["context"] for event in events if event.get("cat") == "kernel"})


def check_feature(program: Program, check: Callable[[Run], None], job: Job) -> None:
    skip_if_unavailable(job.run("with no profiler, the program", job.programs[program]))
    check(profile(job, "run", job.programs[program]))


def part(name: str, check: Callable[[Run], None]) -> Part:
    program = Program(name, SOURCES / f"features/{name}.cu", ("-lobserver",))
    return Part(f"feature/{name}", functools.partial(check_feature, program, check), (program,))


PARTS = [part("exit_in_flight", check_exit), part("pause_with_graphs", check_handled),
         part("dependent_launch", check_overlap), part("malloc_async", check_memory),
         part("mapped_memory", check_memory), part("conditional_nodes", check_handled),
         part("nested_graphs", check_handled), part("unified_memory", check_migrations),
         part("stream_waits", check_waits)]
