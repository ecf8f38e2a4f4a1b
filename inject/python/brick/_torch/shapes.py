"""States a standard module's call as the ATen operator that it stands for, which the roofline can count."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

from .._nvtx import encode
from .guest import torch
from .operands import TYPE_NAMES

_MAX_LABELS = 256

_Tensor = torch.Tensor
_Parameter = torch.nn.Parameter
_is_jit_tracing = torch._C._get_tracing_state
_is_transformed = torch._C._are_functorch_transforms_active
_may_autocast = torch._C._is_any_autocast_enabled


class _Operator(NamedTuple):
    name: str
    sizes: Sequence[Sequence[int]]
    dtypes: Sequence[Any]
    values: str = ""


def _autocast_dtype(x: Any) -> Any:
    device = x.device.type
    is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_on and x.dtype is not torch.float64 else x.dtype


def _linear(module: Any, x: Any, weight: Any) -> _Operator:
    """The bias is left out, as it is by PyTorch's own count of FLOPs."""
    size = (module.out_features, module.in_features) if weight is None else weight.shape
    return _Operator("linear", [x.shape, size], [_autocast_dtype(x)] * 2)


def _convolution(module: Any, x: Any, weight: Any) -> _Operator:
    batched = x.shape if x.dim() == weight.dim() else (1, *x.shape)
    if module.transposed:
        name, padding = "conv_transpose", list(module.padding)
        last = f"{list(module.output_padding)}, {module.groups}, {list(module.dilation)}"
    else:
        # The two sides differ with padding="same".
        sides = module._reversed_padding_repeated_twice[::-1]
        name, padding = "conv", [(a + b) / 2 for a, b in zip(sides[::2], sides[1::2])]
        last = f"{list(module.dilation)}, {module.groups}"
    return _Operator(f"{name}{weight.dim() - 2}d", [batched, weight.shape], [_autocast_dtype(x)] * 2,
                     f", values = [, , , {list(module.stride)}, {padding}, {last}]")


def _embedding(module: Any, x: Any, weight: Any) -> _Operator:
    return _Operator("embedding", [weight.shape, x.shape], [weight.dtype, x.dtype])


def _norm(name: str) -> _Describe:
    def describe(module: Any, x: Any, weight: Any) -> _Operator:
        tensors = [t for t in (x, weight, module._parameters.get("bias")) if t is not None]
        return _Operator(name, [t.shape for t in tensors], [t.dtype for t in tensors])
    return describe


_Describe = Callable[[Any, Any, Any], _Operator]
_nn = torch.nn
_NORMS = {_nn.LayerNorm: "layer_norm", _nn.RMSNorm: "rms_norm", _nn.GroupNorm: "group_norm",
          _nn.BatchNorm2d: "batch_norm", _nn.InstanceNorm2d: "instance_norm"}
_WEIGHTED: dict[Any, _Describe] = {
    _nn.Linear: _linear, _nn.Embedding: _embedding,
    **{getattr(_nn, f"{kind}{rank}d"): _convolution for kind in ("Conv", "ConvTranspose") for rank in (1, 2, 3)}}
# By `forward`, since a subclass that replaces it may do anything.
_BY_FORWARD = {**{kind.forward: (describe, describe is not _linear) for kind, describe in _WEIGHTED.items()},
               **{kind.forward: (_norm(name), False) for kind, name in _NORMS.items()}}
# Most language models bring their own.
_BY_NAME = {"rmsnorm": (_norm("rms_norm"), True), "layernorm": (_norm("layer_norm"), True)}


class Labels:
    """The names of one module's ranges, by the shapes and types of its call."""

    def __init__(self, plain: bytes, describe: _Describe, needs_weight: bool) -> None:
        self._plain = plain
        self._describe = describe
        self._needs_weight = needs_weight
        self._known: dict[tuple[Any, ...], bytes] = {}

    @staticmethod
    def of(module: Any, plain: bytes) -> Labels | None:
        kind = type(module)
        rule = _BY_FORWARD.get(inspect.getattr_static(kind, "forward", None))
        if rule is None:
            rule = next((rule for end, rule in _BY_NAME.items() if kind.__name__.lower().endswith(end)), None)
        is_python = isinstance(vars(module).get("_parameters"), dict)
        return Labels(plain, *rule) if rule is not None and is_python else None

    def label(self, module: Any, x: Any) -> bytes:
        # The attribute `weight` may be computed, and asking a tracer's value for its shape would be traced.
        weight = module._parameters.get("weight")
        if type(x) is not _Tensor or x.is_nested or _is_jit_tracing() or _is_transformed():
            return self._plain
        key: tuple[Any, ...]
        if type(weight) is _Parameter:
            key = (x.shape, x.dtype, weight.shape, weight.dtype, _may_autocast() and _autocast_dtype(x))
        elif weight is None and not self._needs_weight:
            key = (x.shape, x.dtype, _may_autocast() and _autocast_dtype(x))
        else:
            return self._plain
        label = self._known.get(key)
        if label is None:
            if len(self._known) == _MAX_LABELS:
                self._known.clear()
            name, sizes, dtypes, values = self._describe(module, x, weight)
            types = ", ".join([TYPE_NAMES.get(dtype, "") for dtype in dtypes])
            label = self._known[key] = self._plain + encode(
                f", op = aten::{name}, sizes = {[list(size) for size in sizes]}, types = [{types}]{values}")
        return label
