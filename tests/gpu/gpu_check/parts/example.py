"""examples/decode.cu, unchanged: every count, in each way of loading brick."""

from __future__ import annotations

import functools

from ..job import Job, Part, Program
from ..machine import SOURCES
from ..runs import DRIVER_KERNEL, profile

SOURCE = SOURCES.parents[1] / "examples/decode.cu"
DECODE = Program("decode", SOURCE)
SHARED_RUNTIME = Program("decode_shared", SOURCE, ("-cudart=shared",), needs=("libcudart.so",))
TOKENS, LAYERS = 20, 3
IN_LAYER = {"RmsNorm": ("rmsnorm", 2), "QkvProjection": ("gemv<false>", 1), "Rope": ("rope", 1),
            "KVCache": ("append_kv_cache", 1), "Attention": ("attention", 1), "OutputProjection": ("gemv<true>", 1),
            "GateProjection": ("gemv<false>", 1), "UpProjection": ("gemv<false>", 1), "SwiGLU": ("swiglu", 1),
            "DownProjection": ("gemv<true>", 1)}
IN_STEP = {"Embedding": "embed", "RmsNorm": "rmsnorm", "LmHead": "gemv<false>", "Sampling": "sample_argmax"}


def kernels_in_a_step(layers: int) -> int:
    return layers * sum(calls for _, calls in IN_LAYER.values()) + len(IN_STEP)


def check_counts(program: Program, is_graph: bool, loaded_by: str | None, job: Job) -> None:
    command = (job.programs[program], "--tokens", TOKENS, "--layers", LAYERS, *(["--graph"] if is_graph else []))
    plain = job.run("with no profiler, the example", *command)
    run = profile(job, "run", *command, loaded_by=loaded_by)
    job.equal("its output", run.output.stdout.strip(), plain.stdout.strip())
    run.check_whole()

    expected = {f"step/{brick}": {kernel: TOKENS} for brick, kernel in IN_STEP.items()}
    expected.update({f"step/layer_{layer}/{brick}": {kernel: calls * TOKENS}
                     for layer in range(LAYERS) for brick, (kernel, calls) in IN_LAYER.items()})
    found = run.kernels_by_brick()
    copies_as_kernels = 0
    if is_graph and all(map(DRIVER_KERNEL.match, found.get("step", {}))):
        copies_as_kernels = sum(found.pop("step", {}).values())
    if copies_as_kernels:
        job.note(f"the driver ran {copies_as_kernels} of the graph's copies as kernels")
    wrong = [f"{path} has {found.get(path)}, and not {expected.get(path)}"
             for path in sorted({*found, *expected}) if found.get(path) != expected.get(path)]
    job.check(not wrong, f"bricks with wrong kernels: {len(wrong)} of {len(expected)}"
              + (f". {wrong[0]}" if wrong else ""))

    totals, kernels = run.report["totals"], TOKENS * kernels_in_a_step(LAYERS)
    job.equal("kernels", totals["kernel_count"] - copies_as_kernels, kernels)
    job.equal("launches", totals["launch_count"], TOKENS if is_graph else kernels)
    job.equal("copies", totals["memcpy_count"] + copies_as_kernels, TOKENS + 3 + 5 * LAYERS)
    job.equal("memsets", totals["memset_count"], 1)
    job.equal("syncs", totals["sync_count"], TOKENS)
    job.equal("failed calls", totals["failed_call_count"], 0)
    job.equal("steps", (run.report["steps"] or {}).get("count"), TOKENS)
    job.equal("kernels without PTX", [kernel["short_name"] for kernel in run.report["kernels"]
                                      if not kernel["ptx_hash"] and not DRIVER_KERNEL.match(kernel["short_name"])], [])


def part(name: str, program: Program, is_graph: bool, loaded_by: str | None = None) -> Part:
    # The simulated runtime is always a shared one.
    return Part(f"example/{name}", functools.partial(check_counts, program, is_graph, loaded_by), (program,),
                needs_hardware=program is SHARED_RUNTIME)


PARTS = [part("eager", DECODE, False), part("graph", DECODE, True),
         part("injected", DECODE, False, "CUDA_INJECTION64_PATH"), part("preloaded", DECODE, False, "LD_PRELOAD"),
         part("shared_runtime", SHARED_RUNTIME, True)]
