"""Runs a model in CUDA PyTorch on the simulated GPU, and prints what a CUPTI client costs for each launch.

That is the time in its callbacks with their number, in the median step, and the CPU time of all other threads.
"""

import ctypes
import importlib
import statistics
import time
from typing import Any

torch: Any = importlib.import_module("torch")
WARM_UP, STEPS, LAYERS, WIDTH = 300, 3000, 8, 256
LAUNCHES = 5 * LAYERS  # In a step.


def callback_times(driver: ctypes.CDLL) -> tuple[int, int]:
    ns, count = ctypes.c_int64(), ctypes.c_int64()
    driver.simCallbackTimes(ctypes.byref(ns), ctypes.byref(count))
    return ns.value, count.value


def main() -> None:
    nn = torch.nn
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = nn.Sequential(*(nn.Sequential(nn.LayerNorm(WIDTH), nn.Sequential(
        nn.Linear(WIDTH, WIDTH, bias=False), nn.GELU(), nn.Linear(WIDTH, WIDTH, bias=False)), nn.Softmax(-1))
        for _ in range(LAYERS))).cuda().half()
    x = torch.ones(8, 64, WIDTH).cuda().half()
    driver = ctypes.CDLL("libcuda.so.1")
    for _ in range(WARM_UP):
        model(x)
    others_ns = time.process_time_ns() - time.thread_time_ns()
    marks = [callback_times(driver)]
    for _ in range(STEPS):
        model(x)
        marks.append(callback_times(driver))
    others_ns = time.process_time_ns() - time.thread_time_ns() - others_ns
    print(statistics.median(after[0] - before[0] for before, after in zip(marks, marks[1:])) / LAUNCHES,
          (marks[-1][1] - marks[-2][1]) / LAUNCHES, others_ns / STEPS / LAUNCHES)


if __name__ == "__main__":
    main()
