"""Logged tensors, and `brickctl compare`."""

import json
import math
import random
import re
import signal
import statistics
import struct

import pytest
import zstandard
from conftest import BUILD, DECODE, assert_clean, wait_until
from snippets import build, compare, record, tensors

REFERENCE = [BUILD / "examples/decode_cpu", "--tokens", 6, "--layers", 2]
DTYPES = ["f32", "f16", "bf16", "f64", "i32", "i8"]
# Each tensor in the file has a name, a position, a type, a count, a size and its bytes.
LOG_A_FILE = """
    struct { char name[16]; uint64_t position, dtype; size_t count, size; } head;
    FILE* file = fopen(argv[1], "rb");
    feenableexcept(FE_INVALID | FE_OVERFLOW);
    while (fread(&head, sizeof(head), 1, file) == 1) {
      char* data = malloc(head.size + 1);
      if (fread(data + 1, 1, head.size, file) != head.size) return 1;
      brick_set_position(head.position);
      brick_log(brick_host_tensor(head.name, data + 1, head.dtype, 1, &head.count));
      free(data);
    }
    if (fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT) || fegetexcept() != (FE_INVALID | FE_OVERFLOW)) return 2;"""


def packed(dtype, values):
    if dtype == "bf16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{'fe-dib'[DTYPES.index(dtype)]}", *values)


def log(box, output, rows, **variables):
    """Each row is a name, a position, a type and the values."""
    program = box.folder / "app" if (box.folder / "app").exists() else build(box, LOG_A_FILE)
    with open(box.folder / "tensors", "wb") as file:
        for name, position, dtype, values in rows:
            data = packed(dtype, values)
            file.write(struct.pack("<16s4Q", name.encode(), position, DTYPES.index(dtype), len(values), len(data)))
            file.write(data)
    record(box, program, "tensors", output=output, **variables)


def compared(box, a, b, *flags, status, **variables):
    log(box, "a.pb", a, **variables)
    log(box, "b.pb", b, **variables)
    assert compare(box, "a.pb", "b.pb", *flags).returncode == status
    result = compare(box, "a.pb", "b.pb", "--json", *flags)
    assert result.returncode == status
    return json.loads(result.stdout)


def noise(count, seed=1):
    generator = random.Random(seed)
    return [generator.gauss(0, 1) for _ in range(count)]


@pytest.mark.parametrize("values", ["64", "0", "all"])
def test_planted_faults_are_found_and_rounding_passes(box, values):
    record(box, *REFERENCE, output="cpu.pb", BRICK_TENSOR_VALUES=values)
    for fault, name, position in [("swap", "layer_1.hidden", 3), ("sign", "layer_0.qkv", 5),
                                  ("nan", "layer_1.attention", 0), ("drift", "logits", 2)]:
        record(box, *REFERENCE, "--half", "--fault", fault, name, position, output=f"{fault}.pb",
               BRICK_TENSOR_VALUES=values)
        result = compare(box, "cpu.pb", f"{fault}.pb", "--tolerance", 0.01, "--json")
        first = json.loads(result.stdout)["first_divergence"]
        assert (result.returncode, first["name"], first["position"]) == (1, name, position)
        assert (first["exact"], first["reason"]) == (values == "all", "nan" if fault == "nan" else "distance")
        assert f"FIRST DIVERGENCE  {name} at position {position}" in compare(box, "cpu.pb", f"{fault}.pb").stdout
    record(box, *REFERENCE, "--half", output="half.pb", BRICK_TENSOR_VALUES=values)
    passed = box.json("compare", "cpu.pb", "half.pb", "--tolerance", 0.01)
    assert (passed["matched"], passed["first_divergence"], passed["divergences"]) == (60, None, [])
    assert 1e-4 < passed["largest_passed"]["distance"] < 3e-3
    assert compare(box, "cpu.pb", "half.pb", "--tolerance", 1e-5).returncode == 1


def test_the_example_logs_what_its_reference_does(box):
    """The simulated GPU's kernels compute nothing, so the first tensor diverges."""
    record(box, *REFERENCE, output="cpu.pb")
    assert box.run(DECODE, *REFERENCE[1:], "--log", **box.injected({})).stderr == ""
    assert_clean(box.report())
    result = json.loads(compare(box, "cpu.pb", "run.pb", "--json").stdout)
    assert (result["matched"], result["only_in_a"], result["only_in_b"]) == (60, [], [])
    assert result["first_divergence"]["b"]["kernels_before"] == [{"short_name": "embed", "path": ["step", "Embedding"]}]
    text = compare(box, "cpu.pb", "run.pb").stdout
    assert "embed in step > Embedding" in text and "B is all zeros" in text


