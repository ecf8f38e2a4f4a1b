"""FLOPs and bytes from shapes and from a run's PTX, and their place under a roof."""

import re
from xml.etree import ElementTree

import pytest

from conftest import BRICKCTL, nvcc
from made_up import ADD, FLASH, GEMM, Trace, report_on

A100 = "NVIDIA A100-SXM4-80GB"
HALF = "c10::Half"
CONV = "sm80_xmma_fprop_implicit_gemm_f16f16"


def operator(trace, name, sizes, values=None, element=HALF):
    arguments = {"Input Dims": sizes, "Input type": [element if size else "Scalar" for size in sizes]}
    return trace.range(name, "cpu_op", **arguments, **({"Concrete Inputs": values} if values else {}))


def rows_of(report):
    return {row["short_name"]: row for row in report["intensity"]}


def gemms(duration, sizes=([4096, 4096], [4096, 4096]), device=A100, **launch):
    trace = Trace(device=device)
    for _ in range(12):
        with operator(trace, "aten::mm", list(sizes)):
            trace.kernel(GEMM, duration, **launch)
    return trace


QKV = [[2, 8, 128, 64], [2, 2, 128, 64], [2, 2, 128, 64]]
ATTENTION_BYTES = 2 * (2 * 2 * 8 + 2 * 2 * 2) * 128 * 64
IMAGE = [[8, 16, 32, 32], [64, 4, 3, 3]]


@pytest.mark.parametrize("name, sizes, values, kernel, flops, size", [
    ("aten::mm", [[10, 20], [20, 30]], None, GEMM, 2 * 10 * 20 * 30, 2 * (200 + 600 + 300)),
    ("aten::addmm", [[30], [10, 20], [20, 30]], None, GEMM, 2 * 10 * 20 * 30 + 300, 2 * (30 + 200 + 600 + 300)),
    ("aten::bmm", [[4, 10, 20], [4, 20, 30]], None, GEMM, 4 * 2 * 10 * 20 * 30, 4 * 2 * (200 + 600 + 300)),
    ("aten::linear", [[2, 5, 20], [30, 20], []], None, GEMM, 2 * 10 * 20 * 30, 2 * (200 + 600 + 300)),
    ("aten::scaled_dot_product_attention", QKV + [[]] * 3, [""] * 4 + ["0.", "False"], FLASH,
     4 * 2 * 8 * 128 * 128 * 64, ATTENTION_BYTES),
    ("aten::scaled_dot_product_attention", QKV + [[]] * 3, [""] * 4 + ["0.", "True"], FLASH,
     2 * 2 * 8 * 128 * 128 * 64, ATTENTION_BYTES),
    ("aten::cudnn_convolution", IMAGE + [[]] * 4, ["", "", "[1, 1]", "[2, 2]", "[1, 1]", "4"], CONV,
     2 * 8 * 64 * 16 * 16 * 36, 2 * (8 * 16 * 32 * 32 + 64 * 36 + 8 * 64 * 16 * 16)),
    ("aten::convolution_backward", [[8, 64, 16, 16]] + IMAGE + [[]] * 8, [""] * 10 + ["[True, True, False]"], CONV,
     4 * 8 * 64 * 16 * 16 * 36, 2 * (2 * 8 * 16 * 32 * 32 + 2 * 64 * 36 + 8 * 64 * 16 * 16)),
    ("aten::add", [[10, 1], [1, 30], []], None, ADD, 300, 2 * (10 + 30 + 300)),
    ("aten::copy_", [[10, 30], [10, 30], []], None, ADD, 0, 2 * 600),
    ("aten::native_layer_norm", [[10, 30], [], [30], [30], []], None, "layer_norm_kernel", 7 * 300, 2 * 660),
    ("aten::addmm", [[10, 30], [10, 20], [20, 30], []], ["", "", "", "0"], GEMM, 12000, 2 * (200 + 600 + 300)),
    ("aten::_efficient_attention_forward", [[1, 128, 8, 64]] + [[1, 1024, 8, 64]] * 2 + [[]] * 7, [""] * 9 + ["1"],
     FLASH, 2 * 8 * 128 * 128 * 64, 2 * 8 * 64 * 2 * (128 + 1024)),
    ("aten::_flash_attention_forward", [[1, 1024, 8, 64]] * 3 + [[]] * 9, [""] * 8 + ["True", "", "", "128"], FLASH,
     None, None),
    ("aten::cudnn_convolution", IMAGE + [[]] * 4, None, CONV, None, None),
    ("aten::mm", [[10, 20], [21, 30]], None, GEMM, None, None)])
