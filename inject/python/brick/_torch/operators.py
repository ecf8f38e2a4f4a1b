"""A range around each operator that does work of its own.

A TorchDispatchMode would be simpler, but under one PyTorch takes other formulas for some operators, whose last bits
differ, and cannot construct some tensor subclasses. So these are kernels for a dispatch key that PyTorch keeps for its
tests, and that each traced thread turns on. Autograd's threads inherit it.
"""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any, Callable, Iterable

from .._startup import once_imported
from .guest import Undo, around, hidden, nvtx, torch, transparent
from .operands import Signature

_C = torch._C
_KEY_NAME = "TESTING_ONLY_GenericMode"
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_ONLY_KEY = _C.DispatchKeySet(_KEY)
_LATER_KEYS = _C._dispatch_keyset_full_after(_KEY)
# Their handlers call the operator again, with the tensors that it really gets.
_RECALLING_KEYS = (_C.DispatchKey.Python, _C.DispatchKey.AutocastCUDA, _C.DispatchKey.AutocastCPU)
_NO_WORK = ("profiler::", "prim::", "prims::", "aten::empty", "aten::new_empty", "aten::_unsafe_view", "aten::lift",
            "aten::set_", "aten::resize_", "aten::record_stream", "aten::sym_", "aten::is_")
_AHEAD_OF_TIME = "torch._dynamo.aot_compile"
# TorchScript's tracer names its values, and gives them source lines, from the innermost Python frame.
_JIT_TRACERS = ((_C, "_create_graph_by_tracing"), (_C, "_create_function_from_trace"),
                (_C, "_create_function_from_trace_with_dict"), (_C.ScriptModule, "_create_method_from_trace"),
                (_C.ScriptModule, "_create_method_from_trace_with_dict"))


class _Operator:
    def __init__(self, name: str) -> None:
        namespace, _, rest = name.partition("::")
        base, _, overload = rest.partition(".")
        self._operator = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
        schema = self._operator._schema
        self._signature = Signature(schema)
        self._tensor_places = [place for place, argument in enumerate(schema.arguments)
                               if isinstance(argument.type, _C.TensorType) and not argument.kwarg_only]
        # What ATen's operators call is part of them.
        self._is_leaf = namespace == "aten"

    def _pass_on(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for place in self._tensor_places:
            # The 2 of `x + 2` arrives as a number, which only a whole new call can make a tensor again.
            if not isinstance(args[place], torch.Tensor) and args[place] is not None:
                with _C._ExcludeDispatchKeyGuard(_ONLY_KEY), _C.DisableTorchFunction():
                    return self._operator(*args, **kwargs)
        return self._operator._handle.redispatch_boxed(keys & _LATER_KEYS, *args, **kwargs)

    def call(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(map(keys.has, _RECALLING_KEYS)) or not self._signature.push(args, kwargs):
            return self._pass_on(keys, args, kwargs)
        try:
            if not self._is_leaf:
                return self._pass_on(keys, args, kwargs)
            with _C._ExcludeDispatchKeyGuard(_ONLY_KEY):
                return self._pass_on(keys, args, kwargs)
        finally:
            nvtx.pop()


def _kernel(name: str) -> Callable[..., Any]:
    operator = functools.cache(functools.partial(_Operator, name))

    @hidden
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        return operator().call(keys, args, kwargs)

    return kernel


def _does_work(name: str) -> bool:
    """Views do none, and ATen's composite operators only call others."""
    if name.startswith(_NO_WORK) or not _C._dispatch_has_kernel(name):
        return False
    if not name.startswith("aten::"):
        return True
    base, _, overload = name.partition(".")
    aliases = [result.alias_info for result in _C._get_schema(base, overload).returns]
    return not (_C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
                or any(alias is not None and not alias.is_write for alias in aliases))


class _Kernels:
    def __init__(self) -> None:
        self._libraries = {"_": torch.library.Library("_", "IMPL")}  # A kernel lasts as long as its library.
        self._libraries["_"].fallback(torch.library.fallthrough_kernel, _KEY_NAME)
        self._seen: set[str] = set()
        self._module_count = 0
        # torch.cond and its like have a dispatcher of their own, in Python.
        torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
        for operator in torch._ops._higher_order_ops.values():
            operator.fallthrough(_KEY)

    def add_new(self) -> None:
        """An import may have defined more operators."""
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        names = set(_C._dispatch_get_all_op_names()) - self._seen
        self._seen |= names
        for name in filter(_does_work, names):
            namespace = name.partition("::")[0]
            if namespace not in self._libraries:
                self._libraries[namespace] = torch.library.Library(namespace, "IMPL")
            self._libraries[namespace].impl(name, _kernel(name), _KEY_NAME, with_keyset=True)


def _stop_tracing(*args: Any) -> Undo:
    was_excluded = _C._dispatch_tls_is_dispatch_key_excluded(_KEY)
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, True)
    return functools.partial(_C._dispatch_tls_set_dispatch_key_excluded, _KEY, was_excluded)


def _stay_out_of(functions: Iterable[tuple[object, str]]) -> None:
    for owner, name in functions:
        if hasattr(owner, name):
            setattr(owner, name, around(getattr(owner, name), _stop_tracing))


def _stay_out_of_saved_guards() -> None:
    """A function compiled ahead of time is guarded on the dispatch keys, which must be those of a run without brick."""
    module = sys.modules[_AHEAD_OF_TIME]
    compiled = getattr(module, "AOTCompiledFunction", None)
    _stay_out_of(((module, "aot_compile_fullgraph"), (compiled, "__post_init__"), (compiled, "guard_check")))


def install() -> Callable[[], None]:
    """Traces this thread and those that Python starts later, and returns the function that traces any other."""
    kernels = _Kernels()
    run_thread = getattr(threading.Thread, "_bootstrap_inner")

    # Compiled code is guarded on a thread's keys, so threads that differ in them would each compile it.
    @functools.wraps(run_thread)
    @transparent
    def run_traced_thread(self: threading.Thread) -> None:
        _C._dispatch_tls_set_dispatch_key_included(_KEY, True)
        run_thread(self)

    def trace_this_thread() -> None:
        kernels.add_new()
        _C._dispatch_tls_set_dispatch_key_included(_KEY, True)

    _stay_out_of(_JIT_TRACERS)
    once_imported(_AHEAD_OF_TIME, _stay_out_of_saved_guards)
    setattr(threading.Thread, "_bootstrap_inner", run_traced_thread)
    trace_this_thread()
    return trace_this_thread
