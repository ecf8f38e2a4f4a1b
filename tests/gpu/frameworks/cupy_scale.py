"""Launches a kernel that NVRTC compiles, and some of CuPy's own."""

import harness

COUNT, THREADS = 1 << 20, 256

cupy = harness.require("cupy")
kernel = cupy.RawKernel("""
extern "C" __global__ void scale_vector(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 0.5f; }
""", "scale_vector")
vector = cupy.ones(COUNT, dtype=cupy.float32)


def step() -> None:
    kernel((COUNT // THREADS,), (THREADS,), (vector,))
    (vector + vector).sum()


harness.measure(step, cupy.cuda.runtime.deviceSynchronize)
print("launched:", harness.STEPS, "scale_vector")
