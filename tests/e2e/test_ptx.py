"""`brickctl ptx`: a kernel's FLOPs and bytes from its PTX, with no run."""

import functools
import json
import random
import re

import pytest

from conftest import BRICKCTL, DATA, DECODE, NVCC, ROOT, nvcc
from ptx_cases import CASES, FLAGS, P2, P3, P4
from ptx_random import RandomKernel
from ptx_uneven import UNEVEN

FIGURES = ("flops", "macro_bytes", "midi_bytes", "micro_bytes")
SHARED = ROOT.parent / "shared/ptx"
SHARED_CASES = json.loads((SHARED / "cases.json").read_text()) if SHARED.exists() else []
HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"


@pytest.fixture(scope="module")
def ptx_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ptx")

    @functools.cache
    def compiled(name, *flags):
        if name not in FLAGS:
            return DATA / f"ptx/{name}.ptx"
        flags = flags or FLAGS[name]
        return nvcc(DATA / f"ptx/{name}.cu", folder / f"{name}{''.join(flags)}.ptx", "-ptx", *flags)
    return compiled


def command(file, kernel, grid=(1,), block=(32,), arguments=()):
    return ["ptx", file, "--kernel", kernel, "--grid", ",".join(map(str, grid)), "--block", ",".join(map(str, block)),
            *(word for argument in arguments for word in ("--arg", argument))]


def work(counts):
    return tuple(counts[figure] for figure in FIGURES)


def bounds(counts):
    return work(counts["bounds"])


def written(box, body, rest=""):
    """A kernel `k(x, n)` whose %x and %n are its arguments."""
    path = box.folder / "k.ptx"
    path.write_text(f"{HEAD}{rest}\n.entry k(.param .u64 x, .param .u32 n) {{\n"
                    ".reg .b32 %r<4>, %n; .reg .b64 %x, %at; .reg .f32 %f<4>; .reg .pred %p;\n"
                    f"ld.param.u64 %x, [x]; ld.param.u32 %n, [n]; mov.u32 %r0, 0;\n{body}\nret; }}\n")
    return command(path, "k", arguments=("ptr", 7))


@pytest.mark.parametrize("modifiers, sparsity, descriptor, flops, precision", [
    ("cta_group::2.kind::f16", "", 0x10400490, 2 * 256 * 256 * 16, "bf16"),
    ("sp.cta_group::1.kind::tf32", "[%r2],", 0x08200914, 2 * 128 * 128 * 16, "tf32"),
    ("ws.cta_group::1.kind::i8", "", 0x021004a0, 2 * 32 * 64 * 32, "int8"),
    ("cta_group::1.kind::mxf8f6f4.block_scale", "", 0x08a00000, 2 * 128 * 128 * 32, "f8"),
    ("cta_group::2.kind::mxf4.block_scale", "", 0x90a00480, 2 * 256 * 128 * 96, "f4")])
def test_a_tcgen05_product_has_the_shape_of_its_descriptor(box, modifiers, sparsity, descriptor, flops, precision):
    counts = box.json(*written(box, f"mov.b32 %r1, {descriptor}; mov.u32 %r3, %tid.x; setp.ne.u32 %p, %r3, 0;\n"
                                    f"@!%p tcgen05.mma.{modifiers} [%r0], %x, %x, {sparsity} %r1, %p;"))
    assert counts["flops_by_unit"] == [{"precision": precision, "unit": "tensor_core", "flops": flops}]


@pytest.mark.parametrize("case", SHARED_CASES, ids=[case["name"] for case in SHARED_CASES])
def test_reference_kernels(box, case):
    counts = box.json(*command(SHARED / case["ptx"], case["kernel"], case["grid"], case["block"], case["args"]))
    assert counts["data_dependent"] != case["exact"]
    if case["exact"]:
        assert (work(counts), counts["reason"]) == (work(case), None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kernel)