def test_summaries_of_every_type_and_length(box):
    generator = random.Random(2)
    rows = [(dtype, count, dtype, [generator.randrange(-100, 100) * (1 if "i" in dtype else 2 ** -20)
                                   for _ in range(count)])
            for dtype in DTYPES for count in [1, 63, 1024, 1025, 5000]]
    log(box, "run.pb", rows)
    for (_, count, dtype, values), row in zip(rows, tensors(box), strict=True):
        assert (row["dtype"], row["count"], row["head"]) == (dtype, count, values[:8])
        assert [row[key] for key in ["l2", "mean", "min", "max"]] == pytest.approx(
            [math.hypot(*values), statistics.fmean(values), min(values), max(values)], rel=1e-6)


@pytest.mark.parametrize("dtype", DTYPES[:4])
def test_values_that_are_not_finite_are_counted_and_left_out(box, dtype):
    mixed = [math.nan, math.inf, -math.inf] + [2.0] * 1021 + [math.nan]
    log(box, "run.pb", [("empty", 0, dtype, []), ("inf", 0, dtype, [math.inf]), ("mixed", 1, dtype, mixed),
                        ("last", 1, dtype, [1])])
    listed = box.json("compare")
    empty, infinite, row, _ = listed["tensors"]
    assert (empty["l2"], empty["mean"], infinite["min"]) == (0, None, None)
    assert [row[key] for key in ["nan_count", "inf_count", "mean", "min", "max"]] == [2, 2, 2, 2, 2]
    assert row["head"][:4] == ["NaN", "Infinity", "-Infinity", 2]
    assert {key: value if key == "count" else value["name"] for key, value in listed["summary"].items()} == {
        "count": 4, "first": "empty", "last": "last", "largest_norm": "mixed", "first_nan": "mixed", "first_inf": "inf"}
    assert "first NaN mixed at position 1" in box.text("compare")


def test_the_projection_is_the_documented_one(box):
    """Runs of different releases must stay comparable."""
    values, sums, mask = [float(n % 97) for n in range(2100)], [0] * 128, 2 ** 64 - 1
    for row in range(33):
        for sketch in range(2):
            h = (2 * row + sketch + 0x9e3779b97f4a7c15) & mask
            h = (h ^ h >> 30) * 0xbf58476d1ce4e5b9 & mask
            h = (h ^ h >> 27) * 0x94d049bb133111eb & mask
            h ^= h >> 31
            for j in range(64):
                index = 64 * row + (j + ((h * 0x9e3779b97f4a7c15 & mask) >> 58)) % 64
                sums[64 * sketch + j] += (values[index] if index < len(values) else 0) * (-1 if h >> j & 1 else 1)
    log(box, "run.pb", [("x", 0, "f32", values)])
    data = (box.folder / "run.pb").read_bytes()
    frames = [zstandard.ZstdDecompressor().decompressobj().decompress(data[frame.start():])
              for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), data)]
    assert any(struct.pack("<128d", *sums) in frame for frame in frames)


def test_any_type_and_magnitude_projects_alike(box):
    rows = [("x", n, "f32", [value * scale for value in noise(3000)]) for n, scale in enumerate([1, 1e-30, 1e30])]
    result = compared(box, rows, [(name, n, "f64", values) for name, n, _, values in rows], "--tolerance", 1e-6,
                      status=0, BRICK_TENSOR_VALUES=0)
    assert result["matched"] == 3
    assert [row["l2"] for row in tensors(box, "a.pb")] == [
        pytest.approx(math.hypot(*values), rel=1e-6, abs=0) for *_, values in rows]


def test_the_estimate_sees_what_the_norm_cannot(box):
    x = noise(8192)
    variants = [x[::-1], x[64:] + x[:64], [-value for value in x], x[:4096] + [-value for value in x[4096:]]]
    variants += [[value + 0.05 * more for value, more in zip(x, noise(len(x), seed))] for seed in range(2, 42)]
    for stride in [1, 64, 128, 4096]:
        for first in range(100, 150):
            variants.append(list(x))
            variants[-1][first], variants[-1][first + stride] = x[first + stride], x[first]
    result = compared(box, [("x", n, "f64", x) for n in range(len(variants))],
                      [("x", n, "f64", values) for n, values in enumerate(variants)],
                      "--tolerance", 0, status=1, BRICK_TENSOR_VALUES=0)
    truths = [math.dist(x, values) / math.hypot(*x) for values in variants]
    ratios = [pair["distance"] / truth for pair, truth in zip(result["divergences"], truths, strict=True)]
    assert 0.7 < min(ratios) and max(ratios) < 1.3 and statistics.fmean(ratios) == pytest.approx(1, abs=0.03)
    assert all(pair["at_least"] <= truth * (1 + 1e-9) for pair, truth in zip(result["divergences"], truths))


def test_the_distance_is_exact_with_all_values_even_in_a_small_ring(box):
    x = noise(400_000)
    y = x[:333_333] + [x[333_333] + 50] + x[333_334:]
    result = compared(box, [("x", 0, "f64", x)] * 3, [("x", 0, "f64", x)] * 2 + [("x", 0, "f64", y)], status=1,
                      BRICK_TENSOR_VALUES="all", BRICK_BUFFER_MB=1)
    (pair,) = result["divergences"]
    assert (pair["exact"], pair["occurrence"], pair["largest_difference"]["index"]) == (True, 2, 333_333)
    assert pair["distance"] == pytest.approx(50 / math.hypot(*x), rel=1e-12) and result["warnings"] == []


