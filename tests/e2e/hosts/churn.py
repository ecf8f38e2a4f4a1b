"""Starts and ends threads, and makes and frees code, while it calls CUDA: churn.py SECONDS.

It checks its own results and descriptors, and prints the signals that it got.
"""

import ctypes
import os
import signal
import sys
import threading
import time

cuda = ctypes.CDLL("libcudart.so.13")
buffer = ctypes.c_void_p()
signals = []
SOURCE = """
def made_{0}(depth):
    return made_{0}(depth - 1) + 1 if depth else work() + sum(value for value in range(2000))
"""


def work():
    return cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(8), None)


def short_life(number, results):
    names = {"work": work}
    exec(compile("\n" * number + SOURCE.format(number), f"made_{number}.py", "exec"), names)
    results.append(names[f"made_{number}"](number * 7) - number * 7)
    time.sleep(number % 3 / 1000)
    names.clear()


def main():
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV, signal.SIGBUS,
                                            signal.SIGCHLD, signal.SIGTERM}:
        signal.signal(number, lambda number, _: signals.append(number))
    assert cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(4096)) == 0
    first_free = os.dup(0)
    os.close(first_free)
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        results = []
        threads = [threading.Thread(target=short_life, args=(number, results)) for number in range(40)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert results == [sum(range(2000))] * 40
        cuda.cudaDeviceSynchronize()
        os.close(free := os.dup(0))
        assert free == first_free
    print("done", signals, flush=True)


main()
