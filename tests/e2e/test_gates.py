"""No gate passes, and no verdict is given, on data that cannot support it."""

import random
import shutil
import string
import urllib.request

import pytest
from collectors import Collector
from conftest import BRICKCTL, HOST, issues, wait_until, warnings
from made_up import GEMM, MUL, Trace, report_on, training
from test_metrics import series

MIB = 1 << 20


def test_a_build_whose_launches_fail_is_not_faster(box):
    for name, second in (("good", "timed:k:2"), ("bad", "bad_launch")):
        assert box.host(f"push:step timed:k:2 {second} sync pop " * 12, BRICK_OUTPUT=f"{name}.pb").returncode == 0
    diff = box.json("diff", "good.pb", "bad.pb")
    assert (diff["verdict"], diff["percent"]) == ("unknown", None)
    assert diff["text"].startswith("bad.pb: 12 launches or copies failed (cuLaunchKernel: CUDA_ERROR_INVALID_VALUE)")
    assert box.text("diff", "good.pb", "bad.pb").count("launches or copies failed") == 1
    rules = box.check("bad.pb", "--baseline", "good.pb", "--max-regression", "5%", "--max-syncs", 9)
    assert [(rule["status"], "failed" in rule["reason"]) for rule in rules] == [("fail", True)] * 2


def server(name_of, requests, layers):
    trace = Trace()
    with trace.range("step"):
        for request in range(requests):
            with trace.range(name_of(request)):
                for layer in range(layers):
                    with trace.range(f"layer_{layer}"):
                        with trace.range("Mlp"):
                            trace.kernel(MUL, 3) if layer == 0 else trace.host(1)
                        trace.host(1)
    return trace


@pytest.mark.parametrize("name_of, path", [
    ("request {}".format, "request *"),
    (lambda i: "".join(random.Random(i).choices(string.ascii_uppercase[6:12], k=12)), "(more bricks)")])
def test_ranges_named_for_ids_cost_nothing_beneath_them(box, name_of, path):
    report = report_on(box, server(name_of, requests=1100, layers=50))
    assert ["step", path, "layer_0", "Mlp"] in [brick["path"] for brick in report["bricks"]]
    assert [(row["name"], row["count"]) for row in report["categories"]] == [("ffn", 1100)]
    (rule,) = box.check("trace.json", "--max-brick-time", "Mlp=3ms")
    assert (rule["status"], rule["measured"]) == ("fail", 1100 * 3000)


def test_a_full_tree_keeps_the_categories_and_fails_a_rule_on_bricks(box):
    trace = Trace()
    for depth in range(256):
        trace.add("user_annotation", "deep", trace.now - 1, 1000 - depth)
    with trace.range("Mlp"):
        trace.kernel(MUL, 3)
    report = report_on(box, trace)
    assert issues(report)["too_many_names"] == {"bricks"}
    assert "too many bricks" in box.check("trace.json", "--max-category-share", "ffn=1%")[0]["reason"]


def test_memory_is_followed_through_a_pause(box):
    steps = f"malloc:weights:{64 * MIB} malloc:gone:{MIB} free:gone profiler_start malloc:small:1000 launch:k sync"
    report = box.profile(steps, BRICK_START="paused")
    assert report["devices"][0]["memory"]["live_at_exit_bytes"] == 64 * MIB + 1000
    (rule,) = box.check("run.pb", "--max-memory", "1MB")
    assert (rule["status"], rule["measured"]) == ("fail", 65 * MIB)


@pytest.mark.parametrize("first, live", [("", 64), ("reset", 0)])
def test_a_flight_recorder_restates_what_is_allocated_and_remembers_the_peak(box, first, live):
    report = box.profile(f"malloc:weights:{64 * MIB} malloc:gone:{32 * MIB} free:gone {first} trickle:2500:1 "
                         "malloc:small:1000 sync", BRICK_KEEP="1s")
    assert issues(report).keys() - {"sampled"} == {"trimmed"}
    memory = report["devices"][0]["memory"]
    assert (memory["peak_bytes"], memory["live_at_exit_bytes"]) == (96 * MIB, live * MIB + 1000)
    assert box.check("run.pb", "--max-memory", "1MB")[0]["status"] == "fail"


def batches():
    trace = Trace()
    kinds = [("DECODE bs=16", 100), ("DECODE bs=1", 900), ("EXTEND bs=1", 5000), ("DECODE bs=160", 700)]
    for name, duration in kinds * 6:
        with trace.range(f"step[{name}]"):
            trace.kernel(GEMM, duration), trace.sync()
    return trace


