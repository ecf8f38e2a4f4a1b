"""brickctl check."""

import json
from xml.etree import ElementTree

import pytest
from conftest import BRICKCTL, DECODE, nvcc
from made_up import GEMM, MUL, Trace
from snippets import INCLUDE, build, record


def job(gemm=600, steps=10, jitter=0, mul=50):
    """By default a step takes 1 ms, and the first is a warm-up."""
    trace = Trace()
    for step in trace.steps(steps + 1):
        trace.host(9000 if step == 0 else 294 + jitter * (-1) ** step)
        with trace.range(f"layer_{step % 2}"), trace.range("QkvProjection"):
            trace.kernel(GEMM, gemm)
        trace.kernel(MUL, mul)
        trace.copy("DtoH", 50, 4096, pinned=True, blocking=False)
        trace.sync()
    return trace


@pytest.fixture
def files(box):
    for name, trace in [("run", job()), ("slow", job(1100)), ("shaky", job(jitter=100)), ("odd", job(mul=5000))]:
        trace.write(box.folder / f"{name}.json")
    flat = Trace()
    flat.kernel(GEMM, 100)
    flat.write(box.folder / "flat.json")
    return box


@pytest.mark.parametrize("file, flag, measured, passing, failing", [
    ("run", "--min-rate", 1000, "1000", "1001"), ("shaky", "--max-cv", 0.1, "0.11", "9%"),
    ("run", "--max-brick-time", 600e3, "QkvProjection=0.6ms", "qkvprojection=599us"),
    ("run", "--max-kernel-time", 600e3, "gemm=1ms", "gemm=0.5ms"),
    ("run", "--max-category-share", 6 / 7, "attention=86%", "attention=0.85"),
    ("run", "--max-idle-share", 0.3, "35%", "25%"),
    ("run", "--min-rate", 1000, "steps=1000", "steps=1001"),
    ("run", "--max-syncs", 1, "1", "0"), ("run", "--max-copies", 1, "1", "0.5")])
def test_each_rule_passes_and_fails(files, file, flag, measured, passing, failing):
    for limit, status in [(passing, "pass"), (failing, "fail")]:
        (rule,) = files.check(f"{file}.json", flag, limit)
        assert (rule["status"], rule["measured"]) == (status, pytest.approx(measured))


def test_peak_memory(box):
    peak = box.decode()["devices"][0]["memory"]["peak_bytes"]
    rules = box.check("run.pb", "--max-memory", peak, "--max-memory", "1KiB")
    assert [(rule["status"], rule["measured"], rule["limit"]) for rule in rules] == [
        ("pass", peak, peak), ("fail", peak, 1024)]


def test_unexpected_hotspots_are_named(files):
    (rule,) = files.check("odd.json", "--no-unexpected-hotspots")
    assert rule["status"] == "fail" and "MulFunctor" in rule["reason"]
    healthy = Trace()
    for _ in healthy.steps(6):
        healthy.layers(), healthy.sync()
    assert files.check(healthy.write(files.folder / "ok.json"), "--no-unexpected-hotspots")[0]["status"] == "pass"


def test_baselines_are_files_or_rates_and_a_stretch_never_fails(files):
    rules = files.check("run.json", "--baseline", "main=slow.json", "--baseline", "paper=400", "--min-speedup", "1.25",
                        "--stretch-speedup", "2")
    assert [(rule["subject"], rule["status"], round(rule["measured"], 6)) for rule in rules] == [
        ("main", "pass", 1.5), ("paper", "pass", 2.5), ("main", "pending", 1.5), ("paper", "met", 2.5)]
    (rule,) = files.check("slow.json", "--baseline", "run.json", "--max-regression", "5%")
    assert (rule["status"], rule["measured"]) == ("fail", pytest.approx(0.5))


def test_a_declared_counter_has_a_rate(box):
    record(box, build(box, 'for (int i = 0; i < 9; ++i) brick_count("tokens", 3), usleep(1000);'))
    rate = box.report()["counters"][0]["per_s"]
    rules = box.check("run.pb", "--min-rate", "tokens=0.001", "--min-rate", "tokens=3001")
    assert [(rule["status"], rule["measured"]) for rule in rules] == [
        (status, pytest.approx(rate)) for status in ["pass", "fail"]]
    (rule,) = box.check("run.pb", "--counter", "tokens", "--baseline", "run.pb", "--max-regression", "0%")
    assert (rule["status"], rule["measured"]) == ("pass", 0)


