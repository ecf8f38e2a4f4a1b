"""What keeps the hooks from disturbing the program: they hide from torch.compile, and keep their errors."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, TypeVar, cast

from .. import _nvtx
from .._startup import say

torch: Any = sys.modules["torch"]
nvtx = cast(_nvtx.Client, _nvtx.client())

Function = TypeVar("Function", bound=Callable[..., Any])
Undo = Callable[[], None]

_frames = torch._C._dynamo.eval_frame
if not hasattr(_frames, "set_code_exec_strategy"):
    raise RuntimeError(f"it takes version 2.7 or later, and this is {torch.__version__}")
is_dynamo_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling
_has_complained = False


def _skip(function: Function, callees: Any) -> Function:
    _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(_frames._FrameAction.SKIP, callees))
    return function


def hidden(function: Function) -> Function:
    """torch.compile compiles neither the function's frame nor those of what it calls."""
    return _skip(function, _frames._FrameAction.SKIP)


def transparent(function: Function) -> Function:
    """torch.compile passes over the function's frame, and goes on with what it calls."""
    return _skip(function, _frames._FrameAction.DEFAULT)


def stands_for(original: Callable[..., Any]) -> Callable[[Function], Function]:
    """Marks a wrapper. torch.compile traces the original in its place, so nothing that it saves refers to brick."""

    def mark(wrapper: Function) -> Function:
        functools.update_wrapper(transparent(wrapper), original)
        setattr(wrapper, "_torchdynamo_inline", getattr(original, "_torchdynamo_inline", original))
        return wrapper

    return mark


@hidden
def complain(error: Exception) -> None:
    global _has_complained
    # These two are the program's, which is about to meet them itself.
    if not _has_complained and not isinstance(error, (RecursionError, MemoryError)):
        _has_complained = True
        say(f"some of PyTorch's work is not traced: {error!r}")


def is_aside() -> bool:
    """Whether this is a compiler's trial run, or a DataLoader's worker, which would cost a recording of its own."""
    return bool(torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None
                or torch.utils.data.get_worker_info() is not None)


def around(original: Callable[..., Any], begin: Callable[..., Undo | None]) -> Callable[..., Any]:
    """Wraps a function. `begin` gets its arguments, all by position, and returns what to call however it ends."""

    @hidden
    def guarded(step: Callable[..., Any], *args: Any) -> Any:
        try:
            return None if step is begin and is_aside() else step(*args)
        except Exception as error:
            return complain(error)

    @stands_for(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return original(*args, **kwargs)
        end = guarded(begin, *args, *kwargs.values())
        try:
            return original(*args, **kwargs)
        finally:
            if end is not None:
                guarded(end)

    return wrapper
