"""A program's own CUPTI client, such as torch.profiler, gets the trace that it would get without brick."""

import re
import select

import pytest

from conftest import BRICKCTL, BUILD, HOST, LIBRARY, TIMEOUT, assert_clean, kernels_by_name, warnings
from test_hazards import TAKEN, sanitized, unrandomised

SESSION = "profiler:start launch:theirs launch:theirs transfer sync profiler:stop"
# Older Kineto subscribes as it loads, and newer for each trace.
BEFORE, AFTER = "launch:before sync ", " launch:after sync "
GENERATIONS = {"subscribes_first": f"profiler:subscribe {BEFORE}" + (SESSION + AFTER) * 2,
               "subscribes_later": f"{BEFORE} profiler:subscribe " + (SESSION + AFTER) * 2,
               "subscribes_for_each": BEFORE + f"profiler:subscribe {SESSION} profiler:unsubscribe {AFTER}" * 2,
               "never_subscribes": BEFORE + (SESSION + AFTER) * 2}
GAPS = "capture paused for the program's own profiler, such as torch.profiler, so the run has 2 gaps"


def start(box, how, steps, **variables):
    if how == "run":
        return box.run(BRICKCTL, "run", "--", HOST, *steps.split(), **variables)
    return box.run(HOST, *steps.split(), **{how: LIBRARY}, **variables)


def counts(report):
    return {name: kernel["count"] for name, kernel in kernels_by_name(report).items()}


@pytest.mark.parametrize("version", [26, 28, 130001])
@pytest.mark.parametrize("how, generation", [
    (how, generation) for how in ("run", "LD_PRELOAD", "CUDA_INJECTION64_PATH") for generation in GENERATIONS
    if (how, generation) != ("CUDA_INJECTION64_PATH", "subscribes_first")])
def test_it_gets_its_trace_and_brick_resumes(box, how, generation, version):
    steps, sim = GENERATIONS[generation], f"version={version}"
    alone = box.run(HOST, *steps.split(), sim=sim)
    assert alone.stdout.count("kind 10: 2\n") == 2 and "error" not in alone.stdout
    result = start(box, how, steps, sim=sim)
    assert (result.returncode, result.stdout) == (0, alone.stdout) and "brick: " not in result.stderr
    report = box.report()
    assert counts(report) == {"before": 1, "after": 2} and GAPS in warnings(report)
    assert_clean({"quality": {**report["quality"], "warnings": []}})


@pytest.mark.parametrize("how", ["run", "LD_PRELOAD"])
def test_a_profiler_that_starts_before_cuda_goes_first(box, how):
    steps = f"profiler:subscribe {SESSION} launch:after sync"
    assert start(box, how, steps).stdout == box.run(HOST, *steps.split()).stdout
    assert counts(box.report()) == {"after": 1}


def test_times_after_a_handover_are_on_bricks_clock_again(box):
    start(box, "run", f"timed:before:20 sync {SESSION} timed:after:30 sync")
    report = box.report()
    assert {row["name"]: row["total_ns"] for row in report["kernels"]} == {
        "before": pytest.approx(20e6, rel=0.01), "after": pytest.approx(30e6, rel=0.01)}
    assert report["devices"][0]["span_ns"] < 60e9


def test_a_pause_between_setting_the_clock_and_tracing_is_one_gap(box):
    start(box, "run", f"launch:before sync profiler:set_clock sleep:400 {SESSION} launch:after sync")
    assert "so the run has 1 gap" in warnings(box.report())


def test_a_client_that_only_subscribes_costs_no_gap(box):
    steps = "launch:k profiler:subscribe launch:k profiler:disable_domain launch:k profiler:unsubscribe launch:k sync"
    assert_clean(report := box.profile(steps))
    assert counts(report) == {"k": 4}


def test_one_that_never_stops_is_named(box):
    assert "still had CUPTI at its end" in warnings(box.profile("launch:before sync profiler:start launch:theirs sync"))


def test_one_that_finalizes_cupti_gets_its_later_traces_too_and_brick_says_so(box):
    steps = f"launch:before sync {SESSION} profiler:finalize launch:after sync {SESSION}"
    result = start(box, "LD_PRELOAD", steps, sim="allow_finalize")
    assert result.stdout == box.run(HOST, *steps.split(), sim="allow_finalize").stdout
    assert "TEARDOWN_CUPTI" in result.stderr and "finalized CUPTI" in warnings(box.report())


def test_one_that_subscribed_before_brick_was_loaded_keeps_cupti_and_brick_says_how_to_share(box):
    steps = GENERATIONS["subscribes_first"]
    result = start(box, "CUDA_INJECTION64_PATH", steps)
    assert result.stdout == box.run(HOST, *steps.split()).stdout
    assert re.match("brick: .*already uses CUPTI.*brickctl run", result.stderr)


def test_a_takeover_that_brick_cannot_see_is_said_while_the_program_runs(box):
    host = box.start_host("find_cupti flood:70 sync flush take_buffers trickle:3000:200 wait")
    assert select.select([host.stderr], [], [], TIMEOUT)[0]
    assert host.stderr.readline().decode().startswith(TAKEN) and host.poll() is None


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_handovers_between_the_work_of_many_threads_are_clean(box, sanitizer):
    steps = "init every_nvtx_call " + "threads:4:700 sync profiler:start threads:4:70 sync profiler:stop " * 3
    report = sanitized(box, sanitizer, f"{steps} launch:last sync")
    assert report["totals"]["kernel_count"] == 3 * 2800 + 1 and "3 gaps" in warnings(report)


def test_a_program_built_with_addresssanitizer_starts_under_run(box):
    host = BUILD / "sim_address/host"
    result = box.run(*unrandomised(box), BRICKCTL, "run", "--", host, "launch:k", "sync", LD_LIBRARY_PATH=host.parent,
                     ASAN_OPTIONS="detect_leaks=0")
    assert (result.returncode, result.stdout) == (0, "done\n") and counts(box.report()) == {"k": 1}


@pytest.mark.parametrize("order", ["{brick} {early}", "{early} {brick}"])
def test_a_library_that_starts_cuda_before_main_is_captured(box, order):
    preload = order.format(brick=LIBRARY, early=BUILD / "sim/libearly_library.so")
    assert box.run(HOST, "launch:in_main", "sync", LD_PRELOAD=preload).returncode == 0
    assert_clean(report := box.report())
    assert counts(report) == {"before_main": 1, "in_main": 1}
    assert [row["path"] for row in report["bricks"]] == [["early"]]
