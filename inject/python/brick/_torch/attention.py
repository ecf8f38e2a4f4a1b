"""Ranges around the fused operators of scaled_dot_product_attention.

Wrapping the Python function would break TorchScript, and the tensor subclasses that know it by identity. So these are
kernels for the dispatcher's last key before the device's, which only factories use.
"""

from __future__ import annotations

from typing import Any, Callable

from .guest import hidden, nvtx, torch
from .operands import Signature

_KINDS = ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")

_library = torch.library.Library("aten", "IMPL")  # A kernel lasts as long as its library.


def _kernel(operator: Any) -> Callable[..., Any]:
    signature = Signature(operator._schema)
    later_keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    @hidden
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        is_pushed = signature.push(args, kwargs)
        try:
            return operator.redispatch(keys & later_keys, *args, **kwargs)
        finally:
            if is_pushed:
                nvtx.pop()

    return kernel


def install() -> None:
    for name in (f"_scaled_dot_product_{kind}{way}" for kind in _KINDS for way in ("", "_backward")):
        if hasattr(torch.ops.aten, name) and not torch._C._dispatch_has_kernel_for_dispatch_key(
                f"aten::{name}", "BackendSelect"):
            _library.impl(name, _kernel(getattr(torch.ops.aten, name).default), "BackendSelect", with_keyset=True)
