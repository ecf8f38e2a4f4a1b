"""brickctl diff."""

import re

import pytest
from conftest import BRICKCTL, DECODE, LIBRARY, nvcc
from made_up import ADD, ALL_REDUCE, FLASH, GEMM, MUL, NORM, Trace

USUAL = [("RmsNorm", NORM, 50), ("QkvProjection", GEMM, 400), ("Attention", FLASH, 300), ("Activation", MUL, 50)]


def job(work=USUAL, steps=12, host=0, warm_up=0, **settings):
    """Each row of `work` is a brick, a kernel, its time and maybe its launch's fields."""
    trace = Trace(**settings)
    for step in trace.steps(steps):
        trace.host(host + (warm_up if step == 0 else 0))
        for brick, kernel, duration, *fields in work:
            with trace.range(brick):
                trace.kernel(kernel, duration, **dict(*fields))
        trace.sync()
    return trace


def written(box, before, after):
    return before.write(box.folder / "before.json").name, after.write(box.folder / "after.json").name


def diff_of(box, before, after, *flags):
    diff = box.json("diff", *written(box, before, after), *flags)
    assert_adds_up(diff)
    return diff


def assert_adds_up(diff):
    for parts in [diff["budget"], diff["categories"], diff["bricks"], [row["time"] for row in diff["kernels"]]]:
        for key in ["before_ns", "after_ns", "change_ns"]:
            assert sum(part[key] for part in parts) == pytest.approx(diff["time"][key], rel=1e-9, abs=1)


def changed(parts):
    return {part["name"]: round(part["change_ns"]) for part in parts if part["significant"]}


def stories(diff):
    return {row["time"]["name"]: (row["status"], *row["changed"]) for row in diff["kernels"]
            if row["status"] not in ["same", "idle"] or row["changed"]}


def test_runs_of_other_lengths_and_warm_ups_compare_fairly(box):
    diff = diff_of(box, job(steps=8, warm_up=50000), job(steps=40))
    assert (diff["verdict"], diff["time"]["change_ns"], diff["warnings"]) == ("unchanged", 0, [])
    assert [diff["before"][key] for key in ["steps", "warm_up_steps"]] == [7, 1] and stories(diff) == {}


def test_a_slower_kernel_is_explained_at_every_level(box):
    slower = [*USUAL[:2], ("Attention", FLASH, 380, {"blocks": 500, "registers per thread": 168}), USUAL[3]]
    usual = [*USUAL[:2], ("Attention", FLASH, 300, {"registers per thread": 128}), USUAL[3]]
    diff = diff_of(box, job(usual), job(slower))
    assert (diff["verdict"], diff["cause"]) == ("slower", FLASH)
    assert diff["low_percent"] <= diff["percent"] == pytest.approx(100 * 80 / 806) and diff["high_percent"] < 10
    assert [changed(diff[key]) for key in ["budget", "categories", "bricks"]] == [
        {"compute": 80000}, {"attention": 80000}, {"Attention": 80000}]
    assert stories(diff) == {FLASH: ("same", "grid", "registers")}
    text = " ".join(box.text("diff", "before.json", "after.json").split())
    assert text.startswith("SLOWER 806 us to 886 us a step, +9.9% (99% interval:")
    assert "grid 1000x1x1 -> 500x1x1; registers 128 -> 168" in text
    markdown = box.text("diff", "after.json", "before.json", "--format", "markdown")
    assert "FASTER" in markdown and "| Attention |" in markdown


def test_host_time_is_idle_time(box):
    diff = diff_of(box, job(), job(host=200))
    assert (diff["cause"], changed(diff["budget"])) == ("(idle)", {"idle": 200000})


def uneven(extra, steps=30):
    """`extra` gives the kernel that a step adds, and its time."""
    trace = Trace()
    for step in trace.steps(steps):
        with trace.range("Attention"):
            trace.kernel(FLASH, 1000)
            if extra(step):
                trace.kernel(*extra(step))
        trace.sync()
    return trace


def test_a_wide_interval_is_not_called_no_change(box):
    def periodic(steps, duration=3000):
        return uneven(lambda step: step % 10 == 5 and (ADD, duration), steps)
    diff = diff_of(box, uneven(lambda step: None), periodic(30))
    assert diff["verdict"] == "unknown" and diff["low_percent"] < 0
    assert f"too noisy: record about {diff['steps_needed']:,} steps" in diff["text"]
    assert diff_of(box, uneven(lambda step: None), periodic(diff["steps_needed"]))["verdict"] == "slower"
    assert diff_of(box, uneven(lambda step: None), periodic(30, 90000))["low_percent"] == -100


