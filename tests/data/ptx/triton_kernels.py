"""Writes the triton_*.ptx beside it. It needs Triton, but no GPU."""
import pathlib
import re

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def grouped_gemm(a, b, c, m, n, k, pitch):
    columns = tl.cdiv(n, 64)
    first_row = tl.program_id(0) // (8 * columns) * 8
    rows_in_group = min(tl.cdiv(m, 64) - first_row, 8)
    within = tl.program_id(0) % (8 * columns)
    i = (first_row + within % rows_in_group) * 64 + tl.arange(0, 64)[:, None]
    j = within // rows_in_group * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + i * pitch + start + tl.arange(0, 32)[None, :], mask=i < m)
        right = tl.load(b + (start + tl.arange(0, 32)[:, None]) * pitch + j, mask=j < n)
        total = tl.dot(left, right, total)
    tl.store(c + i * pitch + j, total.to(tl.float16), mask=(i < m) & (j < n))


@triton.jit
def causal_attention(q, k, v, out, length, group):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    features = tl.arange(0, 16)[None, :]
    own = (tl.program_id(1) * length + rows[:, None]) * 16 + features
    queries = tl.load(q + own)
    most = tl.full((64,), -1e30, tl.float32)
    weight = tl.zeros((64,), tl.float32)
    total = tl.zeros((64, 16), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * 64, 16):
        columns = start + tl.arange(0, 16)
        shared = (tl.program_id(1) // group * length + columns[:, None]) * 16 + features
        scores = tl.dot(queries, tl.trans(tl.load(k + shared)))
        scores = tl.where(columns[None, :] <= rows[:, None], scores, -1e30)
        new_most = tl.maximum(most, tl.max(scores, 1))
        shares, fade = tl.exp2(scores - new_most[:, None]), tl.exp2(most - new_most)
        weight, most = weight * fade + tl.sum(shares, 1), new_most
        total = tl.dot(shares.to(tl.float16), tl.load(v + shared), total * fade[:, None])
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


def write(function, pointers, arch):
    signature = {name: "*fp16" if i < pointers else "i32" for i, name in enumerate(function.arg_names)}
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(function.arg_names) if name != "group"}
    kernel = triton.compile(ASTSource(function, signature, {}, aligned), target=GPUTarget("cuda", arch, 32),
                            options={"num_warps": 4, "num_stages": 3})
    # Line information would make the files twice as long, and name this folder.
    code = re.sub(r"//.*|\.loc\s.*", "", re.split(r"\n\s*\.file", kernel.asm["ptx"])[0])
    lines = (" ".join(line.split()) for line in code.splitlines())
    path = pathlib.Path(__file__).with_name(f"triton_{function.__name__}_{arch}.ptx")
    path.write_text("".join(line + "\n" for line in lines if line))


write(grouped_gemm, 3, 90)
write(causal_attention, 4, 80)
