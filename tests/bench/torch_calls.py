"""Prints the thread's CPU ns for each of some small PyTorch calls: the least of many rounds."""

import importlib
import json
import time
from typing import Any, Callable

torch: Any = importlib.import_module("torch")
COUNT = 200
ROUNDS = 30


def least_ns(run: Callable[[Any], object], prepare: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(ROUNDS):
        prepared = prepare()
        start = time.thread_time_ns()
        run(prepared)
        times.append(time.thread_time_ns() - start)
    return min(times) / COUNT


def main() -> None:
    torch.set_num_threads(1)
    x = torch.ones(2, 4)
    query = torch.ones(1, 1, 2, 4)
    attend = torch.nn.functional.scaled_dot_product_attention
    plain = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(COUNT)))
    linear = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(COUNT)))
    print(json.dumps({
        "plain": least_ns(lambda _: plain(x)),
        "linear": least_ns(lambda _: linear(x)),
        "backward": least_ns(lambda loss: loss.backward(), lambda: linear(x).sum()),
        "attention": least_ns(lambda _: [attend(query, query, query) for _ in range(COUNT)]),
        "operator": least_ns(lambda _: [x + x for _ in range(COUNT)]),
    }))


if __name__ == "__main__":
    main()
