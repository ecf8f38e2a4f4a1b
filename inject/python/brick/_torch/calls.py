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
_MAX_BRICKS = 256


class Call:
    """A module, as called from inside another."""

    __slots__ = ("inner", "strays", "module", "kind", "name", "model", "is_model", "is_root",
                 "label", "shaped", "labels")

    def __init__(self) -> None:
        self.inner: dict[int, Call] = {}  # By the module's id.
        self.strays: set[type] = set()  # The classes of those that are in no model, being made for one call.
        self.module: Any = None  # A weak reference.
        self.kind: type = Call
        self.name = ""
        self.model = ""  # The class of the model that it is in.
        self.is_model = False  # Or a part of one, which a loss or an activation is not.
        self.is_root = False
        self.label = b""
        self.shaped: shapes.Labels | None = None
        self.labels: tuple[bytes, ...] = ()  # Of the calls around it, and its own.

    def add(self, module: Any, with_shapes: bool) -> Call:
        kind = type(module)
        is_stray = not names.is_known(module) and kind in self.strays and not names.parts_of(module)
        if not is_stray and not names.place_of(module).path:
            names.find_place(module)
        model, path = names.place_of(module)
        if not path:
            self.strays.add(kind)

        call = Call()
        key, inner = id(module), self.inner
        call.module = weakref.ref(module, lambda _: inner.pop(key, None))
        call.kind = kind
        call.model = model
        call.is_model = bool(names.parts_of(module) or vars(module).get("_parameters"))
        call.is_root = call.is_model and not path
        call.name = names.model_name(module) if call.is_root and self is OUTSIDE else path or kind.__name__
        call.label = encode((f"{path} ({kind.__name__})" if path else call.name) + names.source_field(module))
        call.shaped = shapes.Labels.of(module, call.label) if with_shapes else None
        call.labels = (*self.labels, call.label)
        inner[key] = call
        return call


OUTSIDE = Call()


class Thread:
    """Autograd numbers a thread's nodes in the order in which they are made, which tells the module of each."""

    __slots__ = ("call", "activity", "next_node", "stretches", "position", "bricks")

    def __init__(self) -> None:
        self.call = OUTSIDE
        self.activity = ""  # The part of the training loop that it is in.
        self.next_node = 0  # The first that is in no stretch yet.
        self.stretches: collections.deque[tuple[int, Call]] = collections.deque(maxlen=_MAX_STRETCHES)
        self.position = -1
        # The program's own: each one's name, and at its start whether no step was open, and the count of steps.
        self.bricks: collections.deque[tuple[str, bool, int]] = collections.deque(maxlen=_MAX_BRICKS)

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
