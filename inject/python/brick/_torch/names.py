"""Finds a module's attribute path, and the place where it is written."""

from __future__ import annotations

import inspect
import itertools
import sys
import weakref
from typing import Any, NamedTuple

from .guest import torch

# The attributes under which wrappers keep a model. Leaving them out gives it the same names with and without them.
_WRAPPED = frozenset(("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"))
_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


class Place(NamedTuple):
    model: str  # The class of the module that the path starts from.
    path: str


# By id, since a module may define equality.
_places: dict[int, tuple[weakref.ref[Any], Place]] = {}
# The models of each class that have been called, by their numbers.
_models: dict[str, weakref.WeakValueDictionary[int, Any]] = {}


def parts_of(module: Any) -> dict[str, Any]:
    parts: dict[str, Any] = vars(module).get("_modules") or {}
    return parts


def _remember(module: Any, place: Place) -> None:
    key, places = id(module), _places
    places[key] = (weakref.ref(module, lambda _: places.pop(key, None)), place)


def _walk(root: Any) -> dict[int, tuple[Any, str]]:
    """A module that is in two places has the first one's path."""
    found: dict[int, tuple[Any, str]] = {}
    waiting = [(root, place_of(root).path)]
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


def is_known(module: Any) -> bool:
    return id(module) in _places


def place_of(module: Any) -> Place:
    """A module that is in no known model is its own."""
    known = _places.get(id(module))
    return Place(type(module).__name__, "") if known is None else known[1]


def _sliced_parts(module: Any) -> list[Any]:
    """Its parts, if it may be a slice of a Sequential: a new one around some of the same modules."""
    return list(parts_of(module).values()) if isinstance(module, torch.nn.Sequential) else []


def _is_slice(module: Any) -> bool:
    parts = _sliced_parts(module)
    return bool(parts) and not is_known(module) and all(place_of(part).path for part in parts)


def find_place(module: Any) -> None:
    """Places it in the outermost running module that holds it, which may be itself. A slice gets no place."""
    if _is_slice(module):
        return
    callers = [caller for caller in _callers() if caller is not module]
    parts = _sliced_parts(module)
    for root in (*callers, module):
        found = _walk(root)
        if id(module) in found or (parts and all(id(part) in found for part in parts)):
            model = place_of(root).model
            # A container that a running model makes for one call renames none of that model's parts.
            is_borrowing = root is module and bool(callers)
            for part, path in found.values():
                if not (is_borrowing and place_of(part).path):
                    _remember(part, Place(model, path))
            return


def model_name(module: Any) -> str:
    """Its class, numbered if others of that class were called first and still exist."""
    name = type(module).__name__
    models = _models.setdefault(name, weakref.WeakValueDictionary())
    number = next((number for number, model in models.items() if model is module), None)
    if number is None:
        number = next(number for number in itertools.count(1) if number not in models)
        models[number] = module
    return name if number == 1 else f"{name} ({number})"


def source_field(module: Any) -> str:
    """Where its `forward` is defined, as a field of a range's name."""
    forward = inspect.getattr_static(type(module), "forward", None)
    function = inspect.unwrap(forward) if inspect.isfunction(forward) else None
    if not inspect.isfunction(function):
        return ""
    code = function.__code__
    return f", source = {code.co_filename}:{code.co_firstlineno} {function.__qualname__.rpartition('>.')[2]}"