def test_an_operators_shapes_give_its_work(box, name, sizes, values, kernel, flops, size):
    trace = Trace()
    with operator(trace, name, sizes, values):
        trace.kernel(kernel, 10)
    (row,) = report_on(box, trace)["intensity"]
    assert (row["basis"], row["flops"], row["macro_bytes"]) == ("unknown" if flops is None else "shapes", flops, size)


def test_an_operator_counts_once_however_many_kernels_and_enclosing_operators_it_has(box):
    trace = Trace()
    for _ in range(3):
        with operator(trace, "aten::linear", [[10, 20], [30, 20], []]):
            with operator(trace, "aten::mm", [[10, 20], [20, 30]]):
                trace.kernel(GEMM, 10)
                trace.kernel("splitKreduce_kernel", 30)
    report = report_on(box, trace)
    assert {name: row["flops"] for name, row in rows_of(report).items()} == {GEMM: 12000, "splitKreduce_kernel": None}
    assert [(row["count"], row["flops"], row["flops_per_s"]) for row in report["roofline"]["bricks"]] == [
        (3, 12000, pytest.approx(12000 / 40e-6))] * 2
    assert report["roofline"]["known_percent"] == 100
    box.text("import", "trace.json")
    assert box.report()["intensity"] == report["intensity"]


@pytest.mark.parametrize("kernel, flops, at_most", [
    ("void flash_fwd_kernel<Flash_fwd_kernel_traits<64, 4, false, cutlass::half_t>, false, true, false>(P)", 2, []),
    ("fmha_f16_kernel", 4, ["flops"])])
def test_with_emit_nvtx_the_kernels_name_gives_the_type_and_the_mask(box, kernel, flops, at_most):
    trace = Trace()
    with trace.range(f"aten::scaled_dot_product_attention, seq = 3, op_id = 9, sizes = {QKV}, input_op_ids = [(1,0)]"):
        trace.kernel(kernel, 10)
    (row,) = report_on(box, trace)["intensity"]
    assert (row["flops"], row["macro_bytes"], row["at_most"]) == (flops * 16 * 128 * 128 * 64, ATTENTION_BYTES, at_most)


def test_a_gemm_is_placed_under_its_devices_roof(box):
    (row,) = report_on(box, gemms(881, **{"registers per thread": 128, "shared memory": 1024}))["intensity"]
    assert (row["bound"], row["precision"], row["tensor_cores"]) == ("compute", "f16", True)
    assert row["occupancy_percent"] == 25
    roof_ns = 2 * 4096 ** 3 / (312e3 * 100 / 108)
    assert row["roof_percent"] == pytest.approx(100 * roof_ns / 881_000)
    assert row["saves_at_most_ns"] == pytest.approx(12 * (881_000 - roof_ns), abs=1)
    assert row["midi_bytes"] == 2 * 4096 ** 2 * (2 * 32 + 1)
    assert row["wave_efficiency_percent"] == pytest.approx(100 * 1024 / 1100)


@pytest.mark.parametrize("duration, sizes, bound", [
    (40, ([1, 4096], [4096, 4096]), "memory"), (8, ([1, 4096], [4096, 4096]), "cache"),
    (5, ([16, 16], [16, 16]), "latency")])
def test_what_bounds_a_kernel(box, duration, sizes, bound):
    (row,) = report_on(box, gemms(duration, sizes))["intensity"]
    assert (row["bound"], row["roof_percent"] is None) == (bound, bound == "cache")
    assert ("served from cache" in box.text("roofline", "trace.json")) == (bound == "cache")


def test_an_unknown_device_has_no_roof_until_its_peaks_are_given(box):
    report = report_on(box, gemms(1000, device="Prototype"))
    (row,) = report["intensity"]
    assert (row["macro_intensity"], row["bound"], report["roofline"]["roofs"]) == (pytest.approx(4096 / 3), None, [])
    assert "--peak-tflops" in box.text("roofline", "trace.json")
    (row,) = box.json("roofline", "trace.json", "--peak-tflops", 200, "--peak-gbps", 1000)["intensity"]
    assert row["roof_percent"] == pytest.approx(100 * 2 * 4096 ** 3 / 200e12 / 1e-3)


