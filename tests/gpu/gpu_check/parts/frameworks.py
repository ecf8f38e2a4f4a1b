"""The scripts in frameworks/: brick's kernels against those that torch.profiler finds in another run."""

from __future__ import annotations

import collections
import functools
import gzip
import json
from pathlib import Path
from typing import Callable

from ..job import Job, Part, Skip
from ..machine import SOURCES
from ..processes import Failure, Output
from ..runs import Run, Work, profile, read_trace

TRACE = "torch_profiler.trace.json"


def command(job: Job, script: str) -> tuple[str, Path]:
    if job.machine.python is None:
        raise Skip("it needs a real GPU")
    return job.machine.python, SOURCES / f"frameworks/{script}.py"


def variables(job: Job) -> dict[str, object]:
    """A part's runs share their caches, so that they use the same compiled and tuned kernels."""
    caches = job.machine.scratch / "caches" / job.folder.name
    return {**{name: caches / name.lower() for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR",
                                                        "CUPY_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")},
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0, "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "PYTHONDONTWRITEBYTECODE": 1, "PYTHONUNBUFFERED": 1, "PYTHONFAULTHANDLER": 1}


def skip_if_unavailable(output: Output) -> Output:
    """Only a run without brick may decide this: brick could be what hides the GPU."""
    for reason in output.values("unavailable"):
        raise Skip(reason)
    return output


def take_trace(job: Job) -> list[Work]:
    text = (job.folder / TRACE).read_bytes()
    (job.folder / f"{TRACE}.gz").write_bytes(gzip.compress(text, 6))
    return read_trace(json.loads(text.decode(errors="replace"), strict=False))


def measured_work(run: Run) -> list[Work]:
    if not run.output.values("window"):
        raise Failure(f"under brick, the script measured nothing: {run.output.stdout.strip()}")
    begin_ns, end_ns = map(int, run.output.values("window")[0].split())
    return [item for item in run.work() if begin_ns <= item.start_ns <= end_ns]


def kernels(work: list[Work]) -> list[Work]:
    return [item for item in work if item.category == "kernel"]


def compare(job: Job, found: list[Work], reference: list[Work]) -> None:
    job.equal("brick's kernels, against torch.profiler's", len(kernels(found)), len(kernels(reference)))
    ours, theirs = (collections.Counter((item.category, *item.details.get("grid", ()), *item.details.get("block", ()))
                                        for item in work) for work in (found, reference))
    if ours != theirs:
        job.note(f"by kind, grid and block, only brick has {dict((ours - theirs).most_common(4))}, and only "
                 f"torch.profiler {dict((theirs - ours).most_common(4))}")
    ours_ns, theirs_ns = (sum(item.duration_ns for item in kernels(work)) for work in (found, reference))
    job.figures.update(kernel_count={"brick": len(kernels(found)), "torch.profiler": len(kernels(reference))},
                       kernel_ns={"brick": ours_ns, "torch.profiler": theirs_ns})


def check_script(script: str, flags: list[str], check_more: Callable[[Run, list[Work]], None] | None, job: Job) -> None:
    plain = skip_if_unavailable(job.attempt(*command(job, script), TRACE, **variables(job)))
    if plain.problem:
        job.check(False, f"without brick, the script {plain.complaint()}")
    run = profile(job, "run", *command(job, script), flags=flags, variables=variables(job))
    run.check_whole()
    job.note(f"{', '.join(run.output.values('version'))}, with CUPTI "
             f"{max(row['cupti_version'] or 0 for row in run.report['processes']) or 'unknown'}")
    work = measured_work(run)
    job.check(bool(kernels(work)), f"the measured steps have {len(kernels(work))} kernels")
    for count, name in map(str.split, run.output.values("launched")):
        job.equal(f"launches of {name}", sum(item.name.startswith(name) for item in kernels(work)), int(count))
    for reason in plain.values("untraced"):
        job.skip(f"nothing to compare with: {reason}")
    if not plain.problem and not plain.values("untraced"):
        compare(job, work, take_trace(job))
    if check_more:
        check_more(run, work)


