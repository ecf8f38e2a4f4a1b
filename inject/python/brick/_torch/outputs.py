"""Logs the output of each module, with the step as its position."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, Callable

from .. import _tensors
from .._startup import say
from . import loop
from .calls import Thread
from .guest import nvtx, torch

_MAX_NESTING = 3


def _tensors_in(name: str, output: Any, nesting: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(output, torch.Tensor):
        yield name, output
    elif isinstance(output, (tuple, list, dict)) and nesting < _MAX_NESTING:
        for key, part in output.items() if isinstance(output, dict) else enumerate(output):
            yield from _tensors_in(f"{name}[{key}]", part, nesting + 1)


def logger() -> Callable[[Thread, Any], None] | None:
    try:
        wanted = re.compile(os.environ.get("BRICK_TENSORS", ""))
    except re.error as error:
        say(f"BRICK_TENSORS is not a regular expression ({error}), so no module's output is logged")
        return None

    def log_output(thread: Thread, output: Any) -> None:
        # Checkpointing repeats modules in the backward pass, and only in the runs that use it.
        if not wanted.search(thread.call.name) or loop.is_in_backward():
            return
        for name, tensor in _tensors_in(thread.call.name, output):
            if thread.position != loop.steps.count:
                thread.position = loop.steps.count
                nvtx.send("position", thread.position)
            _tensors.log(nvtx, name, tensor)

    return log_output
