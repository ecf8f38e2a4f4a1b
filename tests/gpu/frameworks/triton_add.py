"""Launches a Triton kernel, whose PTX is inside its cubin."""

import importlib
from typing import Any

import harness

COUNT, BLOCK = 1 << 20, 1024

torch = harness.require("torch")
triton = harness.require("triton")
tl: Any = importlib.import_module("triton.language")


# Triton reads a kernel's annotations as its own types.
def add_vectors(out, x, y, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets) + tl.load(y + offsets))


kernel = triton.jit(add_vectors)
vectors = [torch.ones(COUNT, device=harness.DEVICE) for _ in range(3)]
harness.measure(lambda: kernel[(COUNT // BLOCK,)](*vectors, BLOCK=BLOCK), torch.cuda.synchronize)
print("launched:", harness.STEPS, "add_vectors")
print("work: add_vectors", COUNT, 3 * 4 * COUNT)