def test_work_equals_its_closed_form(box, ptx_of, case):
    counts = box.json(*command(ptx_of(case.file), case.kernel, case.grid, case.block, case.arguments))
    assert work(counts) == pytest.approx(case.work, rel=case.tolerance)
    assert not counts["data_dependent"]
    if not case.tolerance:
        assert (set(bounds(counts)), counts["sampled"], counts["reason"]) == ({"exact"}, False, None)


@pytest.mark.parametrize("case", UNEVEN, ids=lambda case: case.kernel)
def test_blocks_that_differ_are_counted_exactly_or_called_an_estimate(box, ptx_of, case):
    counts = box.json(*command(ptx_of("uneven"), case.kernel, case.grid, case.block, case.arguments))
    assert counts["sampled"] == ("estimate" in bounds(counts)) == (counts["reason"] is not None)
    for figure, (counted, bound, true) in enumerate(zip(work(counts), bounds(counts), case.work)):
        assert bound == "exact" or (bound == "estimate" and figure in case.estimates), FIGURES[figure]
        if true is not None and (bound == "exact" or not case.hides_blocks):
            assert counted == pytest.approx(true, rel=0.02 if bound == "estimate" else 0), FIGURES[figure]


def test_the_text_marks_an_estimate(box, ptx_of):
    text = box.text(*command(ptx_of("uneven"), "hashed_branch", (5_000_000,), (128,), ("ptr", 7)))
    assert re.search(r"FLOPs +about 1,09\d,", text)
    assert "may miss rare ones" in text


@pytest.mark.parametrize("kernel", ["stencil7", "convolve", "gemm_swizzled", "lower_triangle", "between"])
def test_a_debug_build_touches_the_same_bytes(box, ptx_of, kernel):
    case = next(case for case in CASES if case.kernel == kernel)
    counts = box.json(*command(ptx_of("shapes", "-arch=sm_80", "-G"), kernel, case.grid, case.block, case.arguments))
    assert work(counts)[1:3] == case.work[1:3]


@pytest.mark.parametrize("seed", range(60))
def test_random_kernels_agree_with_a_walk_of_every_thread(box, seed):
    kernel = RandomKernel(seed, reads_data=seed % 3 == 0)
    (box.folder / "k.ptx").write_text(kernel.text())
    counts = box.json(*command("k.ptx", "k", kernel.grid, kernel.block, ["ptr"]))
    if not kernel.reads_data:
        assert work(counts) == kernel.work()
    for counted, bound, walked in zip(work(counts), bounds(counts), kernel.work()):
        assert {"exact": lambda: counted == pytest.approx(walked, rel=0.005), "at_least": lambda: counted <= walked,
                "at_most": lambda: counted >= walked, "unknown": lambda: counts["data_dependent"]}[bound]()


def test_flops_by_precision_and_unit(box, ptx_of):
    def parts(*launch):
        counts = box.json(*command(*launch))
        return {(part["precision"], part["unit"]): part["flops"] for part in counts["flops_by_unit"]}

    assert parts(ptx_of("shapes"), "packed", (1,), (32,), (*P4, 10)) == {
        ("f16", "cuda_core"): 40, ("bf16", "cuda_core"): 40}
    assert parts(ptx_of("shapes"), "scale", (1,), (32,), (*P2, 10)) == {("f64", "cuda_core"): 10}
    assert parts(ptx_of("features"), "integer_tiles", (4, 1), (32,), (*P3, 32)) == {("int8", "tensor_core"): 2 * 32**3}


