"""Runs a script of tests/gpu/frameworks with PyTorch on the CPU: pretend_cuda.py SCRIPT [TRACE]

Operators launch stand-in kernels on the simulated GPU, and a stand-in for torch.profiler lists those launches, but
for the last MISSED_KERNELS.
"""

import contextlib
import ctypes
import json
import os
import runpy
import sys
from unittest import mock

import torch

import gpu

sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
launches = []
launch = gpu.launch


def listed_launch(name):
    launch(name)
    launches.append(name)


class Graph:
    def replay(self):
        self.launch()
        launches.extend(self.kernels)


@contextlib.contextmanager
def capture(graph, stream):
    first = len(launches)
    with gpu.capture() as graph.launch:
        yield
    graph.kernels = launches[first:]


class Profile:
    def __init__(self, activities):
        assert torch.profiler.ProfilerActivity.CUDA in activities

    def __enter__(self):
        launches.clear()
        # As Kineto does, it takes CUPTI's buffers from a client that is there already.
        self.act(b"start")
        return self

    def __exit__(self, *_):
        self.act(b"stop")

    @staticmethod
    def act(action):
        ctypes.CDLL(os.environ["OWN_PROFILER"]).ActAsProfiler(action)

    def export_chrome_trace(self, path):
        events = [{"ph": "X", "cat": "kernel", "name": name, "ts": index, "dur": 0.5,
                   "args": {"grid": [1, 1, 1], "block": [32, 1, 1]}} for index, name in enumerate(launches)]
        with open(path, "w") as file:
            json.dump({"traceEvents": events[:len(events) - int(os.environ.get("MISSED_KERNELS", 0))]}, file)


gpu.launch = listed_launch
add = torch.Tensor.add_
torch.Tensor.add_ = lambda *args, **kwargs: gpu.launch("add_elementwise_kernel") or add(*args, **kwargs)
gpu.stand_in_for_cuda()
gpu.function(gpu.GEMM)
cuda = mock.Mock(wraps=torch.cuda, is_available=lambda: True, synchronize=gpu.synchronize, Stream=object,
                 stream=contextlib.nullcontext, CUDAGraph=Graph, graph=capture)
torch.profiler.profile = Profile


class Torch:
    """What the script sees. PyTorch itself still knows that it has no CUDA."""

    def __getattr__(self, name):
        return cuda if name == "cuda" else getattr(torch, name)


harness = __import__("harness")
harness.DEVICE = "cpu"
harness.importlib = mock.Mock(wraps=harness.importlib,
                              import_module=lambda name: Torch() if name == "torch" else __import__(name))
runpy.run_path(sys.argv[0], run_name="__main__")
