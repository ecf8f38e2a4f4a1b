"""PTX that is not the code that ran, as in a library with cubins for each GPU and PTX only for the newest."""

import pytest

from conftest import BRICKCTL, nvcc

SOURCE = """
extern "C" __global__ void everywhere(float* x) { x[threadIdx.x] *= 3; }
extern "C" __global__ void only_on_hopper(float* x) {
#if __CUDA_ARCH__ == 900
  x[threadIdx.x] *= 3;
#endif
}
int main() {
  float* x = nullptr;
  cudaMalloc(&x, 1024);
  everywhere<<<1, 256>>>(x);
  only_on_hopper<<<1, 256>>>(x);
  return cudaDeviceSynchronize();
}"""


def rows_with_ptx_for(box, arch):
    (box.folder / "program.cu").write_text(SOURCE)
    program = nvcc(box.folder / "program.cu", box.folder / "program", "-cudart=shared",
                   "-gencode=arch=compute_90,code=sm_90", f"-gencode=arch=compute_{arch},code=compute_{arch}")
    assert box.run(BRICKCTL, "run", "--", program, sim="kernel_ns=10000").returncode == 0
    report = box.report()
    return {row["name"]: row for row in report["intensity"]}, report["roofline"]["known_percent"]


def test_the_gpus_own_ptx_is_exact(box):
    rows, known = rows_with_ptx_for(box, 90)
    assert [(row["flops"], row["macro_bytes"], row["sampled"]) for row in rows.values()] == [(256, 2048, False)] * 2
    assert known == 100


def test_a_newer_gpus_is_an_estimate_and_an_empty_body_is_unknown(box):
    rows, known = rows_with_ptx_for(box, 120)
    assert (rows["everywhere"]["flops"], rows["everywhere"]["sampled"]) == (256, True)
    assert (rows["only_on_hopper"]["flops"], rows["only_on_hopper"]["macro_bytes"]) == (None, None)
    assert known == pytest.approx(50)
    assert "its PTX is for sm_120" in box.text("roofline", "--json")