@pytest.mark.parametrize("words, reason", [
    ("flat.json --min-rate 0", "no steps"), ("flat.json --max-cv 0.9", "no steps"),
    ("flat.json --max-copies 9", "no steps"), ("run.json --step nothing --min-rate 0", "no range is named"),
    ("run.json --step nothing --max-idle-share 99%", "no range is named 'nothing'"),
    ("run.json --max-brick-time Rope=1s", "no brick"), ("run.json --max-kernel-time fft=1s", "no kernel"),
    ("run.json --min-rate tokens=0", "no counter"), ("run.json --max-memory 1TB", "no allocations"),
    ("run.json --min-speedup 0", "no baseline"), ("run.json --baseline flat.json --min-speedup 0", "in the baseline")])
def test_a_rule_that_cannot_be_evaluated_fails(files, words, reason):
    (rule,) = files.check(*words.split())
    assert (rule["status"], rule["measured"]) == ("fail", None) and reason in rule["reason"]


def test_lost_data_fails_every_rule(box):
    box.decode("--tokens", 8)
    words = ["--min-rate", "0", "--max-memory", "1TB", "--max-syncs", "99"]
    assert {rule["status"] for rule in box.check("run.pb", *words)} == {"pass"}
    (box.folder / "cut.pb").write_bytes((box.folder / "run.pb").read_bytes()[:-3])
    assert {(rule["status"], "cut off" in rule["reason"]) for rule in box.check("cut.pb", *words)} == {("fail", True)}


def warnings(box, command, *words):
    return " ".join(json.loads(box.run(BRICKCTL, command, *words, "--json").stdout)["warnings"])


@pytest.mark.parametrize("missing, status", [(1, "pass"), (20, "fail")])
def test_missing_kernels_fail_a_rule_on_kernels_and_if_many_one_on_steps(box, missing, status):
    trace = job(steps=30)
    for kernel in [event for event in trace.events if event["cat"] == "kernel"][-missing:]:
        trace.events.remove(kernel)
    file = trace.write(box.folder / "lost.json")
    kernel, rate = box.check(file, "--max-kernel-time", "gemm=1s"), box.check(file, "--min-rate", 0)
    assert (kernel[0]["status"], rate[0]["status"]) == ("fail", status)
    assert "no kernel on record" in kernel[0]["reason"]


def test_a_run_that_skips_its_gpu_work_is_no_speedup(files):
    trace = Trace()
    for _ in trace.steps(10):
        trace.host(100)
    file = trace.write(files.folder / "none.json")
    rules = files.check(file, "--baseline", "run.json", "--min-speedup", 1, "--min-rate", 1)
    assert [(rule["status"], "no GPU work" in rule["reason"]) for rule in rules] == [("fail", True)] * 2
    assert files.check(file, "--min-rate", 1)[0]["status"] == "pass"
    assert "no GPU work" in warnings(files, "check", file, "--min-rate", 1)
    assert "no GPU work" in warnings(files, "diff", "run.json", file)


def test_the_idle_share_is_that_of_the_whole_step(box):
    trace = Trace()
    for _ in trace.steps(1):
        trace.host(894), trace.kernel(GEMM, 100), trace.sync()
    (rule,) = box.check(trace.write(box.folder / "one.json"), "--max-idle-share", "50%")
    assert (rule["status"], rule["measured"]) == ("fail", pytest.approx(0.9))


def loop(box, before, inside):
    source = box.folder / "app.cu"
    source.write_text(f"""
        #include <brick/brick.h>
        #include <nvtx3/nvToolsExt.h>
        #include <unistd.h>
        __global__ void nothing() {{}}
        int main() {{
          cudaFree(0);
          for (int i = 0; i < 20; ++i) {{
            {before};
            nvtxRangePushA("step"), nothing<<<1, 32>>>(), cudaDeviceSynchronize(), usleep(1000);
            {inside};
            nvtxRangePop();
          }}
        }}""")
    program = nvcc(source, box.folder / "app", "-cudart=shared", f"-I{INCLUDE}")
    assert box.run(BRICKCTL, "run", "--", program).returncode == 0


def test_a_counter_that_stalls_is_spread_over_all_steps(box):
    loop(box, "", 'if (i == 10 || i == 11) brick_count("tokens", 4); else if (i == 19) usleep(300000)')
    result = box.json("check", "run.pb", "--min-rate", "steps=0", "--min-rate", "tokens=0")
    steps, tokens = (rule["measured"] for rule in result["rules"])
    assert tokens < 8 / 0.3 and tokens == pytest.approx(8 * steps / result["steps"], rel=0.1)


def test_a_counter_is_measured_only_in_the_chosen_steps(box):
    loop(box, "", 'brick_count("tokens", i < 15 ? 1 : 1000)')
    rules = box.check("run.pb", "--steps", "3:12", "--min-rate", "steps=0", "--min-rate", "tokens=0")
    steps, tokens = (rule["measured"] for rule in rules)
    assert tokens == pytest.approx(steps, rel=0.5)