def test_a_big_kernel_far_below_its_roof_is_a_finding(box):
    assert report_on(box, gemms(600))["findings"] == []
    (finding,) = report_on(box, gemms(6000))["findings"]
    assert finding["id"] == "below_roof" and GEMM in finding["evidence"]


def test_it_is_drawn_in_the_terminal_and_as_svg(box):
    trace = gemms(881)
    with operator(trace, "aten::add", [[1 << 20], [1 << 20]]):
        trace.kernel("<script>&", 10)
    trace.write(box.folder / "trace.json")
    text = box.text("roofline", "trace.json", "--svg", "roof.svg")
    plot = [line.partition("|")[2] for line in text.splitlines() if line[9:10] == "|"]
    (high, right), (low, left) = (next((row, line.index(letter)) for row, line in enumerate(plot) if letter in line)
                                  for letter in "ab")
    assert high < low and left < right and max(map(len, text.splitlines())) <= 100
    assert re.search(r"macro +13 .*\n.*midi +12 .*\n.*micro +0 .*\nKNOWN .* 100.0%", text)
    picture = ElementTree.parse(box.folder / "roof.svg").getroot()
    assert len(picture.findall(".//{*}circle")) == 2 and "<script>&" in "".join(picture.itertext())
    result = box.run(BRICKCTL, "roofline", "trace.json", "--svg", "absent/roof.svg")
    assert result.returncode == 2 and "cannot write" in result.stderr
    for flags in (["--svg", "trace.json"], ["--peak-gbps", "nan"]):
        assert box.run(BRICKCTL, "roofline", "trace.json", *flags).returncode == 2
    assert box.report("trace.json")["totals"]["kernel_count"] == 13


def test_the_examples_kernels_are_counted_from_their_ptx(box):
    eager, graph = (rows_of(box.decode(*flags)) for flags in ([], ["--graph"]))
    assert {row["basis"] for rows in (eager, graph) for row in rows.values()} == {"ptx"}
    for name in ("gemv<false>", "rmsnorm", "swiglu"):
        assert eager[name]["flops"] > 0 and not eager[name]["data_dependent"]
        for key in ("flops", "macro_bytes", "midi_bytes", "micro_bytes"):
            assert eager[name][key] == graph[name][key]
    assert (eager["attention"]["data_dependent"], graph["attention"]["data_dependent"]) == (False, True)
    assert graph["attention"]["flops"] is None or "flops" in graph["attention"]["at_least"]


def test_the_examples_attention_follows_the_position(box):
    box.decode()
    first, second, third = (rows_of(box.json("roofline", "--steps", step))["attention"]["flops"] for step in range(3))
    assert third - second == second - first > 0


def test_launches_past_the_recorded_arguments_are_marked_as_sampled(box):
    (box.folder / "fill.cu").write_text(
        "__global__ void fill(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= 2; }\n"
        "__global__ void spin(int* x, int n) { while (n != 1) n = n * 5 % 4096 * 2; *x = n; }\n"
        "int main() { float* x; cudaMalloc(&x, 400); for (int n = 1; n <= 100; ++n) fill<<<1, 128>>>(x, n);\n"
        "  spin<<<1, 1>>>((int*)x, 2); return cudaDeviceSynchronize(); }")
    program = nvcc(box.folder / "fill.cu", box.folder / "fill", "-cudart=shared")
    assert box.run(BRICKCTL, "run", "--", program).returncode == 0
    rows = rows_of(box.report())
    assert (rows["fill"]["count"], rows["fill"]["sampled"]) == (100, True)
    assert (rows["spin"]["basis"], rows["spin"]["flops"]) == ("unknown", None) and rows["spin"]["reason"]
    assert box.run(BRICKCTL, "run", "--args", "all", "--", program).returncode == 0
    row = rows_of(box.report())["fill"]
    assert (row["flops"], row["macro_bytes"], row["sampled"]) == (50.5, 8 * 50.5, False)


def test_a_brick_has_no_bound_if_most_of_its_kernels_have_no_roof(box):
    """The simulated GPU's peak FLOP/s is unknown, so only the kernels that do no arithmetic have one."""
    bricks = {row["name"]: row for row in box.decode()["roofline"]["bricks"]}
    assert (bricks["step"]["bound"], bricks["step"]["roof_percent"], bricks["Sampling"]["bound"]) == (
        None, None, "latency")
