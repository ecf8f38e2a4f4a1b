"""The programs in probes/: what the driver and CUPTI really do, and whether brick is right when they do."""

from __future__ import annotations

import functools
import os
from typing import Callable

from ..job import Job, Part, Program, Skip
from ..machine import SOURCES, wheel_cuptis
from ..processes import Failure, Output
from ..runs import Run, client, profile

TICK_VALUE = 1234


def program(name: str, *flags: str, needs: tuple[str, ...] = ()) -> Program:
    return Program(name, SOURCES / f"probes/{name}.cu", ("-lobserver", *flags), needs)


def note_facts(job: Job, output: Output) -> None:
    for fact in output.values("fact"):
        job.note(fact)
    for reason in output.values("unreached"):
        job.skip(reason)
    # This does not end the part, as brick's own run may still tell something.
    if output.problem or not output.values("fact") + output.values("unreached"):
        job.check(False, f"the probe gave no full answer: {output.complaint()}")


def observe(job: Job, *command: object, **variables: object) -> Output:
    output = job.attempt(*command, **client(job, "libobserver.so"), **variables)
    note_facts(job, output)
    return output


def launched(run: Run) -> dict[str, int]:
    lines = [line.split(" ", 1) for line in run.output.values("launched")]
    if not lines:
        raise Failure("the probe did not say what it launched")
    return {path: int(count) for count, path in lines}


def check_bricks(run: Run) -> None:
    found = {path: sum(kernels.values()) for path, kernels in run.kernels_by_brick().items()}
    run.job.check(found == launched(run), f"brick handles that: its kernels are {found}" if found == launched(run)
                  else f"brick does not handle that: its kernels are {found}, and not {launched(run)}")


def check_handled(run: Run) -> None:
    check_bricks(run)
    run.check_whole()


def check_device(run: Run) -> None:
    check_handled(run)
    device = run.job.machine.device
    run.job.equal("brick's devices", [(row["name"], row["sm_count"]) for row in run.report["devices"]],
                  [(device["name"], int(device["sm_count"]))])


def check_ptx(run: Run) -> None:
    check_handled(run)
    run.job.equal("kernels with PTX", [row["short_name"] for row in run.report["kernels"] if row["ptx_hash"]], ["tick"])


def check_failure(run: Run) -> None:
    """If the launch leaves an untimed record, brick counts that and keeps it out of the totals."""
    check_bricks(run)
    run.job.equal("brick's failed calls", run.report["totals"]["failed_call_count"], 1)


def observe_and_profile(check: Callable[[Run], None], job: Job, probe: object) -> None:
    observe(job, probe)
    check(profile(job, "run", probe))


def only_observe(reason: str, job: Job, probe: object) -> None:
    observe(job, probe)
    job.note(f"brick does not depend on this: {reason}")


def preload(job: Job, probe: object) -> None:
    variables = client(job, "libobserver.so")
    variables["LD_PRELOAD"] = variables.pop("CUDA_INJECTION64_PATH")
    note_facts(job, job.attempt(probe, **variables))
    note_facts(job, job.attempt(probe, "set", **variables))
    check_handled(profile(job, "run", probe, loaded_by="LD_PRELOAD"))


def early_library(job: Job, probe: object) -> None:
    # The loader starts libraries in the reverse of their order, so this one stands for any that is linked.
    library = job.programs[EARLY_LIBRARY]
    preloaded = f"{job.machine.dist / 'lib/libbrick.so'} {library}"
    note_facts(job, job.attempt("true", LD_PRELOAD=preloaded))
    check_handled(profile(job, "preloaded", "env", f"LD_PRELOAD={preloaded}", probe, loaded_by="LD_PRELOAD"))
    check_handled(profile(job, "run", "env", f"LD_PRELOAD={library}", probe))


