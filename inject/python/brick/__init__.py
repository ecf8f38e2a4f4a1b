"""Annotations for brick: what <brick/brick.h> gives to C. And `read`, for the results.

With no profiler attached, and in code that torch.compile has compiled, every call does nothing.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _nvtx, _tensors

if TYPE_CHECKING:
    from .results import Run

__all__ = ["Brick", "Layer", "Pause", "Span", "begin", "count", "enabled", "end", "log", "mark", "pause", "read",
           "resume", "set_position"]

_attached = _nvtx.client()


def _client() -> _nvtx.Client | None:
    if _attached is None:
        return None
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return None if compiler is not None and compiler.is_compiling() else _attached


def _tell_loop(event: str, *arguments: str) -> None:
    """The tracing of PyTorch is another copy of this package, which keeps its steps around the bricks in them."""
    if listener := getattr(sys.modules.get("_brick._torch.loop"), event, None):
        listener(*arguments)


def read(path: str | os.PathLike[str], **flags: object) -> Run:
    """The report and the tables of a run, a trace or a folder. A keyword is a flag of `report`, as in last="5m"."""
    from .results import Run  # A profiled program should not pay for these imports.
    return Run(path, flags)


def enabled() -> bool:
    """Whether calls are recorded: a guard for texts that are costly to make."""
    return _client() is not None


def begin(name: str, *, elements: int | None = None, flops: int | None = None, bytes: int | None = None,
          dtype: str = "f32", level: str | None = None) -> None:
    """Opens a brick on this thread, with the work of one call. A tile has a level: macro, midi or micro."""
    if client := _client():
        _tell_loop("before_brick", name)
        client.push(_nvtx.encode(name))
        work = {"level": level, "elements": elements, "flops": flops, "bytes": bytes}
        if fields := [f"{key}={value}" for key, value in work.items() if value is not None]:
            client.send(f"work {' '.join(fields)} dtype={dtype}")


def end() -> None:
    """Closes this thread's innermost brick."""
    if client := _client():
        client.pop()
        _tell_loop("after_brick")


class Brick(contextlib.ContextDecorator):
    """A brick around a `with` block or a function. It takes the arguments of `begin`."""

    def __init__(self, name: str, *, elements: int | None = None, flops: int | None = None, bytes: int | None = None,
                 dtype: str = "f32", level: str | None = None) -> None:
        self._name = name
        self._work: dict[str, Any] = {
            "elements": elements, "flops": flops, "bytes": bytes, "dtype": dtype, "level": level}

    def __enter__(self) -> None:
        begin(self._name, **self._work)

    def __exit__(self, *error: object) -> None:
        end()


class Layer(Brick):
    def __init__(self, index: int) -> None:
        super().__init__(f"layer_{index}")


def mark(name: str, text: str | None = None, tensor: Any = None) -> None:
    """A marker, which may carry a text, and a tensor of the same name."""
    if client := _client():
        client.mark(_nvtx.encode(name))
        if text is not None:
            client.send(f"text text={text}")
        if tensor is not None:
            _tensors.log(client, name, tensor, " marker=1")


class Span:
    """A range that starts now. It may overlap others, and be changed and ended by any thread."""

    def __init__(self, name: str, text: str | None = None) -> None:
        client = _client()
        self._id = client.start(_nvtx.encode(name)) if client else 0
        if text is not None:
            self.set_text(text)

    def set_text(self, text: str) -> None:
        if self._id and (client := _client()):
            client.send(f"text span={self._id} text={text}")

    def log(self, name: str, tensor: Any) -> None:
        if self._id and (client := _client()):
            _tensors.log(client, name, tensor, f" span={self._id}")

    def end(self) -> None:
        if self._id and (client := _client()):
            client.end(self._id)
            self._id = 0

    def __enter__(self) -> Span:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


def set_position(position: int) -> None:
    """This thread's token index. Its later tensors and texts carry it."""
    if client := _client():
        client.send("position", int(position))


def count(counter: str, amount: int = 1) -> None:
    if client := _client():
        client.send(f"count name={counter}", int(amount))


def log(name: str, tensor: Any) -> None:
    """Logs a torch tensor, or any object with the buffer protocol. It is read before the call returns."""
    if client := _client():
        _tensors.log(client, name, tensor)


def pause() -> None:
    """For the whole process, as cudaProfilerStop is."""
    if client := _client():
        client.send("pause")


def resume() -> None:
    if client := _client():
        client.send("resume")


class Pause(contextlib.ContextDecorator):
    def __enter__(self) -> None:
        pause()

    def __exit__(self, *error: object) -> None:
        resume()
