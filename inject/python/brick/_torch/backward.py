"""Makes a backward pass a range, and puts the work of each autograd node under the modules that made the node.

The nodes run on autograd's threads, and one that fails has no hook after it. So their ranges are start/end ranges,
which a hook moves before each change of module, and which the calling thread ends. The analysis puts them under the
calling thread's ranges.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from . import loop
from .calls import OUTSIDE, Call, Thread, this_thread
from .guest import Undo, around, hidden, nvtx, torch

_BACKWARD = b"backward"
# The profiler nests 16 such ranges on a thread. The step and the pass may take two.
_MAX_DEPTH = 14
# The number of a node that adds to a parameter's gradient. It runs right after the node that feeds it.
_ACCUMULATES = (1 << 64) - 1


class _Pass:
    def __init__(self) -> None:
        self._open: dict[int, list[tuple[bytes, int]]] = {}  # Labels and spans, by thread.
        self.hooks: list[Any] = []

    @hidden
    def enter(self, call: Call, gradients: Any) -> None:
        labels = call.labels[-_MAX_DEPTH:]
        spans = self._open.setdefault(threading.get_ident(), [])
        kept = 0
        for (label, _), wanted in zip(spans, labels):
            if label is not wanted:
                break
            kept += 1
        while len(spans) > kept:
            nvtx.end(spans.pop()[1])
        for label in labels[kept:]:
            spans.append((label, nvtx.start(label)))

    def end(self) -> None:
        for spans in list(self._open.values()):
            while spans:
                nvtx.end(spans.pop()[1])
        nvtx.pop()
        for hook in self.hooks:
            hook.remove()


def _graph(outputs: Sequence[Any]) -> tuple[dict[Any, int], list[tuple[Any, Any]]]:
    """Each node's number, and the edges from a node to those that run after it."""
    firsts = (output.grad_fn if isinstance(output, torch.Tensor) else output.node for output in outputs)
    numbers = {node: node._sequence_nr() for node in firsts if node is not None}
    edges = []
    waiting = list(numbers)
    while waiting:
        node = waiting.pop()
        for after, _ in node.next_functions:
            if after is None or (number := after._sequence_nr()) == _ACCUMULATES:
                continue
            edges.append((node, after))
            if after not in numbers:
                numbers[after] = number
                waiting.append(after)
    return numbers, edges


def _makers(numbers: dict[Any, int], thread: Thread) -> Iterator[tuple[Any, Call]]:
    """Each node with the call that made it, the newest first, which is the order in which autograd runs them."""
    stretches = reversed(thread.stretches)
    first, call = thread.next_node, OUTSIDE
    for node in sorted(numbers, key=numbers.__getitem__, reverse=True):
        while numbers[node] < first:
            first, call = next(stretches, (0, OUTSIDE))
        yield node, call


def _is_compiled() -> bool:
    """Compiled autograd would compile the hooks too."""
    compiled = sys.modules.get("torch._dynamo.compiled_autograd")
    return compiled is not None and bool(compiled.compiled_autograd_enabled)


def _link(outputs: Sequence[Any], thread: Thread, this_pass: _Pass) -> None:
    numbers, edges = _graph(outputs)
    makers = dict(_makers(numbers, thread))
    order = list(makers)
    entries = {after for before, after in (*edges, *zip(order, order[1:])) if makers[before] is not makers[after]}
    for node in entries.union(order[:1]):
        this_pass.hooks.append(node.register_prehook(functools.partial(this_pass.enter, makers[node])))


def _begin(outputs: Sequence[Any], *args: Any) -> Undo:
    thread = this_thread()
    thread.end_stretch(torch._C._autograd._get_sequence_nr())
    if not thread.activity and not loop.is_in_backward():
        loop.steps.open()
    this_pass = _Pass()
    if not _is_compiled():
        _link(outputs, thread, this_pass)
    nvtx.push(_BACKWARD)
    return this_pass.end


def install() -> None:
    torch.autograd._engine_run_backward = around(torch.autograd._engine_run_backward, _begin)
