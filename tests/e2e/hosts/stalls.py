"""A loop whose GPU waits for the host in one way: stalls.py WAY. It prints how long the host was in it."""

import ctypes
import gc
import hashlib
import os
import sys
import threading
import time

STEPS, STALL_S = 25, 0.04
ZEROS = bytes(20_000_000)
cuda = ctypes.CDLL("libcudart.so.13")
buffer = ctypes.c_void_p()


def compute(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(200))


def running():
    compute(STALL_S)


def sleep():
    time.sleep(STALL_S)  # sleep


def io():
    reader, writer = os.pipe()
    threading.Timer(STALL_S, os.write, (writer, b"x")).start()
    os.read(reader, 1)  # io


def lock():
    held = threading.Lock()
    held.acquire()
    threading.Timer(STALL_S, held.release).start()
    held.acquire()  # lock


def gil():
    sys.setswitchinterval(1)
    threading.Thread(target=compute, args=(STALL_S,)).start()  # gil


def collect():
    gc.collect()  # collect


def beside_a_collector():
    """It hashes without the GIL, while another thread collects."""
    collector = threading.Timer(0.002, gc.collect)
    collector.start()
    hashlib.md5(ZEROS)  # beside
    collector.join()


def no_core():
    compute(STALL_S)


def crowd_one_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    parent = os.getpid()
    for _ in range(4):
        if os.fork() == 0:
            while os.getppid() == parent:
                pass
            os._exit(0)


def main():
    way = globals()[sys.argv[1]]
    kept = [[[]] for _ in range(500_000 if way in (collect, beside_a_collector) else 0)]
    assert cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(4096)) == 0
    if way is no_core:
        crowd_one_core()
    spent = 0
    for _ in range(STEPS):
        cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(64), None)
        start = time.perf_counter()
        way()
        spent += time.perf_counter() - start
        time.sleep(STALL_S / 4)  # A smaller wait beside it.
    cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(64), None)
    cuda.cudaDeviceSynchronize()
    print(spent, len(kept))


main()
