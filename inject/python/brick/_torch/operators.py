"""Ranges around ATen's operators: those of attention, or all of them."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Sequence
from typing import Any, Callable

from .guest import Undo, complain, hidden, is_aside, nvtx, torch
from .operands import Signature

_ATTENTIONS = ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")

_signatures: dict[Any, Signature] = {}
_libraries: list[Any] = []  # A kernel lasts as long as its library.


def _push(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    try:
        if is_aside():
            return False
        signature = _signatures.get(operator) or _signatures.setdefault(operator, Signature(operator._schema))
        nvtx.push(signature.label(args, kwargs))
        return True
    except Exception as error:
        complain(error)
        return False


def _kernel(operator: Any) -> Callable[..., Any]:
    later_keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    @hidden
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        is_pushed = _push(operator, args, kwargs)
        try:
            return operator.redispatch(keys & later_keys, *args, **kwargs)
        finally:
            if is_pushed:
                nvtx.pop()

    return kernel


def trace_attention() -> None:
    """Wrapping the Python function would break TorchScript, and the tensor subclasses that know it by identity.

    So these are kernels for the dispatcher's last key before the device's, which only factories use.
    """
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    for name in (f"_scaled_dot_product_{kind}{way}" for kind in _ATTENTIONS for way in ("", "_backward")):
        if hasattr(torch.ops.aten, name) and not torch._C._dispatch_has_kernel_for_dispatch_key(
                f"aten::{name}", "BackendSelect"):
            library.impl(name, _kernel(getattr(torch.ops.aten, name).default), "BackendSelect", with_keyset=True)


class _AllOperators(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """The base class's way to hide from torch.compile would import it."""
        return False

    @hidden
    def __torch_dispatch__(self, operator: Any, types: Any, args: Sequence[Any] = (),
                           kwargs: dict[str, Any] | None = None) -> Any:
        kwargs = kwargs or {}
        is_work = isinstance(operator, torch._ops.OpOverload) and operator.namespace not in ("profiler", "prim")
        is_pushed = is_work and _push(operator, args, kwargs)
        try:
            return operator(*args, **kwargs)
        finally:
            if is_pushed:
                nvtx.pop()


def _modes() -> list[Any]:
    return [torch._C._get_dispatch_stack_at(i) for i in range(torch._C._len_torch_dispatch_stack())]


def _leave() -> None:
    if any(isinstance(mode, _AllOperators) for mode in _modes()[-1:]):
        torch._C._pop_torch_dispatch_stack(None)


def trace_this_thread() -> Undo | None:
    """Does nothing where a mode is on already. Autograd's threads inherit it."""
    if _modes():
        return None
    torch._C._push_on_torch_dispatch_stack(_AllOperators())
    return _leave


def trace_all() -> None:
    """The main thread is traced throughout, and the others inside their modules."""
    if threading.current_thread() is threading.main_thread() and trace_this_thread():
        atexit.register(_leave)