def test_what_is_blamed_is_shown_at_every_level(box):
    diff = diff_of(box, uneven(lambda step: None), uneven(lambda step: step >= 20 and (FLASH, 1800)))
    assert (diff["verdict"], diff["cause"], changed(diff["bricks"])) == ("slower", FLASH, {})
    rows = [line.split() for line in box.text("diff", "before.json", "after.json").splitlines() if "+600 us" in line]
    assert [row[0] for row in rows] == ["compute", "attention", "Attention", FLASH]
    assert not any("noise" in row for row in rows)


def spaced(between):
    trace = Trace()
    for step in range(10):
        with trace.range(f"ProfilerStep#{step}"):
            trace.kernel(GEMM, 995), trace.sync()
        between(trace)
    return trace


def test_the_time_between_steps_counts_as_in_check(box):
    diff = diff_of(box, spaced(lambda trace: None), spaced(lambda trace: trace.host(500)))
    assert (diff["verdict"], changed(diff["budget"])) == ("slower", {"idle": 500000})
    assert "between steps, which is included, went from 0 ns to 500 us" in diff["text"]
    (rule,) = box.json("check", "after.json", "--baseline", "before.json", "--max-regression", "99%")["rules"]
    assert 100 * rule["measured"] == pytest.approx(diff["percent"])


def test_a_kernel_between_steps_has_not_vanished(box):
    diff = diff_of(box, job([("a", GEMM, 995), ("b", NORM, 50)]),
                   spaced(lambda trace: (trace.kernel(NORM, 50), trace.sync())))
    assert stories(diff) == {} and changed(row["time"] for row in diff["kernels"]).keys() <= {"(idle)"}


def test_shifted_counters_are_followed_by_time(box):
    def statuses(before, after):
        sides = [job([("a", f"triton_poi_fused_add_{i}", time) for i, time in enumerate(times)])
                 for times in [before, after]]
        return sorted((row["status"], round(row["time"]["change_ns"] / 1000))
                      for row in diff_of(box, *sides)["kernels"] if row["status"] != "idle")
    assert statuses([100, 300], [50, 100, 300]) == [("new", 50), ("renamed", 0), ("renamed", 0)]
    assert statuses([100, 200], [200, 400]) == [("same", 100), ("same", 200)]


def test_a_trace_with_no_gpu_work_is_compared_with_a_warning(box):
    def empty():
        trace = Trace()
        trace.call("cudaGetDevice")
        return trace
    for before, after, verdict in [(empty(), empty(), "unchanged"), (job(), empty(), "unknown"),
                                   (empty(), job(), "unknown")]:
        diff = diff_of(box, before, after)
        assert diff["verdict"] == verdict and any("It has no GPU work" in text for text in diff["warnings"])
        assert "no GPU work" in " ".join(box.text("diff", "before.json", "after.json").split())


def test_overlapping_work_counts_once(box):
    def overlapped(duration):
        return job([("reduce", ALL_REDUCE, duration, {"stream": 9}), *USUAL])
    assert diff_of(box, overlapped(300), overlapped(600))["verdict"] == "unchanged"
    assert changed(diff_of(box, overlapped(900), overlapped(1200))["budget"]) == {"communication": 300000}


def test_kernels_are_followed_through_renames(box):
    before = [("a", "triton_poi_fused_add_mul_3", 40), ("b", "triton_poi_fused_add_mul_4", 90),
              ("Qkv", GEMM, 400), ("Down", GEMM, 200), ("c", "void scale<float, 4>(float*)", 30), ("d", NORM, 20)]
    after = [("a", "triton_poi_fused_add_mul_4", 40), ("b", "triton_poi_fused_add_mul_5", 90),
             ("Qkv", "nvjet_hsh_256x128_64x4_1x2_h_bz_coopA_TNT", 300), ("Down", GEMM, 200),
             ("c", "void scale<float, 8>(float*)", 30), ("e", ADD, 20)]
    rows = diff_of(box, job(before), job(after))["kernels"]
    assert {row["brick"]: (row["status"], row["time"]["change_ns"]) for row in rows if row["status"] != "idle"} == {
        "a": ("renamed", 0), "b": ("renamed", 0), "Qkv": ("renamed", -100000), "Down": ("same", 0),
        "c": ("renamed", 0), "d": ("vanished", -20000), "e": ("new", 20000)}
    text = " ".join(box.text("diff", "before.json", "after.json").split())
    assert "NEW" in text and "VANISHED" in text and "was ampere_h16816gemm" in text


