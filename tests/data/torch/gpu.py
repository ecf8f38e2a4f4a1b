"""Launches kernels on the simulated GPU, for which any name is a kernel."""

import contextlib
import ctypes
import functools

import torch

GEMM = "ampere_sgemm_128x64_tn"
driver = ctypes.CDLL("libcuda.so.1")
stream = ctypes.c_void_p()


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


@functools.cache
def function(name):
    call("cuInit", 0)
    if not stream:
        call("cuStreamCreate", ctypes.byref(stream), 0)
    handle = ctypes.c_void_p()
    call("cuModuleGetFunction", ctypes.byref(handle), None, name.encode())
    return handle


def launch(name):
    call("cuLaunchKernel", function(name), 1, 1, 1, 32, 1, 1, 0, stream, None, None)


def synchronize():
    call("cuCtxSynchronize")


@contextlib.contextmanager
def capture():
    """Yields a function that replays what was launched inside."""
    function(GEMM)
    graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuStreamBeginCapture_v2", stream, 0)
    yield lambda: call("cuGraphLaunch", executable, stream)
    call("cuStreamEndCapture", stream, ctypes.byref(graph))
    call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_uint64(0))


_KERNELS = {"addmm": GEMM, "mm": GEMM, "native_layer_norm": "vectorized_layer_norm_kernel",
            "native_layer_norm_backward": "layer_norm_grad_input_kernel", "embedding": "indexSelectLargeIndex",
            "gelu": "gelu_elementwise_kernel", "convolution": "implicit_convolve_sgemm",
            "native_batch_norm": "batch_norm_kernel", "native_group_norm": "group_norm_kernel",
            "addcdiv_": "addcdiv_elementwise_kernel"}
_ATTENTIONS = {"_scaled_dot_product_flash_attention_for_cpu": "flash_fwd_kernel",
               "_scaled_dot_product_flash_attention_for_cpu_backward": "flash_bwd_kernel"}
library = torch.library.Library("aten", "IMPL")


def stand_in_for_cuda():
    """From now on, each of the main CPU operators launches a kernel too, from where its CUDA version would."""
    def wrap(name, kernel):
        original = torch.library.get_kernel(f"aten::{name}", "CPU")

        def run(keys, *args, **kwargs):
            launch(kernel)
            return original.call_boxed(keys, *args, **kwargs)

        library.impl(name, run, "CPU", with_keyset=True, allow_override=True)

    for name, kernel in {**_KERNELS, **_ATTENTIONS}.items():
        wrap(name, kernel)
