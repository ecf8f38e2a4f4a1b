"""Writes PyTorch traces whose right answers are known. Times are in microseconds."""

import contextlib
import json

GEMM = "ampere_h16816gemm_128x128_ldg8_stages_64x3_nn"
FLASH = "flash_fwd_kernel"
NORM = "rms_norm_kernel"
ADD = "vectorized_elementwise_kernel<4, CUDAFunctor_add<float>>"
MUL = "vectorized_elementwise_kernel<4, MulFunctor<float>>"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
CALL_US = 4
LATENCY_US = 1


class Trace:
    """One host thread at a time runs forward, and each stream runs its work in order."""

    def __init__(self, rank=0, device="Made-up GPU"):
        self.rank = rank
        self.device = device
        self.events = []
        self.now = 1000
        self.thread = 1
        self.correlation = 0
        self.free_at = {}

    def add(self, category, name, start, duration, **arguments):
        self.events.append({"ph": "X", "cat": category, "name": name, "pid": 100 + self.rank, "tid": self.thread,
                            "ts": start, "dur": duration, "args": arguments})

    @contextlib.contextmanager
    def range(self, name, category="user_annotation", **arguments):
        start = self.now
        yield
        self.add(category, name, start, self.now - start, **arguments)

    def host(self, duration):
        self.now += duration

    def call(self, name, duration=CALL_US):
        self.correlation += 1
        self.add("cuda_runtime", name, self.now, duration, correlation=self.correlation)
        self.now += duration

    def work(self, category, name, duration, stream=7, delay=0, **arguments):
        start = max(self.now + LATENCY_US, self.free_at.get(stream, 0)) + delay
        self.free_at[stream] = start + duration
        self.add(category, name, start, duration, device=self.rank, stream=stream, correlation=self.correlation,
                 **arguments)

    def kernel(self, name, duration, blocks=1000, **arguments):
        self.call("cudaLaunchKernel")
        self.work("kernel", name, duration, grid=[blocks, 1, 1], block=[256, 1, 1], **arguments)

    def graph(self, *kernels):
        self.call("cudaGraphLaunch")
        for name, duration in kernels:
            self.work("kernel", name, duration)

    def copy(self, direction, duration, size, pinned=False, blocking=True, **arguments):
        ends = ["Pinned" if pinned else "Pageable", "Device"][::1 if direction == "HtoD" else -1]
        self.correlation += 1
        self.work("gpu_memcpy", f"Memcpy {direction} ({ends[0]} -> {ends[1]})", duration, bytes=size, **arguments)
        self.correlation -= 1
        if blocking:
            self.call("cudaMemcpy", max(self.free_at.values()) + LATENCY_US - self.now)
        else:
            self.call("cudaMemcpyAsync", LATENCY_US)

    def sync(self):
        self.call("cudaDeviceSynchronize", max(0, max(self.free_at.values()) - self.now) + LATENCY_US)

    def steps(self, count, name="ProfilerStep#{}"):
        for index in range(count):
            with self.range(name.format(index)):
                yield index

    def layers(self, count=4):
        """Work that no finding is about."""
        for _ in range(count):
            for name, duration in ((NORM, 20), (GEMM, 300), (FLASH, 200), (GEMM, 300)):
                self.kernel(name, duration)

    def write(self, path):
        device = {"id": self.rank, "name": self.device, "numSms": 100, "computeMajor": 8, "computeMinor": 0}
        path.write_text(json.dumps({"schemaVersion": 1, "deviceProperties": [device],
                                    "distributedInfo": {"rank": self.rank}, "traceEvents": self.events}))
        return path


def training(extra=lambda trace, step: None, steps=6, rank=0):
    """A healthy job, with whatever `extra` does at the start of each step."""
    trace = Trace(rank)
    for step in trace.steps(steps):
        extra(trace, step)
        trace.layers()
        trace.sync()
    return trace


def report_on(box, trace, *flags):
    return box.json("report", trace.write(box.folder / "trace.json"), *flags)


def all_reduce(traces, duration, name=ALL_REDUCE, stream=7, **arguments):
    """It ends on all of these ranks together, `duration` after the last has started it."""
    for trace in traces:
        trace.kernel(name, 0, stream=stream, **arguments)
    end = max(trace.free_at[stream] for trace in traces) + duration
    for trace in traces:
        trace.events[-1]["dur"] = end - trace.events[-1]["ts"]
        trace.free_at[stream] = end


def job(count, step, steps=12):
    """Several ranks, which `step` takes through each step together."""
    traces = [Trace(rank) for rank in range(count)]
    for index in range(steps):
        with contextlib.ExitStack() as ranges:
            for trace in traces:
                ranges.enter_context(trace.range(f"ProfilerStep#{index}"))
            step(traces, index)
    return traces


def write_job(traces, folder):
    folder.mkdir(exist_ok=True)
    for trace in traces:
        trace.write(folder / f"rank{trace.rank}.json")
    return folder
