"""Prints each round's time for an operator in a launch-bound loop, and for a replayed decode step."""

import time
from typing import Callable

import harness

ROUNDS, OPERATORS, REPLAYS, BLOCKS = 8, 1000, 20, 32
WARM_UP_S = 1  # By then a duty cycle has found the loop, and rests.

torch = harness.require("torch")
model = harness.mlp(torch, BLOCKS, 512)
token = torch.randn(1, 512, device=harness.DEVICE)
counter = torch.zeros(16, device=harness.DEVICE)


def time_rounds(key: str, count: int, work: Callable[[], object]) -> None:
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start_ns = time.perf_counter_ns()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        print(f"{key}: {(time.perf_counter_ns() - start_ns) / count:.0f}")


with torch.no_grad():
    graph = harness.capture(torch, lambda: model(token))
    end_s = time.monotonic() + WARM_UP_S
    while time.monotonic() < end_s:
        graph.replay()
        torch.cuda.synchronize()
    with harness.traced_if_asked():
        time_rounds("operator_ns", OPERATORS, lambda: counter.add_(1))
        time_rounds("replay_ns", REPLAYS, graph.replay)
# Each of a block's four modules has at least one kernel.
print("kernels:", ROUNDS * (OPERATORS + REPLAYS * BLOCKS * 4))