def test_more_calls_are_a_change(box):
    (row,) = [row for row in diff_of(box, job(), job(USUAL + USUAL[:1]))["kernels"] if row["changed"]]
    assert (row["changed"], row["before"]["calls"], row["after"]["calls"]) == (["calls"], 1, 2)


def test_a_small_change_is_noise_unless_asked(box):
    assert diff_of(box, job(), job(host=4))["verdict"] == "unchanged"
    assert diff_of(box, job(), job(host=4), "--min-change", "0.1%")["verdict"] == "slower"


def test_it_warns_of_other_gpus_and_few_steps(box):
    diff = diff_of(box, job(steps=3), job(device="Other GPU"))
    assert ["GPUs differ" in diff["warnings"][0], "before.json has 3 steady steps" in diff["warnings"][1]] == [True] * 2
    diff = diff_of(box, job(steps=1), job(steps=1, host=300))
    assert (diff["verdict"], diff["low_percent"]) == ("unknown", None)


def test_it_warns_of_lost_data(box):
    box.decode("--tokens", 8)
    (box.folder / "cut.pb").write_bytes((box.folder / "run.pb").read_bytes()[:-3])
    said = box.json("diff", "run.pb", "cut.pb")["warnings"]
    assert any(text.startswith("cut.pb: The file") and "cut off" in text for text in said)


def test_a_trace_and_its_import_are_the_same(box):
    job().write(box.folder / "trace.json")
    box.text("import", "trace.json", "-o", "run.pb")
    diff = box.json("diff", "trace.json", "run.pb")
    assert (diff["verdict"], stories(diff), changed(diff["bricks"])) == ("unchanged", {}, {})


def test_the_examples_graphs_change_its_idle_time_and_not_its_kernels(box):
    for file, flags in [("eager.pb", []), ("graph.pb", ["--graph"])]:
        box.run(DECODE, "--tokens", 60, *flags, sim="launch_ns=200000", **box.injected({"BRICK_OUTPUT": file}))
    diff = box.json("diff", "eager.pb", "graph.pb")
    assert_adds_up(diff)
    assert (diff["verdict"], diff["cause"]) == ("faster", "(idle)") and list(changed(diff["budget"])) == ["idle"]
    kernels = [row for row in diff["kernels"] if row["before"] and row["before"]["grid"]]
    assert len(kernels) > 5 and not any(row["time"]["significant"] for row in kernels) and stories(diff) == {}


def test_ptx_shows_the_lines_that_changed(box):
    for file, operation in [("before", "x[i] * x[i + 32]"), ("after", "x[i] * x[i + 32] + __sinf(x[i])")]:
        (box.folder / "app.cu").write_text(f"""
            __global__ void mix(float* x) {{ const int i = threadIdx.x; x[i] = {operation}; }}
            int main() {{
              float* x;
              cudaMalloc(&x, 256);
              for (int i = 0; i < 8; ++i) mix<<<1, 32>>>(x), cudaDeviceSynchronize();
            }}""")
        program = nvcc(box.folder / "app.cu", box.folder / file, "-cudart=shared")
        box.run(program, CUDA_INJECTION64_PATH=LIBRARY, BRICK_OUTPUT=f"{file}.pb")
    diff = box.json("diff", "before.pb", "after.pb", "--ptx", "mix")
    assert stories(diff)["mix"][:2] == ("same", "code")
    edits = [line.split()[0] for line in diff["ptx"][0]["lines"] if line[0] in "+-" and ".reg" not in line]
    assert sorted(edits) == ["+fma.rn.f32", "+sin.approx.f32", "-mul.f32"]
    hunks = re.findall(r"@@ -\d+,(\d+) \+\d+,(\d+) @@\n([^@]*)", "\n".join(diff["ptx"][0]["lines"]))
    assert hunks
    for old, new, lines in hunks:
        marks = "".join(line[0] for line in lines.splitlines())
        assert (int(old), int(new)) == (len(marks.replace("+", "")), len(marks.replace("-", ""))) and "+-" not in marks
    assert "```diff" in box.text("diff", "before.pb", "after.pb", "--ptx", "mix", "--format", "markdown")


@pytest.mark.parametrize("words, error", [
    (["missing.pb", "after.json"], "missing.pb"), (["before.json", "after.json", "--ptx", FLASH], "has no PTX"),
    (["before.json", "after.json", "--ptx", "nothing"], "no kernel"),
    (["before.json", "after.json", "--min-change", "5"], "1%"), (["before.json"], "after")])
def test_bad_input_gets_an_error(box, words, error):
    written(box, job(), job())
    result = box.run(BRICKCTL, "diff", *words)
    assert (result.returncode, result.stdout) == (2, "") and error in result.stderr