@pytest.mark.parametrize("name, count, gemm_us", [
    ("step[DECODE bs=16]", 6, 100), ("step[DECODE]", 18, 1700 / 3), ("step", 24, 1675)])
def test_a_step_name_selects_exactly_what_it_says(box, name, count, gemm_us):
    steps = report_on(box, batches(), "--step-name", name)["steps"]
    assert (steps["name"], steps["count"]) == (name, count)
    rate, kernel = box.check("trace.json", "--step-name", name, "--min-rate", 1, "--max-kernel-time", "gemm=1s")
    assert (1e6 / rate["measured"], kernel["measured"]) == pytest.approx((gemm_us + 6, 1000 * gemm_us))
    compute = box.json("diff", "trace.json", "trace.json", "--step-name", name)["budget"][0]
    assert compute["after_ns"] == pytest.approx(1000 * gemm_us)


def test_a_step_name_with_details_that_no_range_has_is_refused(box):
    file = batches().write(box.folder / "trace.json")
    assert "no range is named" in box.run(BRICKCTL, "report", file, "--step-name", "step[DECODE bs=2]").stderr


@pytest.mark.parametrize("stall_first", [True, False])
@pytest.mark.parametrize("flags", ["--steps 3", "--from 9.85ms --to 63.1ms"])
def test_a_stall_at_the_edge_of_a_selection_is_in_it(box, stall_first, flags):
    trace = Trace()
    for step in trace.steps(6):
        for is_stall in (stall_first, not stall_first):
            if not is_stall:
                trace.layers(), trace.sync()
            elif step == 3:
                with trace.range("save"):
                    trace.host(50000)
    report = report_on(box, trace, *flags.split())
    assert report["verdict"]["bound"] == "host" and "save" in report["verdict"]["text"]
    idle_ns = report["devices"][0]["idle_ns"]
    assert idle_ns == pytest.approx(50e6, rel=0.01) and sum(row["ns"] for row in report["idle"]) == idle_ns


@pytest.mark.parametrize("position, duration", [(5, 3.4e6), (5, 3e15), (-1, 3e15)])
def test_an_impossible_duration_gives_no_verdict(box, position, duration):
    trace = training()
    [event for event in trace.events if event["cat"] == "kernel"][position]["dur"] = duration
    report = report_on(box, trace)
    assert "shares" in issues(report)["impossible_duration"]
    assert (report["verdict"]["bound"], report["findings"], report["hotspots"]) == (None, [], [])


def test_long_work_beside_other_streams_or_a_graphs_own_branches_is_possible(box):
    trace = training(lambda trace, _: trace.kernel(GEMM, 3000, stream=8))
    trace.call("cudaGraphLaunch")
    for start, duration in ((0, 5000), (10, 100), (200, 100), (400, 100)):
        trace.add("kernel", GEMM, trace.now + start, duration, device=0, stream=7, correlation=trace.correlation)
    assert issues(report_on(box, trace)) == {}


def test_a_run_with_no_gpu_work_says_so(box):
    trace = Trace()
    with trace.range("aten::mm", "cpu_op"):
        trace.host(10)
    assert "no timed GPU work" in box.text("report", trace.write(box.folder / "trace.json"))


def test_a_run_that_is_cut_between_two_processes_is_not_whole(box):
    collector = Collector(box)
    variables = {"BRICK_COLLECTOR": collector.address, "BRICK_RUN": "job"}
    box.host("flood:70 sync", **variables)
    first = shutil.copy(box.folder / "stored/job.pb", box.folder / "first.pb").read_bytes()
    box.host("flood:70 sync", **variables)
    whole = (box.folder / "stored/job.pb").read_bytes()
    assert [box.report(file)["quality"]["complete"] for file in ("first.pb", "stored/job.pb")] == [True, True]
    end_mark = whole[-18:]
    assert first.endswith(end_mark) and whole.count(end_mark) == 1
    (box.folder / "cut.pb").write_bytes(whole[:len(first) - len(end_mark)])
    report = box.report("cut.pb")
    assert (report["totals"]["kernel_count"], report["quality"]["complete"]) == (70, False)
    assert "no end mark" in warnings(report)


def lost_events(collector, reason):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(collector.metrics) as answer:
        return series(answer.read().decode(), "lost_events_total")[f'reason="{reason}"']


