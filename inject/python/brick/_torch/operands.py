"""Writes an operator's arguments as the fields of a range's name, with the words of PyTorch's own traces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .guest import complain, is_aside, nvtx, torch

_MAX_LIST = 64

TYPE_NAMES: dict[Any, str] = {
    torch.float32: "float", torch.float64: "double", torch.float16: "c10::Half", torch.bfloat16: "c10::BFloat16",
    torch.float8_e4m3fn: "c10::Float8_e4m3fn", torch.float8_e5m2: "c10::Float8_e5m2", torch.int64: "long int",
    torch.int32: "int", torch.int16: "short int", torch.int8: "signed char", torch.uint8: "unsigned char",
    torch.bool: "bool"}
_SCALAR_TYPES = {torch.float16: "5", torch.float32: "6", torch.bfloat16: "15"}
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def _is_dense(value: Any) -> bool:
    """A subclass's shape may be that of all ranks together."""
    return type(value) in _PLAIN and value.layout is torch.strided and not value.is_nested


def _columns(value: Any) -> tuple[str, str, str, str]:
    """Its sizes, type, strides and value. A fraction, such as a learning rate, would make each name a new one."""
    kind = type(value)
    if kind is int or kind is bool or (kind is float and value.is_integer()):
        return "[]", "", "[]", str(value)
    if _is_dense(value):
        return str(list(value.shape)), TYPE_NAMES.get(value.dtype, ""), str(list(value.stride())), ""
    if kind is list and len(value) <= _MAX_LIST:
        if all(type(item) in (int, bool) for item in value):
            return "[]", "", "[]", str(value)
        if all(map(_is_dense, value)):
            return str([list(item.shape) for item in value]), "", str([list(item.stride()) for item in value]), ""
    return "[]", "", "[]", _SCALAR_TYPES.get(value, "") if kind is torch.dtype else ""


class Signature:
    def __init__(self, schema: Any) -> None:
        self._name: str = schema.name
        self._defaults = [(argument.name, argument.default_value) for argument in schema.arguments]

    def _label(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bytes:
        values = [*args, *[kwargs.get(name, default) for name, default in self._defaults[len(args):]]]
        if not values or any(isinstance(value, torch.Tensor) and not _is_dense(value) for value in values):
            return self._name.encode()
        sizes, types, strides, scalars = map(", ".join, zip(*map(_columns, values)))
        fields = f"sizes = [{sizes}], types = [{types}], strides = [{strides}], values = [{scalars}]"
        return f"{self._name}, {fields}".encode()

    def push(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """Whether it opened the call's range."""
        try:
            if is_aside():
                return False
            nvtx.push(self._label(args, kwargs))
            return True
        except Exception as error:
            complain(error)
            return False
