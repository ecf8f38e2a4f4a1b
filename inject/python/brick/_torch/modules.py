"""Makes each call of an nn.Module a range.

It wraps Module.__call__. PyTorch's own hooks would turn off its fast paths, and be compiled by torch.compile.
"""

from __future__ import annotations

from typing import Any, Callable

from . import loop
from .calls import OUTSIDE, Call, Thread, local, this_thread
from .guest import Undo, complain, hidden, is_aside, is_dynamo_compiling, nvtx, stands_for, torch


def install(trace_operators: Callable[[], None] | None, log_output: Callable[[Thread, Any], None] | None) -> None:
    with_shapes = trace_operators is None
    original = torch.nn.Module.__call__
    next_node = torch._C._autograd._get_sequence_nr
    push, pop = nvtx.push, nvtx.pop

    @hidden
    def begin(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Thread, Call, Undo | None] | None:
        try:
            thread = local.thread or this_thread()
            outer = thread.call
            if outer is OUTSIDE and is_aside():
                return None
            call = outer.inner.get(id(module))
            if call is None or call.kind is not type(module):
                call = outer.add(module, with_shapes)
            if call.shaped is None or len(args or kwargs) != 1:
                label = call.label
            else:
                label = call.shaped.label(module, args[0] if args else next(iter(kwargs.values())))
            undo = None
            if outer is OUTSIDE:
                if trace_operators is not None:
                    trace_operators()
                undo = loop.begin_outermost(thread, call)
            if (node := next_node()) != thread.next_node:
                thread.end_stretch(node)
            push(label)
        except Exception as error:
            complain(error)
            return None
        thread.call = call
        return thread, outer, undo

    @hidden
    def end(begun: tuple[Thread, Call, Undo | None], output: Any) -> None:
        thread, outer, undo = begun
        try:
            if (node := next_node()) != thread.next_node:
                thread.end_stretch(node)
            if log_output is not None:
                log_output(thread, output)
        except Exception as error:
            complain(error)
        finally:
            thread.call = outer
            pop()
            if undo is not None:
                undo()

    # torch.profiler reads `self` from this frame.
    @stands_for(original)
    def call_module(self: Any, *args: Any, **kwargs: Any) -> Any:
        begun = None if is_dynamo_compiling() else begin(self, args, kwargs)
        if begun is None:
            return original(self, *args, **kwargs)
        output = None
        try:
            output = original(self, *args, **kwargs)
            return output
        finally:
            end(begun, output)

    torch.nn.Module.__call__ = call_module
