"""What the frameworks' scripts share. Given a file's name, a script writes torch.profiler's trace to it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import time
from typing import Any, Callable, Iterator, NoReturn

DEVICE = "cuda"
WARM_UP_STEPS, STEPS = 3, 5
# Idle time on both sides of the window's ends, since the GPU's clock is only near the host's.
MARGIN_S = 0.1


def unavailable(reason: str) -> NoReturn:
    print("unavailable:", reason)
    sys.exit(0)


def require(name: str) -> Any:
    if importlib.util.find_spec(name) is None:
        unavailable(f"{name} is not installed")
    module = importlib.import_module(name)
    print("version:", name, module.__version__)
    if name == "torch" and not module.cuda.is_available():
        unavailable("this PyTorch cannot use the GPU")
    return module


def mlp(torch: Any, blocks: int, width: int) -> Any:
    nn = torch.nn
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(),
                                         nn.Linear(2 * width, width)) for _ in range(blocks))).to(DEVICE)


def capture(torch: Any, work: Callable[[], object]) -> Any:
    """Libraries must have set themselves up on the capturing stream before."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph


@contextlib.contextmanager
def traced_if_asked() -> Iterator[None]:
    torch: Any = None
    if len(sys.argv) > 1:
        torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
        if torch is None or not torch.cuda.is_available():
            print("untraced: there is no PyTorch that can use the GPU")
            torch = None
    if torch is None:
        yield
        return
    activities = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activities.CPU, activities.CUDA]) as profiler:
        yield
    profiler.export_chrome_trace(sys.argv[1])


def measure(step: Callable[[], object], synchronize: Callable[[], object]) -> None:
    """Prints the times between which the GPU ran the steps that torch.profiler is given, and nothing else."""
    def quiet_moment_ns() -> int:
        synchronize()
        time.sleep(MARGIN_S)
        now_ns = time.time_ns()
        time.sleep(MARGIN_S)
        return now_ns

    for _ in range(WARM_UP_STEPS):
        step()
    synchronize()
    with traced_if_asked():
        begin_ns = quiet_moment_ns()
        for _ in range(STEPS):
            step()
        print("window:", begin_ns, quiet_moment_ns())
