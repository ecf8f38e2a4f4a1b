"""Writes the gzipped PyTorch traces of a made-up job with many ranks."""

import gzip
import json
from pathlib import Path

STEPS = 10
LAYERS = 20
KERNELS = ("rms_norm_kernel", "ampere_h16816gemm_128x128_ldg8_stages_64x3_nn", "flash_fwd_kernel",
           "vectorized_elementwise_kernel<4, CUDAFunctor_add<float>>", "ncclDevKernel_AllReduce_Sum_f32_RING_LL")
KERNELS_OF_A_RANK = STEPS * LAYERS * len(KERNELS)


def trace_of(rank: int, ranks: int, steps: int, layers: int) -> dict[str, object]:
    events: list[dict[str, object]] = []

    def add(category: str, name: str, start: int, duration: int, **arguments: object) -> None:
        events.append({"ph": "X", "cat": category, "name": name, "pid": 1000 + rank, "tid": 1, "ts": start,
                       "dur": duration, "args": arguments})

    now = 1000
    for step in range(steps):
        step_start = now
        for layer in range(layers):
            add("user_annotation", f"layers.{layer}", now, 100 * len(KERNELS))
            for name in KERNELS:
                correlation = len(events)
                add("cpu_op", "aten::operator", now + 1, 20)
                add("cuda_runtime", "cudaLaunchKernel", now + 5, 5, correlation=correlation)
                add("kernel", name, now + 15, 80 + rank % 7, correlation=correlation, device=rank % 8, stream=7,
                    grid=[512, 1, 1], block=[256, 1, 1])
                now += 100
        add("user_annotation", f"ProfilerStep#{step}", step_start, now - step_start)
    return {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": ranks}, "traceEvents": events,
            "deviceProperties": [{"id": rank % 8, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}]}


def write_job(folder: Path, ranks: int, steps: int = STEPS, layers: int = LAYERS) -> None:
    folder.mkdir()
    for rank in range(ranks):
        with gzip.open(folder / f"rank{rank}.json.gz", "wt", compresslevel=1) as file:
            json.dump(trace_of(rank, ranks, steps, layers), file)