def test_top_and_the_metrics_count_what_a_takeover_costs_while_it_lasts(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    host = box.start(HOST, *"find_cupti flood:70 sync flush take_buffers flood:12000 sync wait".split(),
                     **box.injected({"BRICK_COLLECTOR": collector.address, "sim": "kernel_ns=0,launch_ns=2000"}))
    box.expect(host, b"waiting")
    wait_until(lambda: lost_events(collector, "no_record") == 12000)
    view = box.json("top", "--collector", collector.address)
    assert view["quality"]["no_record"] == 12000 and "totals" in issues(view)["no_record"]
    box.finish(host)
    assert box.report("stored/run.pb")["quality"]["no_record"] == lost_events(collector, "no_record") == 12000


def test_top_and_the_metrics_count_what_a_full_disk_costs(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0", wrapper=("prlimit", "--fsize=20000"))
    box.host("flood:50000 sync", BRICK_COLLECTOR=collector.address, BRICK_ON_FULL="wait", sim="launch_ns=2000")
    view = box.json("top", "--collector", collector.address)
    assert view["quality"]["dropped"] == lost_events(collector, "disk_full") > 40000
    assert not view["verdict"]["trusted"]


def without(trace, category, chosen):
    events = [event for event in trace.events if event["cat"] == category]
    for index, event in enumerate(events):
        if chosen(index, event):
            trace.events.remove(event)
    return trace


def test_graph_launches_with_no_work_fail_a_rule_on_kernels(box):
    trace = Trace()
    for _ in trace.steps(30):
        trace.graph((GEMM, 1000))
        trace.sync()
    file = without(trace, "kernel", lambda index, _: index % 3).write(box.folder / "trace.json")
    (rule,) = box.check(file, "--max-kernel-time", "gemm=500us")
    assert rule["status"] == "fail" and "20 graph launches have no work" in rule["reason"]


@pytest.mark.parametrize("lost, invalid", [(range(1, 96, 48), {"bricks"}), (range(12), set())])
def test_work_with_no_launch_counts_by_its_time_unless_it_was_queued_before_the_recording(box, lost, invalid):
    trace = training()
    launches = [event for event in trace.events if event["name"] == "cudaLaunchKernel"]
    trace.events = [event for event in trace.events if not any(event is launches[index] for index in lost)]
    assert issues(report_on(box, trace))["no_launch"] == invalid


@pytest.mark.parametrize("position, duration", [(-2, 3.4e6), (-1, 2.6e12)])
def test_an_impossible_duration_at_the_end_gives_no_verdict_either(box, position, duration):
    trace = training()
    [event for event in trace.events if event["cat"] == "kernel"][position]["dur"] = duration
    assert report_on(box, trace)["verdict"]["bound"] is None


def test_a_stall_between_two_steps_belongs_to_the_second(box):
    trace = Trace()
    for step in range(6):
        trace.host(50_000 if step == 4 else 0)
        with trace.range("step"):
            trace.layers()
            trace.sync()
    assert [report_on(box, trace, "--steps", step)["verdict"]["bound"] for step in (3, 4)] == ["compute", "host"]


def test_a_goal_that_is_only_reported_does_not_pass_a_job_that_is_not_whole(box):
    good = training().write(box.folder / "good.json")
    (box.folder / "cut.json").write_bytes(good.read_bytes()[:-200])
    assert box.run(BRICKCTL, "check", "cut.json", "--baseline", good, "--stretch-speedup", 1.2).returncode == 1


@pytest.mark.parametrize("last, invalid", [("request_17", None), ("Mlp", {"bricks"})])
def test_a_range_that_encloses_nothing_fails_a_rule_on_bricks_unless_it_is_one_more_request(box, last, invalid):
    names = [f"request_{i}" for i in range(16)] + [last]
    steps = [f"start:{name}" for name in names] + ["launch:k sync"] + [f"end:{name}" for name in names]
    assert issues(box.profile("sync " + " ".join(steps))).get("lost_ranges") == invalid


def test_a_rank_with_fewer_steps_still_counts(box):
    (box.folder / "job").mkdir()
    training(steps=20).write(box.folder / "job/0.json")
    training(lambda trace, _: trace.host(10_000), steps=8, rank=1).write(box.folder / "job/1.json")
    assert box.check("job", "--max-idle-share", "10%")[0]["status"] == "fail"
    assert box.check("job", "--max-syncs", 1)[0]["measured"] == 1