def check_training(run: Run, _: list[Work]) -> None:
    for what, words in (("a Linear's forward pass", ["(Linear)"]), ("its backward pass", ["backward", "(Linear)"]),
                        ("the optimizer", ["Optimizer.step"])):
        paths = [path for path in run.kernels_by_brick()
                 if all(word in path for word in words) and ("backward" in path) == ("backward" in words)]
        run.job.check(bool(paths), f"bricks with the kernels of {what}: {len(paths)}")
    for count in run.output.values("allocations"):
        seen = sum((device["memory"] or {}).get("count", 0) for device in run.report["devices"])
        run.job.note(f"PyTorch's allocator made {count} allocations, and CUPTI told of {seen}")


def check_fusions(run: Run, _: list[Work]) -> None:
    count = len(run.report["fusions"])
    run.job.check(count > 0, f"brick names {count} kernels as a compiler's fusions")


def check_graph(run: Run, work: list[Work]) -> None:
    count = sum("(Linear)" in item.details.get("ranges in graph", "") for item in kernels(work))
    run.job.check(count > 0, f"{count} replayed kernels are under the Linear that was captured")


def check_triton(run: Run, _: list[Work]) -> None:
    name, flops, size = run.output.values("work")[0].split()
    run.job.equal(f"{name}'s FLOPs and macro bytes",
                  [(row["flops"], row["macro_bytes"]) for row in run.report["intensity"] if row["short_name"] == name],
                  [(int(flops), int(size))])


def check_jax(run: Run, work: list[Work]) -> None:
    names = sorted({brick["path"][-1][:60] for brick in run.report["bricks"]})
    run.job.note(f"XLA's own ranges make {len(names)} bricks" + (f", such as {names[:3]}" if names else ""))
    check_fusions(run, work)


def check_handover(job: Job) -> None:
    """torch.profiler must get the trace that it gets alone. brick must show the gap, and record what follows."""
    skip_if_unavailable(job.run("without brick, the script", *command(job, "torch_handover"), TRACE, **variables(job)))
    alone = len(kernels(take_trace(job)))
    job.check(alone > 0, f"without brick, torch.profiler has {alone} kernels")
    for loaded_by in (None, "LD_PRELOAD"):
        name = "preloaded" if loaded_by else "run"
        run = profile(job, name, *command(job, "torch_handover"), TRACE, loaded_by=loaded_by, variables=variables(job))
        job.equal(f"{name}: torch.profiler's kernels", len(kernels(take_trace(job))), alone)
        job.check("paused for the program's own profiler" in run.warnings(),
                  f"{name}: brick warns: {run.warnings() or 'no'}")
        begin_ns, end_ns = map(int, run.output.values("window")[1].split())
        job.equal(f"{name}: brick's kernels in as many later steps",
                  sum(begin_ns <= item.start_ns <= end_ns for item in kernels(run.work())), alone)


def check_segments(run: Run, _: list[Work]) -> None:
    reserved = int(run.output.values("reserved")[0])
    peak = max((device["memory"] or {}).get("peak_bytes", 0) for device in run.report["devices"])
    # cuBLAS allocates a little beside PyTorch's allocator.
    run.job.check(reserved <= peak <= 1.25 * reserved, f"brick's peak is {peak} bytes, and PyTorch's {reserved}")


def part(name: str, script: str, check_more: Callable[[Run, list[Work]], None] | None = None) -> Part:
    flags = ["--python"] if script.startswith("torch_") else []
    return Part(f"framework/{name}", functools.partial(check_script, script, flags, check_more), limit_s=220)


FIRST_PARTS = [part("torch_eager", "torch_eager", check_training),
               Part("framework/torch_profiler", check_handover, limit_s=220),
               part("torch_compiled", "torch_compiled", check_fusions), part("torch_graph", "torch_graph", check_graph)]
PARTS = [part("torch_segments", "torch_segments", check_segments), part("torch_loader", "torch_loader"),
         part("triton", "triton_add", check_triton), part("jax", "jax_mlp", check_jax), part("cupy", "cupy_scale")]
