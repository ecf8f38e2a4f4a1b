"""The cheaper ways to trace, and what the report says that profiling cost."""

import re

import pytest

from collectors import Collector
from conftest import BRICKCTL, ROOT, issues, kernels_by_name, nvcc, wait_until
from made_up import GEMM, Trace, report_on
from test_metrics import assert_promtool_accepts, get, series

TIMES = "ns_of_big=300000,ns_of_small=100000"
MENDED = "version=130401"  # It has none of the defects that a duty cycle has to avoid.
STEPS, DUTY = 1500, "100ms/500ms"
KERNEL_RECORDS = 10


@pytest.fixture(scope="module")
def paced(tmp_path_factory):
    return nvcc(ROOT / "tests/e2e/hosts/paced.cu", tmp_path_factory.mktemp("paced") / "paced", "-cudart=shared")


def record(box, paced, way, steps=STEPS, sim=MENDED, **variables):
    result = box.run(paced, steps, way, sim=f"{TIMES},log=cupti.log,{sim}", **box.injected(variables))
    assert result.returncode == 0
    return box.report(), result.stderr


def cupti_calls(box, name):
    return [int(argument) for _, call, argument in map(str.split, (box.folder / "cupti.log").read_text().splitlines())
            if call == name]


def assert_sampled(report):
    """Whole steps were traced, the others still count, and no untraced time is idle."""
    kernels, steps, duty = kernels_by_name(report), report["steps"], report["duty"]
    assert 100 < kernels["small"]["count"] < STEPS / 2 and kernels["big"]["count"] == 3 * kernels["small"]["count"]
    assert steps["count"] == pytest.approx(STEPS, abs=0 if steps["source"] == "ranges" else STEPS / 100)
    assert steps["count"] - steps["untraced_count"] == pytest.approx(kernels["small"]["count"], abs=6)
    # A step's kernels take 1 ms. A busy machine wakes the host late, but two steps taken for one would be 2 ms.
    assert 0.99e6 < steps["p50_ns"] < 1.5e6
    assert report["devices"][0]["span_ns"] == pytest.approx(duty["traced_ns"], rel=0.15)
    assert report["steady"]["idle_ns"] < report["steady"]["compute_ns"]
    assert duty["estimated_kernel_count"] == pytest.approx(4 * STEPS, rel=0.3)
    assert issues(report).keys() - {"no_ranges"} == {"duty_cycle"} and report["verdict"]["trusted"]


@pytest.mark.parametrize("way, source", [("r", "ranges"), ("ro", "ranges"), ("rg", "ranges"), ("g", "graphs"),
                                         ("-", "kernels")])
def test_a_duty_cycle_traces_whole_steps_and_times_all(box, paced, way, source):
    report, errors = record(box, paced, way, BRICK_DUTY=DUTY)
    assert (errors, report["steps"]["source"]) == ("", source)
    assert_sampled(report)
    assert cupti_calls(box, "cuptiActivityDisable").count(KERNEL_RECORDS) >= 2
    body = next(brick for brick in report["bricks"] if brick["path"][-1] == "body")
    assert body["count"] == kernels_by_name(report)["small"]["count"] and report["totals"]["mark_count"] == 0


def test_a_time_window_that_ends_in_a_rest_has_no_idle_edge(box, paced):
    record(box, paced, "r", steps=1200, BRICK_DUTY=DUTY)
    (device,) = box.json("report", "--from", "300ms", "--to", "900ms")["devices"]
    assert 0 < device["idle_ns"] < device["compute_ns"]


def test_a_lull_is_not_taken_for_untraced_work(box):
    steps = "push:step timed:k:5 sync pop " * 80
    report = box.profile(f"init {steps} sleep:1500 {steps} sleep:1500", sim=MENDED, BRICK_DUTY=DUTY)
    assert report["duty"]["traced_ns"] > 0 and report["duty"]["estimated_kernel_count"] == pytest.approx(160, abs=5)


def test_a_rest_in_a_long_set_up_is_no_step(box):
    steps = "timed:a:1 timed:b:2 sync " * 400
    report = box.profile(f"launch:first sync sleep:1800 {steps}", sim=MENDED, BRICK_DUTY=DUTY)
    assert report["steps"]["untraced_count"] > 0
    assert [step for step in report["steps"]["slow"] if step["ns"] > 250_000_000] == []


def test_the_text_says_what_was_sampled_and_a_slow_untraced_step_shows(box, paced):
    report, _ = record(box, paced, "rs", steps=90, sim=MENDED + ",ns_of_small=9100000", BRICK_DUTY="100ms/1m")
    assert report["steps"]["p99_ns"] > 50e6 and report["steps"]["untraced_count"] > 45
    text = " ".join(box.text("report").split())
    assert re.search(r"traced for [\d.]+% of the time.*IN ALL With the untraced .* about [\d,]+ kernels", text)
    assert re.search(r"STEPS 90 \(\d+ traced\)", text)
    assert box.json("report", "--steps", "1:3")["steps"]["count"] == 3
    assert box.json("report", "--steps", "1:3")["duty"]["estimated_gpu_ns"] is None


@pytest.mark.parametrize("version, name", [(130000, "13.0.48"), (130001, "before 13.1 Update 1"),
                                           (28, "before 13.1 Update 1")])
def test_a_cupti_that_cannot_rest_safely_keeps_its_kernel_records_and_is_named(box, paced, version, name):
    report, errors = record(box, paced, "rg", sim=f"version={version}", BRICK_DUTY=DUTY)
    assert name in errors and errors.count("\n") == 1
    assert KERNEL_RECORDS not in cupti_calls(box, "cuptiActivityDisable")
    assert_sampled(report)