def test_matching_and_program_order(box):
    ones, twos = [1] * 4, [2] * 4
    a = [("x", 0, "f32", ones), ("late", 0, "f32", ones), ("early", 1, "f32", ones), ("x", 0, "f32", twos),
         ("cpu", 0, "f32", ones), ("size", 0, "f32", ones), ("mask", 0, "f32", [-math.inf, 1]),
         ("sign", 0, "f32", [-math.inf, 1]), ("zero", 0, "f32", [0]), ("moved", 0, "f32", [math.nan, 0])]
    b = [("x", 0, "i8", ones), ("x", 0, "f16", twos), ("early", 1, "f32", twos), ("late", 0, "f32", twos),
         ("x", 0, "f32", ones), ("size", 0, "f32", [1]), ("mask", 0, "f16", [-math.inf, 1]),
         ("sign", 0, "f32", [math.inf, 1]), ("zero", 0, "f32", [1e-9]), ("moved", 0, "f32", [0, math.nan])]
    result = compared(box, a, b, status=1)
    assert [(pair["name"], pair["reason"], pair["distance"]) for pair in result["divergences"]] == [
        ("early", "distance", 1), ("late", "distance", 1), ("size", "count", None), ("sign", "inf", 0),
        ("zero", "distance", 1), ("moved", "nan", 0)]
    assert result["first_divergence"] == result["divergences"][0]
    assert (result["last_agreement"]["name"], result["last_agreement"]["occurrence"]) == ("x", 1)
    assert [[(row["name"], row["occurrence"]) for row in result[key]] for key in ["only_in_a", "only_in_b"]] == [
        [("cpu", 0)], [("x", 2)]]


def test_ranks_are_matched_with_their_own(box):
    program = build(box, 'const float x = atof(argv[1]); brick_log_f32("x", &x, 1);')
    for output, script in [("a.pb", "RANK=0 $0 1; RANK=1 $0 2; RANK=2 $0 3"),
                           ("b.pb", "RANK=2 $0 3; RANK=1 $0 5; RANK=0 $0 1")]:
        box.text("run", "-o", output, "sh", "-c", script, program)
    result = json.loads(compare(box, "a.pb", "b.pb", "--json").stdout)
    assert (result["matched"], [pair["b"]["rank"] for pair in result["divergences"]]) == (3, [1])


def test_nothing_matched_and_bad_input_exit_with_2(box):
    result = compared(box, [("x", 0, "f32", [1])], [("x", 1, "f32", [1])], status=2)
    assert (result["matched"], len(result["only_in_a"]), len(result["only_in_b"])) == (0, 1, 1)
    box.profile("init launch:k sync")
    for arguments, message in [(["a.pb", "b.pb"], "same name and position"), (["a.pb", "run.pb"], "has no tensors"),
                               (["a.pb", "none.pb"], "none.pb"), (["a.pb", "a.pb", "--tolerance=nan"], "--tolerance")]:
        failed = compare(box, *arguments)
        assert failed.returncode == 2 and message in failed.stderr
    assert "0 tensors" in box.text("compare", "run.pb")


def test_memory_that_cannot_be_read_harms_nothing(box):
    output = record(box, build(box, """
        float* x = mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect((char*)x + (1 << 19), 1 << 19, PROT_NONE);
        errno = 42;
        brick_log_f32("whole", x, 1 << 17);
        brick_log_f32("past the end", x, (1 << 17) + 1);
        brick_log_f32("null", NULL, 4);
        brick_log_f32("huge", x, SIZE_MAX);
        brick_log_device("no driver", x, BRICK_F32, 4, NULL);
        printf("%d", errno);"""))
    assert output == "42"
    assert [row["skipped"] and row["skipped"][:20] for row in tensors(box)] == [
        None, "it is not readable h", "its address is null", "its shape is too lar", "no CUDA driver is lo"]


def test_tensors_wait_for_room_where_other_events_are_dropped(box):
    process = box.start(build(box, """
        const float x = 1;
        brick_mark("start", NULL);
        puts("waiting"), fflush(stdout), getchar();
        for (int i = 0; i < 100000; ++i) brick_mark("flood", NULL);
        puts("full"), fflush(stdout);
        for (int i = 0; i < 5000; ++i) brick_set_position(i), brick_log_f32("x", &x, 1);
        puts("done");"""), **box.injected({"BRICK_BUFFER_MB": 1}))
    box.expect(process, b"waiting")
    wait_until(lambda: "run.pb" in box.files())
    box.signal("relay", signal.SIGSTOP)
    process.stdin.write(b"\n")
    box.expect(process, b"full")
    box.signal("relay", signal.SIGCONT)
    box.finish(process)
    listed = box.json("compare")
    assert [row["position"] for row in listed["tensors"]] == list(range(5000))
    assert "dropped" in listed["warnings"][0]
