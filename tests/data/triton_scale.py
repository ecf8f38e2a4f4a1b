"""Compiles two variants of one Triton kernel, with no GPU. Run it in this folder to renew them."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def scale(x, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n)
    tl.store(x + i, values * factor, mask=i < n)


for block in (128, 256):
    signature = {"x": "*fp32", "factor": "fp32", "n": "i32", "BLOCK": "constexpr"}
    kernel = triton.compile(ASTSource(scale, signature, {"BLOCK": block}), target=GPUTarget("cuda", 90, 32))
    Path(f"triton_scale_{block}.cubin").write_bytes(kernel.asm["cubin"])