def calls_in_callback(job: Job, probe: object) -> None:
    # Unless it is told otherwise, the simulated GPU takes such a call for a client's fault.
    allowed = {"SIM_GPU": f"{os.environ.get('SIM_GPU', '')},calls_in_callbacks"} if job.machine.simulated else {}
    answer = observe(job, probe, "ask", **allowed).stdout
    run = profile(job, "run", probe, flags=["--sync", "immediate"])
    check_handled(run)
    if "finds 2 of 2" in answer:
        (kernel,) = run.ask("source", "tick", run.file)["kernels"]
        job.equal("brick's record of the last argument", [int(row["values"][-1], 0) for row in kernel["arguments"]],
                  [TICK_VALUE])
    else:
        job.skip("the driver does not tell a kernel's parameters, so brick records no arguments")


def correlation_wrap(job: Job, probe: object) -> None:
    observe(job, probe, 0.3)
    check_handled(profile(job, "run", probe, 0.3))


def graph_soak(job: Job, probe: object) -> None:
    replays = 40 if job.machine.simulated else 2400
    observe(job, probe, replays, "kernels-only")
    observe(job, probe, replays)
    check_handled(profile(job, "run", probe, replays, flags=["--on-full", "wait"]))


def gemm_log(job: Job, probe: object) -> None:
    answer = observe(job, probe).stdout
    run = profile(job, "run", probe, flags=["--shapes", "on"])
    run.check_whole()
    rows = {row["name"]: row for row in run.report["roofline"]["bricks"]}
    for precision, flops in map(str.split, run.output.values("gemm")):
        row = rows.get(precision, {})
        if f"the {precision} GEMM is logged not at all" in answer:
            job.note(f"brick's FLOPs for the {precision} GEMM of {flops}: {row.get('flops') or 'unknown'}")
        else:
            job.equal(f"brick's FLOPs for the {precision} GEMM", row.get("flops"), int(flops))
            job.note(f"brick takes its precision as {row.get('precision') or 'unknown'}")


def cupti_wheel(job: Job) -> None:
    folders = ["/".join(file.parts[-4:-1]) for file in wheel_cuptis()]
    if not folders:
        raise Skip("this Python has no CUPTI wheel")
    job.note(f"the wheels' CUPTI is in {' and '.join(folders)}")
    job.equal("of those, brick does not look in", sorted({*folders} - {"nvidia/cu13/lib", "nvidia/cuda_cupti/lib"}), [])


def part(name: str, body: Callable[[Job, object], None], *programs: Program, alone: bool = False,
         needs_hardware: bool = False) -> Part:
    """The body is given the first program, which by default has the part's name."""
    programs = programs or (program(name),)
    return Part(f"probe/{name}", lambda job: body(job, job.programs[programs[0]]), programs, alone=alone,
                needs_hardware=needs_hardware)


def plain(name: str, check: Callable[[Run], None] = check_handled) -> Part:
    return part(name, functools.partial(observe_and_profile, check))


EARLY_LIBRARY = Program("libearly.so", SOURCES / "probes/early_library.cu",
                        ("-DLIBRARY", "-shared", "-Xcompiler=-fPIC"))
PARTS = [
    part("injection_result", functools.partial(only_observe, "it always returns 1")),
    part("call_in_injection", functools.partial(only_observe, "it makes no CUDA call there")),
    part("preload", preload),
    part("early_library", early_library, program("early_library"), EARLY_LIBRARY),
    plain("device_records", check_device),
    plain("launch_callbacks"),
    plain("failed_launch", check_failure),
    part("calls_in_callback", calls_in_callback),
    plain("module_loads", check_ptx),
    plain("ptx_compression", check_ptx),
    plain("graph_instantiate"),
    plain("graph_update"),
    plain("graph_child"),
    part("graph_soak", graph_soak, alone=True),
    part("correlation_wrap", correlation_wrap),
    plain("second_client"),
    part("gemm_log", gemm_log, program("gemm_log", "-lcublas", "-lcublasLt", needs=("libcublas.so", "libcublasLt.so")),
         needs_hardware=True),
    Part("probe/cupti_wheel", cupti_wheel),
]