def test_causal_attention_with_grouped_heads(box, ptx_of):
    heads, length = 32, 8192
    counts = box.json(*command(ptx_of("triton_causal_attention_80"), "attention", (length // 64, heads), (128,),
                               (*P4, length, 4)))
    tiles = heads * sum(4 * (row + 1) for row in range(length // 64))
    assert counts["flops_by_unit"][0] == {"precision": "f16", "unit": "tensor_core", "flops": tiles * 4 * 64 * 16 * 16}
    matrix = 2 * length * 16
    assert work(counts)[1:3] == (2 * matrix * (heads + heads // 4), 2 * matrix * heads + 1024 * tiles)


@pytest.mark.parametrize("kernel, arguments, expected, kinds, reason", [
    ("gather", P3, (1000, 8040, 8040, 12000), "exact at_most at_most exact", "addresses depend on loaded data"),
    ("masked_rows", (*P3, 10), (10000, 48000, 48000, 48000), "at_most " * 4, "a branch depends on loaded data"),
    ("loaded_length", P3, (1000, 8004, 8040, 12000), "at_least " * 4, "a loop's length depends on loaded data"),
    ("masked_rows", (*P3, "?"), (None, 4000, 4000, 4000), "unknown" + " at_least" * 3, "an argument that is not known"),
])
def test_work_that_the_data_decides_is_a_bound(box, ptx_of, kernel, arguments, expected, kinds, reason):
    counts = box.json(*command(ptx_of("features"), kernel, (10,), (100,), arguments))
    assert (work(counts), bounds(counts), counts["data_dependent"]) == (expected, tuple(kinds.split()), True)
    assert reason in counts["reason"]
    assert counts["macro_intensity"] is None


def test_the_slow_path_of_a_sine_leaves_the_bytes_exact(box, ptx_of):
    counts = box.json(*command(ptx_of("features"), "sine", (10,), (100,), P2))
    assert (work(counts)[1:], bounds(counts)) == ((8000,) * 3, ("at_most", "exact", "exact", "exact"))


@pytest.mark.parametrize("file, kernel, arguments, expected, reason", [
    ("features", "textured", (1, "ptr"), (128, None, None, None), "texture"),
    ("features", "through_pointer", P2, (None,) * 4, "call through a pointer"),
    ("features", "recursive", ("ptr", 3), (None,) * 4, "recursive"),
    ("hopper", "tensor_copy", ("?", "ptr"), (128, None, None, 1024), "tensor map"),
])
def test_what_cannot_be_counted_is_unknown(box, ptx_of, file, kernel, arguments, expected, reason):
    counts = box.json(*command(ptx_of(file), kernel, (1,), (128,), arguments))
    assert (work(counts), counts["data_dependent"]) == (expected, False)
    assert reason in counts["reason"]


def test_a_cluster_size_can_come_from_the_launch(box, ptx_of):
    launch = command(ptx_of("hopper"), "any_cluster_sum", (8,), (128,), P2)
    assert "cluster size" in box.json(*launch)["reason"]
    assert work(box.json(*launch, "--cluster", 2)) == (1024, 6 * 1024, 6 * 1024, 14 * 1024)


@pytest.mark.parametrize("body, reason", [
    ("L: add.f32 %f0, %f0, %f0; bra L;", "endless"),
    ("L: setp.lt.u32 %p, %r0, %n; @%p bra L;", "endless"),
    ("L: add.s32 %r0, %r0, 2; setp.ne.s32 %p, %r0, %n; @%p bra L;", "took too long"),
    ("L: mad.lo.s32 %r0, %r0, 6, 2; mad.wide.u32 %at, %r0, 4, %x; st.global.u32 [%at], %r0;"
     "setp.ne.s32 %p, %r0, %n; @%p bra L;", "endless"),
    ("trap;", "traps"),
    ("frobnicate.f32 %f0, %f1;", "`frobnicate`"),
    ("add.f32 %f0, %f1;", "malformed PTX: too few operands"),
    ("add.f32 %f0, %f1, %nothing;", "malformed PTX: undeclared"),
    ("bra nowhere;", "malformed PTX: no label"),
    ("ld.global.f32 %f0, [%x;", "malformed PTX: expected"),
    ("{ add.f32 %f0, %f0, %f0;", "malformed PTX"),
    ("{" * 1000 + "}" * 1000, "malformed PTX"),
], ids=lambda value: value[:20])
def test_endless_or_malformed_code_is_unknown(box, body, reason):
    counts = box.json(*written(box, body))
    assert work(counts) == (None,) * 4
    assert reason in counts["reason"]


def test_calls_that_multiply_are_cut_off(box):
    functions = ".func f0() { ret; }\n" + "".join(
        f".func f{i}() {{ {f'call f{i - 1}; ' * 8} ret; }}\n" for i in range(1, 20))
    counts = box.json(*written(box, "call f19;", functions))
    assert work(counts) == (None,) * 4


@pytest.mark.parametrize("body, flops", [
    # A loop with two entries, whose odd lanes skip the first addition.
    ("and.b32 %r1, %laneid, 1; setp.eq.u32 %p, %r1, 1; @%p bra B; A: add.f32 %f0, %f0, 1.5e-3;"
     "B: add.s32 %r0, %r0, 1; setp.lt.u32 %p, %r0, %n; @%p bra A;", 32 * 7 - 16),
    ("T: .branchtargets A, B, C; rem.u32 %r1, %laneid, 3; brx.idx %r1, T;"
     "A: add.f32 %f0, %f0, %f0; B: add.f32 %f0, %f0, %f0; C:", 11 + 22),
    ("{ .reg .pred %p; L: setp.eq.u32 %p, %r0, 1; @%p bra L; } { L: @!%p bra M; M: } mul.f32 %f0, %f0, %f0;", 32),
    ("bfe.s32 %r1, %laneid, 1, 3; setp.lt.s32 %p, %r1, 0; @%p rcp.rn.f32 %f0, %f0;", 16),
    ("lop3.b32 %r1, %laneid, 3, 1, 0x6a; setp.eq.u32 %p, %r1, 0; @%p rcp.rn.f32 %f0, %f0;", 8),
    ("shfl.sync.up.b32 %r1|%p, %laneid, 3, 0x1800, -1; @%p rcp.rn.f32 %f0, %f0;", 20),
    ("redux.sync.add.u32 %r1, %laneid, -1; setp.eq.u32 %p, %r1, 496; @%p rcp.rn.f32 %f0, %f0;", 32),
    ("mov.b64 %at, {%laneid, %n}; mov.b64 {%r1, %r2}, %at; setp.lt.u32 %p, %r1, %r2; @%p rcp.rn.f32 %f0, %f0;", 7),
    ("red.global.add.v2.f32 [%x + -16], {%f0, %f1};", 64),
    ("setp.eq.u32 %p, %n, 0; @%p frobnicate; mul.f32 %f0, %f0, %f0;", 32),
], ids=lambda value: str(value)[:20])
def test_rare_instructions_and_syntax(box, body, flops):
    counts = box.json(*written(box, body))
    assert (counts["flops"], counts["reason"]) == (flops, None)


def test_damaged_ptx_never_crashes_it(box, ptx_of):
    words = ptx_of("triton_grouped_gemm_90").read_text().split(" ")
    choose = random.Random(1)
    for _ in range(40):
        damaged = list(words)
        for _ in range(choose.randint(1, 3)):
            damaged[choose.randrange(len(words))] = choose.choice(words)
        (box.folder / "k.ptx").write_text(" ".join(damaged))
        result = box.run(BRICKCTL, *command("k.ptx", "gemm", (4,), (128,), (*P3, 128, 128, 64, 128)), "--json")
        assert result.returncode == 2 or set(FIGURES) < set(json.loads(result.stdout))


@pytest.mark.parametrize("flags", [("-fatbin",), ("-cubin", "-lineinfo"), ("-c",), ("-dc",)])
def test_ptx_is_found_in_binaries(box, flags):
    source = box.folder / "k.cu"
    source.write_text("namespace n { template <int k> __global__ void add(float* x) { x[threadIdx.x] += k; }\n"
                      "template __global__ void add<1>(float*); template __global__ void add<2>(float*); }\n")
    file = nvcc(source, box.folder / "k.bin", "-arch=sm_80", *flags)
    for name in ("add<2>", "_ZN1n3addILi2EEEvPf", "Li2E"):
        counts = box.json(*command(file, name, arguments=["ptr"]))
        assert (counts["short_name"], work(counts)) == ("add<2>", (32, 256, 256, 256))
    assert "2 kernels match add" in box.run(BRICKCTL, *command(file, "add")).stderr


def test_the_list_of_kernels(box, ptx_of):
    listed = box.json("ptx", ptx_of("features"))
    kernels = {kernel["name"]: kernel for kernel in listed["kernels"]}
    assert {name for name in kernels if not kernels[name]["understood"]} == {"textured", "through_pointer", "recursive"}
    assert listed["understood"] == len(kernels) - 3
    assert [(p["type"], p["offset"]) for p in kernels["local_offsets"]["parameters"]] == [
        ("u64", 0), ("u64", 8), ("u32", 16), ("u32", 20)]
    text = box.text("ptx", ptx_of("features"))
    assert "recursive\n  parameters: u64 u32\n  not understood: a recursive call\n" in text
    example = box.json("ptx", DECODE)
    assert example["understood"] == len(example["kernels"]) > 0


def test_a_library_of_the_toolkit(box):
    library = next(NVCC.parents[1].glob("lib*/libcurand.so.*"), None) or pytest.skip("the toolkit has no cuRAND")
    listed = box.json("ptx", library)
    assert listed["understood"] == len(listed["kernels"]) > 100


def test_the_text(box, ptx_of):
    assert box.text(*command(ptx_of("features"), "gather", (10,), (100,), P3)) == """\
gather  <<<10,100>>>

WORK                                                   count  FLOPs/byte
  FLOPs                                                1,000
    f32                                                1,000
  macro bytes (distinct in the grid)           at most 8,040
  midi bytes (distinct in each block)          at most 8,040
  micro bytes (all loads and stores)                  12,000       0.083

MEMORY REQUESTS                          count                      each
    ld.global.u32                           40         1 sector (best 1)
    ld.global.f32                                                unknown
    st.global.f32                           40  3.62 sectors (best 3.25)

Data-dependent: addresses depend on loaded data.
These figures are counted from PTX, and not measured by the hardware.
"""


@pytest.mark.parametrize("change, message", [
    ({"kernel": "absent"}, "no PTX for a kernel named absent"),
    ({"kernel": "gemm_"}, "2 kernels match"),
    ({"grid": (0,)}, "--grid takes"),
    ({"grid": (1, 1, 1, 1)}, "--grid takes"),
    ({"grid": (1, 70000)}, "65,535 along y and z"),
    ({"grid": (2**31,)}, "2,147,483,647 blocks"),
    ({"block": (1, 1, 128)}, "64 threads along z"),
    ({"block": (64, 32)}, "1,024 threads"),
    ({"arguments": (*P3, 1, 2, 3)}, "takes 5 arguments, not 6"),
    ({"arguments": P4}, "argument 4 (u32)"),
    ({"arguments": (*P3, 2**32)}, "fits 32 bits"),
    ({"arguments": (*P3, 2.5)}, "cannot be `2.5`"),
    ({"arguments": (*P3, "{1,2}")}, "write a struct as"),
    ({"file": "absent.ptx"}, "cannot read"),
    ({"file": BRICKCTL}, "has no PTX"),
    ({"file": ROOT / "LICENSE"}, "has no PTX"),
])
def test_bad_usage_is_one_line(box, ptx_of, change, message):
    result = box.run(BRICKCTL, *command(**{"file": ptx_of("shapes"), "kernel": "gemm", **change}))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
