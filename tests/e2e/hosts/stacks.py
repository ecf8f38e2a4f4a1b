"""Calls CUDA from many kinds of Python frame, and prints what `traceback` says of each call's stack."""

import asyncio
import ctypes
import json
import os
import sys
import threading
import traceback

cuda = ctypes.CDLL("libcudart.so.13")
buffer = ctypes.c_void_p()
expected = {}


def stack():
    return [(frame.name, frame.filename, frame.lineno) for frame in reversed(traceback.extract_stack()[:-1])]


def clear():
    """Its size tells one call from another."""
    with lock:
        size = len(expected) + 1
        expected[size] = stack(), cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(size), None)


def generator():
    for _ in range(2):
        yield clear()


def delegating():
    yield from generator()


async def coroutine():
    await asyncio.sleep(0)
    clear()


async def tasks():
    await asyncio.gather(coroutine(), coroutine())
    await coroutine()


def größe_数(depth):
    return größe_数(depth - 1) if depth else clear()


class Model:
    def __call__(self):
        return [clear() for _ in range(2)]

    @property
    def value(self):
        return max(1,
                   clear() or 0,
                   2)


class Built:
    def __init__(self, is_last):
        self.cleared = is_last and clear()


def reload_edited():
    """Each version takes the place of the one before, and differs only in a late line."""
    for lines in range(4):
        scope = {"clear": clear}
        exec(compile("def edited():\n" + " x = 1\n" * 8 + "\n" * lines + " clear()", "edited.py", "exec"), scope)
        scope.pop("edited")()


def main():
    assert cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(4096)) == 0
    for _ in range(3):
        clear()
        clear()
    list(delegating())
    asyncio.run(tasks())
    größe_数(100)
    Model()()
    assert Model().value == 2
    for left in reversed(range(100)):  # The interpreter specializes the call.
        Built(left == 0)
    reload_edited()
    sorted([1, 2], key=lambda _: clear() or 0)
    for lines in range(0, 900, 300):
        exec(compile("\n" * lines + "clear()", f"made_{lines}.py", "exec"))
    # Through native code, and back into Python.
    compare = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: clear() or 0)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)
    threads = [threading.Thread(target=Model()) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    # A child that is forked after CUDA has started records nothing, and goes on unharmed.
    if (child := os.fork()) == 0:
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    clear()
    cuda.cudaDeviceSynchronize()
    print(json.dumps({size: frames for size, (frames, _) in expected.items()}))


lock = threading.Lock()
if sys.argv[1:] == ["forked"] and (worker := os.fork()) != 0:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
main()
