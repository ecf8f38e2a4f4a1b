"""Logs a torch tensor or a buffer, as dense memory of a type that the profiler reads."""

from __future__ import annotations

import array
import contextlib
import ctypes
import struct
import sys
from collections.abc import Sequence
from typing import Any

from ._nvtx import Client

_MAX_RANK = 8
_TORCH_TYPES = {"torch.float32": "f32", "torch.float16": "f16", "torch.bfloat16": "bf16", "torch.float64": "f64",
                "torch.int32": "i32", "torch.int8": "i8"}
_BUFFER_TYPES = {"f": "f32", "e": "f16", "d": "f64", "i": "i32", "b": "i8"}


def _send(client: Client, dtype: str, shape: Sequence[int], address: int, fields: str) -> None:
    sizes = list(shape) or [1]
    while len(sizes) > _MAX_RANK:
        sizes[:2] = [sizes[0] * sizes[1]]
    client.send(f"tensor dtype={dtype} shape={'x'.join(map(str, sizes))}{fields}", address)


def _log_buffer(client: Client, view: memoryview, fields: str) -> None:
    code = view.format.lstrip("@")
    data = view.tobytes()
    if code not in _BUFFER_TYPES:
        try:
            data = array.array("d", (value for (value,) in struct.iter_unpack(view.format, data))).tobytes()
        except (struct.error, TypeError, ValueError):
            raise TypeError(f"a buffer of format '{view.format}' does not hold real numbers") from None
    address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
    _send(client, _BUFFER_TYPES.get(code, "f64"), view.shape or (), address, fields)


def _dense(torch: Any, tensor: Any) -> Any:
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    if str(tensor.dtype) not in _TORCH_TYPES:
        tensor = tensor.to(torch.float64 if tensor.element_size() > 2 else torch.float32)
    return tensor.contiguous()


def _log_torch(client: Client, torch: Any, tensor: Any, fields: str) -> None:
    # The copies are no part of the program, so autograd and its modes do not see them.
    with contextlib.ExitStack() as guards:
        for guard in (torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch, torch.no_grad):
            guards.enter_context(guard())
        if not tensor.is_cuda:
            dense = _dense(torch, tensor)
        else:
            guards.enter_context(torch.cuda.device(tensor.device))
            fields = f" stream={torch.cuda.current_stream().cuda_stream}{fields}"
            # In a capture the profiler only notes that it was skipped, and a copy would join the graph.
            dense = tensor if torch.cuda.is_current_stream_capturing() else _dense(torch, tensor)
        _send(client, _TORCH_TYPES.get(str(dense.dtype), "i8"), dense.shape, dense.data_ptr(), fields)


def has_values(torch: Any, tensor: Any) -> bool:
    """Whether a torch tensor's values lie in its own memory, as those of a sparse, meta or traced one do not."""
    return bool((tensor.is_cpu or tensor.is_cuda) and tensor.layout is torch.strided
                and not (tensor.is_nested or tensor.is_quantized or torch._C._get_tracing_state())
                and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
                and not torch._C._are_functorch_transforms_active()
                and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
                and not torch._is_functional_tensor(tensor))


def log(client: Client, name: str, tensor: Any, owner: str = "") -> None:
    """`owner` is the field that attaches it to a span or a marker."""
    fields = f"{owner} name={name}"
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        with memoryview(tensor) as view:
            _log_buffer(client, view, fields)
    elif has_values(torch, tensor):
        _log_torch(client, torch, tensor, fields)
    else:
        # With no address, the run lists it as skipped.
        _send(client, "f32", (), 0, fields)
