"""Puts ranges around what PyTorch does. It is imported once the program has imported torch."""

from __future__ import annotations

from . import backward, loop, modules, outputs
from .guest import nvtx, torch


def install(mode: str) -> None:
    trace_operators = None
    if mode == "ops":
        from . import operators
        trace_operators = operators.install()
    else:
        from . import attention
        attention.install()
    modules.install(trace_operators, outputs.logger() if mode == "tensors" else None)
    loop.install()
    backward.install()
    if torch.version.cuda:
        # It starts the recording, which a process that only imports torch should not pay for.
        torch.cuda._lazy_call(lambda: nvtx.send("torch_allocator"))
