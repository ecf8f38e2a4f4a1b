"""The tree of module calls, and each thread's place in it."""

from __future__ import annotations

import collections
import threading
import weakref
from typing import Any

from .._nvtx import encode
from . import names, shapes

# How many stretches of a forward pass a thread remembers. A module call makes at most two.
_MAX_STRETCHES = 1 << 16


class Call:
    """A module, as called from inside another."""

    __slots__ = ("inner", "strays", "module", "kind", "name", "is_root", "label", "shaped", "labels")

    def __init__(self) -> None:
        self.inner: dict[int, Call] = {}  # By the module's id.
        self.strays: set[type] = set()  # The classes of those that are in no model, being made for one call.
        self.module: Any = None  # A weak reference.
        self.kind: type = Call
        self.name = ""
        self.is_root = False
        self.label = b""
        self.shaped: shapes.Labels | None = None
        self.labels: tuple[bytes, ...] = ()  # Of the calls around it, and its own.

    def add(self, module: Any, with_shapes: bool) -> Call:
        kind = type(module)
        path = names.known_path(module)
        if path is None and kind in self.strays and not names.parts_of(module):
            path = ""
        elif not path:
            path = names.find_path(module)
            if not path:
                self.strays.add(kind)

        call = Call()
        key, inner = id(module), self.inner
        call.module = weakref.ref(module, lambda _: inner.pop(key, None))
        call.kind = kind
        call.name = path or kind.__name__
        # A loss or an activation is no model.
        call.is_root = not path and bool(names.parts_of(module) or vars(module).get("_parameters"))
        call.label = encode((f"{path} ({kind.__name__})" if path else kind.__name__) + names.source_field(module))
        call.shaped = shapes.Labels.of(module, call.label) if with_shapes else None
        call.labels = (*self.labels, call.label)
        inner[key] = call
        return call


OUTSIDE = Call()


class Thread:
    """Autograd numbers a thread's nodes in the order in which they are made, which tells the module of each."""

    __slots__ = ("call", "activity", "next_node", "stretches", "position")

    def __init__(self) -> None:
        self.call = OUTSIDE
        self.activity = ""  # The part of the training loop that it is in.
        self.next_node = 0  # The first that is in no stretch yet.
        self.stretches: collections.deque[tuple[int, Call]] = collections.deque(maxlen=_MAX_STRETCHES)
        self.position = -1

    def end_stretch(self, next_node: int) -> None:
        self.stretches.append((self.next_node, self.call))
        self.next_node = next_node


class _Local(threading.local):
    thread: Thread | None = None


local = _Local()


def this_thread() -> Thread:
    if local.thread is None:
        local.thread = Thread()
    return local.thread
