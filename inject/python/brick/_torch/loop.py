"""The program's loop: its steps, its optimizers' steps and its DataLoaders' fetches."""

from __future__ import annotations

import atexit
import os
from typing import Any, Callable

from .._nvtx import encode
from .calls import OUTSIDE, Call, Thread, this_thread
from .guest import Undo, around, complain, hidden, nvtx, torch

_TRAINING_STEP = b"training step"
_MAX_INNER_BRICKS = 256


class _Steps:
    """A training step starts with whatever may lead to an optimizer's step, and ends with that.

    The analysis leaves out those that never reached one. Outside them, a step is a call of a model, or a round of
    calls of its parts.
    """

    def __init__(self) -> None:
        self.count = 0  # The position of logged tensors.
        self.has_optimizer = False
        self.span: int | None = None
        self._last_optimizer: int | None = None  # Its id, until other work starts.
        self._followed: set[int] = set()  # The optimizers that another follows at once.
        self._called: set[tuple[str, str]] = set()  # The outermost modules at this position, outside training.
        self._last_was_root = False
        self._is_inferring = False  # Those calls are steps of their own, and no start of a training step.
        self._leaders: set[tuple[str, str]] = set()  # Those that came just before the last training step: a teacher.
        self._is_guess = False  # The span was opened for something that has started a training step before.

    def may_train(self) -> bool:
        return self.has_optimizer and bool(torch.is_grad_enabled())

    def open(self) -> None:
        self._last_optimizer = None
        if not self.has_optimizer or (self.span is not None and not self._is_guess):
            return
        if self._is_inferring:
            self._advance()
        else:
            self._leaders = self._called
        self._called, self._is_inferring, self._is_guess = set(), False, False
        if self.span is None:
            self.span = nvtx.start(_TRAINING_STEP)

    def guess(self) -> None:
        """Opens a training step that is given up if inference follows."""
        if self.span is None and not self._is_inferring:
            self.span, self._is_guess = nvtx.start(_TRAINING_STEP), True

    def _advance(self) -> None:
        self.count += 1
        self._called = set()

    def infer(self, call: Call) -> Undo | None:
        """For an outermost call that leads to no gradient."""
        if self.span is not None and not self._is_guess:
            return None
        key = (call.model, call.name)
        follows_root, self._last_was_root = self._last_was_root, call.is_root
        if key in self._called:
            self._leaders.discard(key)
            self.close()
            self._advance()
            self._is_inferring = True
        elif not self.has_optimizer:
            if self._called and (call.is_root or follows_root):
                self._advance()
            self._is_inferring = True
        elif key in self._leaders:
            if self._is_inferring:
                self._advance()
                self._is_inferring = False
            self.guess()
        is_first = follows_root or not self._called
        self._called.add(key)
        if self.span is not None:
            return None
        if call.is_root:
            nvtx.push(encode(f"step of {call.name}"))
            return nvtx.pop
        if is_first:
            # Nothing shows where the round ends, so a range would run on into the program's own.
            nvtx.mark(encode(f"step of {call.model}"))
        return None

    def close(self) -> None:
        self._is_guess = False
        span, self.span = self.span, None
        if span is not None:
            nvtx.end(span)

    def before_optimizer(self, optimizer: int, has_closure: bool) -> None:
        if has_closure or self._last_optimizer in (None, optimizer):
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
    elif call.is_model:
        return steps.infer(call)
    return None


# The program's bricks in which a training step has started and not ended. Later steps are opened before them.
_inner_bricks: set[str] = set()


@hidden
def before_brick(name: str) -> None:
    """`import brick` calls this and the next, by name."""
    try:
        thread = this_thread()
        if name in _inner_bricks and thread.call is OUTSIDE and not thread.activity and steps.may_train():
            steps.guess()
        thread.bricks.append((name, steps.span is None, steps.count))
    except Exception as error:
        complain(error)


@hidden
def after_brick() -> None:
    if bricks := this_thread().bricks:
        name, was_outside, count = bricks.pop()
        if was_outside and steps.span is not None and steps.count == count and len(_inner_bricks) < _MAX_INNER_BRICKS:
            _inner_bricks.add(name)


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
    steps.before_optimizer(key, any(map(callable, args)))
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
    atexit.register(steps.close)
    os.register_at_fork(after_in_child=steps.forget_span)