def test_top_and_the_metrics_scale_and_count_no_rest_as_idle(box, paced):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    program = box.run(paced, 4000, "r", sim=f"{TIMES},{MENDED}",
                      **box.injected({"BRICK_DUTY": DUTY, "BRICK_COLLECTOR": collector.address}))
    assert (program.returncode, program.stderr) == (0, "")
    text = wait_until(lambda: text if series(text := get(collector.metrics), "step_duration_seconds_count")[""] == 4000
                      else None)
    assert_promtool_accepts(text)
    assert series(text, "kernel_runs_total")['kernel="small"'] == pytest.approx(4000, rel=0.4)
    seconds = {labels.split("state=")[1]: value for labels, value in series(text, "device_seconds_total").items()}
    assert seconds['"idle"'] < seconds['"compute"'] and 'code="duty_cycle"' in series(text, "issues")
    screen = " ".join(box.text("top", "--once", "--collector", collector.address).split())
    factor = float(re.search(r"Traced for [\d.]+% of the time\. .* about ([\d.]+) times", screen)[1])
    shown = int(re.search(r"small other ([\d,]+)", screen)[1].replace(",", ""))
    assert factor * shown == pytest.approx(4000, rel=0.4) and "gpu-bound" in screen.lower()


def test_top_says_that_a_window_between_two_traced_ones_is_unknown(box, paced):
    collector = Collector(box)
    program = box.run(paced, 3000, "r", sim=f"{TIMES},{MENDED}",
                      **box.injected({"BRICK_DUTY": "100ms/60s", "BRICK_COLLECTOR": collector.address}))
    assert (program.returncode, program.stderr) == (0, "")
    screen = " ".join(box.text("top", "--once", "--window", "1s", "--collector", collector.address).split())
    assert "no GPU work was traced in the last 1 s" in screen and "only the traced part of this window" in screen
    assert "No kernel ran" not in screen and "times what is shown" not in screen


@pytest.mark.parametrize("value", ["1s", "2s/1s", "0s/1s", "1/20", "1.5s/20s", "1s/20s/3s"])
def test_a_bad_duty_is_refused_by_the_flag_and_named_by_the_variable(box, value):
    refusal = box.run(BRICKCTL, "run", "--duty", value, "--", "true")
    assert refusal.returncode == 2 and "such as 1s/20s" in refusal.stderr
    result = box.host("launch:k sync", BRICK_DUTY=value)
    assert "BRICK_DUTY must be" in result.stderr and box.report()["duty"] is None


@pytest.mark.parametrize("way, source", [("g", "graphs"), ("rg", "ranges")])
def test_whole_graphs_keep_the_steps_and_the_budget(box, paced, way, source):
    sim = f"{MENDED},ns_of_big=6000000,ns_of_small=2000000"  # So that waking the host is a small part of a step.
    nodes, _ = record(box, paced, way, steps=50, sim=sim)
    whole, errors = record(box, paced, way, steps=50, sim=sim, BRICK_GRAPHS="whole")
    assert (errors, whole["totals"]["graph_count"], whole["totals"]["kernel_count"]) == ("", 50, 0)
    assert (whole["steps"]["source"], whole["steps"]["count"]) == (source, nodes["steps"]["count"])
    assert whole["steps"]["p50_ns"] == pytest.approx(nodes["steps"]["p50_ns"], rel=0.05)
    assert whole["devices"][0]["compute_ns"] == pytest.approx(nodes["devices"][0]["compute_ns"], rel=0.01)
    assert sum(row["ns"] for row in whole["idle"]) == whole["devices"][0]["idle_ns"]
    assert issues(whole) == {"whole_graphs": {"totals"}} and "without --graphs whole" in box.text("report")


@pytest.mark.parametrize("sim, message", [(MENDED + ",hardware_trace", ""), ("hardware_trace", "leaks"),
                                          (MENDED, "needs a Blackwell GPU"), ("version=24", "tracing as usual")])
def test_the_hardware_trace_is_asked_for_when_the_driver_starts(box, paced, sim, message):
    report, errors = record(box, paced, "r", steps=5, sim=sim, BRICK_HARDWARE_TRACE="on")
    assert message in errors and errors.count("\n") == (1 if message else 0)
    assert cupti_calls(box, "cuptiActivityEnableHWTrace") == [1] and report["totals"]["kernel_count"] == 20


def test_the_hardware_trace_is_off_by_default(box, paced):
    record(box, paced, "r", steps=5, sim="hardware_trace")
    assert cupti_calls(box, "cuptiActivityEnableHWTrace") == []


def test_the_report_says_what_profiling_cost(box, paced):
    few, many = (record(box, paced, "r", steps, "ns_of_big=1,ns_of_small=1")[0]["cost"] for steps in (1, 20_000))
    assert all(0 < many[key] < many["process_ns"] for key in ("calls_ns", "setup_ns", "threads_ns", "relay_ns"))
    assert many["calls_ns"] > few["calls_ns"]
    assert re.search(r"COST brick took .* in the program's calls \([\d.]+% of its time\) and "
                     r".* on its own threads \| CUPTI",
                     " ".join(box.text("report", "--section", "cost").split()))


@pytest.mark.parametrize("host_us, is_suspect", [(1, True), (20, False)])
def test_a_wait_that_the_profiler_could_cause_says_so(box, host_us, is_suspect):
    trace = Trace()
    for _ in trace.steps(10):
        for _ in range(100):
            trace.host(host_us)
            trace.kernel(GEMM, 3.5)
        trace.sync()
    (finding,) = [one for one in report_on(box, trace)["findings"] if one["id"] == "launch_bound"]
    assert ("The profiler itself could cause" in finding["evidence"]) == is_suspect
