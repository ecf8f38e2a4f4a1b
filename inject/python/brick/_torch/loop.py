"""The program's loop: its steps, its optimizers' steps and its DataLoaders' fetches."""

from __future__ import annotations

import os
from typing import Any, Callable

from .._nvtx import encode
from .calls import Call, Thread, this_thread
from .guest import Undo, around, nvtx, torch


class _Steps:
    """A training step starts with whatever may lead to an optimizer's step, and ends with that.

    The analysis leaves out those that never reached one.
    """

    def __init__(self) -> None:
        self.count = 0
        self.has_optimizer = False
        self.span: int | None = None
        self._last_optimizer: int | None = None  # Its id, until other work starts.
        self._followed: set[int] = set()  # The optimizers that another follows at once.

    def may_train(self) -> bool:
        return self.has_optimizer and bool(torch.is_grad_enabled())

    def open(self) -> None:
        self._last_optimizer = None
        if self.span is None and self.has_optimizer:
            self.span = nvtx.start(b"training step")

    def close(self) -> None:
        span, self.span = self.span, None
        if span is not None:
            nvtx.end(span)

    def before_optimizer(self, optimizer: int) -> None:
        if self._last_optimizer in (None, optimizer):
            self._followed.discard(optimizer)
            self.open()
        elif self._last_optimizer is not None:
            self._followed.add(self._last_optimizer)

    def after_optimizer(self, optimizer: int, is_followed: bool) -> None:
        self._last_optimizer = optimizer
        if self.span is not None and not is_followed:
            self.count += 1
            self.close()

    def is_followed(self, optimizer: int) -> bool:
        return optimizer in self._followed

    def forget_span(self) -> None:
        """In a forked child, the span is its parent's."""
        self.span = None


steps = _Steps()


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _end_root_step() -> None:
    nvtx.pop()
    steps.count += 1


def begin_outermost(thread: Thread, call: Call) -> Undo | None:
    """For a module that no other has called."""
    if thread.activity == "optimizer" and not is_in_backward():
        # So that its work is not taken for the optimizer's.
        nvtx.push(b"closure")
        return nvtx.pop
    if thread.activity or is_in_backward():
        return None
    if steps.may_train():
        steps.open()
    elif call.is_root and steps.span is None:
        nvtx.push(encode(f"step of {call.name}"))
        return _end_root_step
    return None


def _begin_activity(activity: str, name: str, after: Undo) -> Undo:
    thread = this_thread()
    nvtx.push(encode(name))
    thread.activity = activity

    def end() -> None:
        thread.activity = ""
        nvtx.pop()
        after()

    return end


def _begin_optimizer(optimizer: Any, *args: Any) -> Undo | None:
    # One optimizer may call another, or its base class.
    if this_thread().activity or is_in_backward():
        return None
    key = id(optimizer)
    is_followed = steps.is_followed(key)
    steps.before_optimizer(key)
    return _begin_activity("optimizer", f"Optimizer.step#{type(optimizer).__name__}.step",
                           lambda: steps.after_optimizer(key, is_followed))


def _is_exhausted(iterator: Any) -> bool:
    """It asks only PyTorch's own samplers, whose length is known and costs nothing."""
    data = torch.utils.data
    sampler = getattr(iterator._index_sampler, "sampler", iterator._index_sampler)
    return (type(iterator._index_sampler) in (data.BatchSampler, type(sampler))
            and type(sampler) in (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)
            and iterator._num_yielded >= len(iterator))


def _begin_fetch(iterator: Any) -> Undo | None:
    if this_thread().activity:
        return None
    is_opened = steps.span is None and steps.may_train() and not _is_exhausted(iterator)
    if is_opened:
        steps.open()
    yielded = iterator._num_yielded
    return _begin_activity("fetch", "DataLoader",
                           lambda: steps.close() if is_opened and iterator._num_yielded == yielded else None)


def install() -> None:
    optimizer = torch.optim.Optimizer
    hook_step = optimizer.profile_hook_step

    # PyTorch calls this for each class of optimizer, when the first of it is made.
    def profile_hook_step(step: Callable[..., Any]) -> Callable[..., Any]:
        steps.has_optimizer = True
        wrapper = around(hook_step(step), _begin_optimizer)
        setattr(wrapper, "__wrapped__", step)
        return wrapper

    optimizer.profile_hook_step = staticmethod(profile_hook_step)
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    iterator.__next__ = around(iterator.__next__, _begin_fetch)
    os.register_at_fork(after_in_child=steps.forget_span)