def test_a_pause_between_steps_is_no_running_time(box):
    loop(box, "if (i == 15) brick_pause(), usleep(1000000), brick_resume()", "")
    (rule,) = box.check("run.pb", "--min-rate", 0)
    assert rule["status"] == "fail" and "paused" in rule["reason"]
    assert "paused" in warnings(box, "diff", "run.pb", "run.pb")


def test_the_example_counts_tokens_and_the_cost_of_logging_is_passed_on(box):
    assert box.run(BRICKCTL, "run", "--", DECODE, "--tokens", 8, "--log").returncode == 0
    report = box.report()
    assert [(counter["name"], counter["total"]) for counter in report["counters"]] == [("tokens", 8)]
    for text in [text for text in report["quality"]["warnings"] if "not its own" in text]:
        assert text in warnings(box, "check", "run.pb", "--min-rate", "tokens=0")
        assert text in warnings(box, "diff", "run.pb", "run.pb")


def test_a_rules_file_takes_quotes_and_tabs(files):
    (files.folder / "gate").write_text("max-brick-time 'layer_*=9ms'\t# All of them.\n")
    result = files.json("check", "run.json", "--rules", "gate")
    assert (result["rules"][0]["measured"], result["steps"], result["warm_up_steps"]) == (600e3, 10, 1)


def test_the_text_is_plain(files):
    assert "only --stretch-speedup" in files.text("check", "run.json", "--baseline", 1, "--stretch-speedup", 2)
    files.decode(sim="launch_ns=200000")
    text = files.run(BRICKCTL, "check", "run.pb", "--max-memory", 20, "--no-unexpected-hotspots").stdout
    assert "at most 20 B" in text and "launch overhead" in text and "launch launch" not in text and "_Z" not in text


def test_an_error_leaves_no_earlier_junit_file(files):
    files.text("check", "run.json", "--min-rate", 1, "--junit", "out.xml")
    for junit in ["out.xml", "slow.json"]:
        assert files.run(BRICKCTL, "check", "gone.pb", "--min-rate", 1, "--junit", junit).returncode == 2
    assert not (files.folder / "out.xml").exists() and (files.folder / "slow.json").exists()


def test_rules_from_a_file_with_text_and_junit(files):
    (files.folder / "ci").mkdir()
    (files.folder / "ci/gate").write_text(
        "# The gate\nmin-rate 900\nbaseline <old>=../slow.json  # Beside this file.\n\nstretch-speedup = 2\n")
    result = files.run(BRICKCTL, "check", "run.json", "--rules", "ci/gate", "--max-syncs", 0, "--junit", "out.xml")
    assert result.returncode == 1 and [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "PASS min-rate steps 1000/s at least 900/s", "PENDING stretch-speedup <old> 1.5x at least 2x",
        "FAIL max-syncs 1 at most 0", "", "FAILED run.json, 10 steps after 1 warm-up step: 1 of 2 rules failed"]
    (suite,) = ElementTree.parse(files.folder / "out.xml").getroot()
    assert [suite.get(key) for key in ["tests", "failures", "skipped"]] == ["3", "1", "1"]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("min-rate steps", "system-out"), ("stretch-speedup <old>", "skipped"), ("max-syncs", "failure")]


@pytest.mark.parametrize("words, error", [
    ("", "at least one rule"), ("--min-rat 5", "--min-rat"), ("--rules gate", "gate:2: 'max-cvv' is not a rule"),
    ("--max-memory 20gb", "write 20GB"),
    ("--max-cv 5", "5%"), ("--min-rate nan", "nan"), ("--max-brick-time 2ms", "NAME=TIME"),
    ("--max-category-share atention=5%", "not a category"), ("--baseline slow.json --min-rate 1", "a baseline needs"),
    ("--baseline gone.pb --min-speedup 1", "gone.pb"), ("--min-rate 1 --junit run.json", "overwrite")])
def test_a_misspelt_rule_is_a_usage_error(files, words, error):
    (files.folder / "gate").write_text("min-rate 1\nmax-cvv 0.1\n")
    result = files.run(BRICKCTL, "check", "run.json", *words.split())
    assert (result.returncode, result.stdout) == (2, "") and error in result.stderr


def test_a_category_with_no_work_says_that_its_kind_has_some(files):
    (rule,) = files.check("run.json", "--max-category-share", "matmul=5%")
    assert "their ranges give them other categories" in str(rule)
    assert "other categories" not in str(files.check("run.json", "--max-category-share", "fft=5%"))
