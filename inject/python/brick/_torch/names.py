"""Finds a module's attribute path, and the place where it is written."""

from __future__ import annotations

import inspect
import sys
import weakref
from typing import Any

from .guest import torch

# The attributes under which wrappers keep a model. Leaving them out gives it the same names with and without them.
_WRAPPED = frozenset(("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"))
_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)

# By id, since a module may define equality.
_paths: dict[int, tuple[weakref.ref[Any], str]] = {}


def parts_of(module: Any) -> dict[str, Any]:
    parts: dict[str, Any] = vars(module).get("_modules") or {}
    return parts


def _remember(module: Any, path: str) -> None:
    key, paths = id(module), _paths
    paths[key] = (weakref.ref(module, lambda _: paths.pop(key, None)), path)


def _walk(root: Any) -> dict[int, tuple[Any, str]]:
    """A module that is in two places has the first one's path."""
    found: dict[int, tuple[Any, str]] = {}
    waiting = [(root, known_path(root) or "")]
    while waiting:
        module, path = waiting.pop()
        if module is None or id(module) in found:
            continue
        found[id(module)] = (module, path)
        for name, part in reversed(list(parts_of(module).items())):
            is_wrapped = name in _WRAPPED or (name == "module" and isinstance(module, _PARALLEL))
            waiting.append((part, path if is_wrapped else f"{path}.{name}" if path else name))
    return found


def _callers() -> list[Any]:
    """The modules whose methods are running, outermost first. Such a method may be `generate`, or `forward` itself."""
    found = {}
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_argcount > 0 and frame.f_code.co_varnames[0] == "self":
            caller = frame.f_locals.get("self")
            if issubclass(type(caller), torch.nn.Module):
                found[id(caller)] = caller
        frame = frame.f_back
    return list(reversed(found.values()))


def known_path(module: Any) -> str | None:
    known = _paths.get(id(module))
    return None if known is None else known[1]


def find_path(module: Any) -> str:
    """Its path in the outermost running module that holds it, which is empty if that is itself."""
    for root in (*_callers(), module):
        found = _walk(root)
        if id(module) in found:
            for part, path in found.values():
                _remember(part, path)
            break
    return known_path(module) or ""


def source_field(module: Any) -> str:
    """Where its `forward` is defined, as a field of a range's name."""
    forward = inspect.getattr_static(type(module), "forward", None)
    function = inspect.unwrap(forward) if inspect.isfunction(forward) else None
    if not inspect.isfunction(function):
        return ""
    code = function.__code__
    return f", source = {code.co_filename}:{code.co_firstlineno} {function.__qualname__.rpartition('>.')[2]}"
