"""An NVTX client, as that of <brick/brick.h>: the tool stores its functions in tables that it is handed."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, Callable, NoReturn

# NVTX's numbers: the size of each module's table, and the module and slot of each function.
_TABLE_SIZES = {1: 16, 2: 9, 3: 15, 4: 7, 5: 16, 6: 7}
_MARK, _START, _END, _PUSH, _POP = (1, 2), (1, 5), (1, 7), (1, 9), (1, 11)
_DOMAIN_MARK, _DOMAIN_CREATE = (5, 1), (5, 12)
_CALLBACKS, _VERSION_INFO = 1, 3
_VERSION = 3
_NO_PAYLOAD, _UNSIGNED, _SIGNED = 0, 1, 2
_ASCII = 1

_GetModuleTable = CFUNCTYPE(c_int, c_int, POINTER(c_void_p), POINTER(c_uint32))
_SetToolVersion = CFUNCTYPE(None, c_uint32)
_GetExportTable = CFUNCTYPE(c_void_p, c_uint32)


class _Callbacks(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("get_module_table", _GetModuleTable)]


class _VersionInfo(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("version", c_uint32), ("reserved", c_uint32), ("set", _SetToolVersion)]


class _Event(ctypes.Structure):
    _fields_ = [("version", c_uint16), ("size", c_uint16), ("category", c_uint32), ("color_type", c_int32),
                ("color", c_uint32), ("payload_type", c_int32), ("reserved", c_int32), ("payload", c_uint64),
                ("message_type", c_int32), ("message", c_char_p)]


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


class Client:
    """Each call releases the GIL, since it may wait for the GPU or for room."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._slots = {module: (c_void_p * size)() for module, size in _TABLE_SIZES.items()}
        self._tables = {
            module: (c_void_p * (len(slots) + 1))(
                None, *(ctypes.addressof(slots) + i * ctypes.sizeof(c_void_p) for i in range(1, len(slots))))
            for module, slots in self._slots.items()}
        self._exports = {
            _CALLBACKS: _Callbacks(ctypes.sizeof(_Callbacks), _GetModuleTable(self._module_table)),
            _VERSION_INFO: _VersionInfo(ctypes.sizeof(_VersionInfo), _VERSION, 0, _SetToolVersion(lambda _: None))}
        self._export_table = _GetExportTable(
            lambda table: ctypes.addressof(self._exports[table]) if table in self._exports else None)
        if not library.InitializeInjectionNvtx2(self._export_table):
            raise OSError("the NVTX tool declined")

        # With no declared arguments, ctypes passes bytes faster.
        self.push: Callable[[bytes], None] = self._function(_PUSH, None)
        self.pop: Callable[[], None] = self._function(_POP, None)
        self.mark: Callable[[bytes], None] = self._function(_MARK, None)
        self.start: Callable[[bytes], int] = self._function(_START, c_uint64)
        self.end: Callable[[int], None] = self._function(_END, None, c_uint64)
        self._domain_mark = self._function(_DOMAIN_MARK, None, c_void_p, POINTER(_Event))
        self._domain = self._function(_DOMAIN_CREATE, c_void_p)(b"brick")

    def _module_table(self, module: int, table: Any, size: Any) -> int:
        if module not in self._tables:
            return 0
        if table:
            table[0] = ctypes.addressof(self._tables[module])
        if size:
            size[0] = _TABLE_SIZES[module]
        return 1

    def _function(self, slot: tuple[int, int], result: Any, *arguments: Any) -> Any:
        address = self._slots[slot[0]][slot[1]]
        return CFUNCTYPE(result, *arguments)(address) if address else lambda *_: 0

    def send(self, directive: str, value: int | None = None) -> None:
        """A mark in the domain `brick`."""
        kind = _NO_PAYLOAD if value is None else _SIGNED if value < 0 else _UNSIGNED
        event = _Event(_VERSION, ctypes.sizeof(_Event), 0, 0, 0, kind, 0, value or 0, _ASCII, encode(directive))
        self._domain_mark(self._domain, ctypes.byref(event))


def _finish_before_exit(finish: Callable[[], object]) -> None:
    """A forked worker leaves through os._exit, which would cut its recording short."""
    leave = os._exit
    if getattr(leave, "finishes_brick", False):
        return

    def _exit(status: int) -> NoReturn:
        finish()
        leave(status)

    # For pickle.
    _exit.__module__, _exit.__qualname__ = "os", "_exit"
    setattr(_exit, "finishes_brick", True)
    setattr(os, "_exit", _exit)


def _attach() -> Client | None:
    path = os.environ.get("NVTX_INJECTION64_PATH")
    if not path:
        # Other tools' libraries are left to CUDA.
        path = os.environ.get("CUDA_INJECTION64_PATH", "")
        if "libbrick.so" not in path:
            return None
    try:
        library = ctypes.CDLL(path)
        attached = Client(library)
    except (OSError, AttributeError):
        return None
    if finish := getattr(library, "brick_finish", None):
        _finish_before_exit(finish)
    return attached


_attached: list[Client | None] = []


def client() -> Client | None:
    """None if no profiler is attached."""
    if not _attached:
        _attached.append(_attach())
    return _attached[0]
