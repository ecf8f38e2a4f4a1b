"""Slow steps, long waits and lasting changes, the times of day that lead to them, and a run that is still open."""

import datetime
import json
import random
import re

import pytest

from conftest import BRICKCTL, issues, wait_until
from made_up import ADD, GEMM, Trace, all_reduce, job, report_on, training

START = datetime.datetime(2026, 3, 4, 10, 42, 50, tzinfo=datetime.timezone.utc)


def with_lengths(lengths_us, between=lambda trace, step: None):
    trace = Trace()
    for step, length in enumerate(lengths_us):
        between(trace, step)
        with trace.range("step"):
            trace.kernel(GEMM, length)
            trace.sync()
    return trace


def dated(box, trace, start=START):
    path = trace.write(box.folder / "dated.json")
    path.write_text(json.dumps({"baseTimeNanoseconds": int(start.timestamp()) * 10**9 - 1_000_000,
                                **json.loads(path.read_text())}))
    return path


def names(row):
    return [difference["name"] for difference in row["differences"]]


def test_each_stall_has_its_time_and_its_cause(box):
    def extra(trace, step):
        if step == 20:
            trace.call("cudaMalloc", 300_000)
        if step == 70:
            trace.kernel(ADD, 900_000)

    path = dated(box, training(extra, steps=100))
    second, first = box.json("report", path)["steps"]["slow"]
    assert (first["index"], names(first)) == (20, ["idle in cudaMalloc"])
    assert second["index"] == 70 and "add" in names(second)[0]
    assert first["ns"] - first["usual_ns"] == 300_000_000
    assert first["start_unix_ns"] == int(START.timestamp()) * 10**9 + 20 * first["usual_ns"]
    text = " ".join(box.run(BRICKCTL, "report", path, TZ="UTC").stdout.split())
    assert re.search(r"Step 70 at 2026-03-04 10:42:50\.5\d\d took 903 ms.*Step 20 at .* more idle in cudaMalloc", text)
    assert [row["index"] for row in box.json("report", path, "--steps", "50:")["steps"]["slow"]] == [70]


def test_a_stall_between_two_steps_is_a_wait(box):
    trace = with_lengths([1000] * 30, lambda trace, step: trace.call("cudaFree", 50_000 if step == 12 else 10))
    steps = report_on(box, trace)["steps"]
    (wait,) = steps["waits"]
    assert (wait["index"], wait["ns"], wait["usual_ns"], names(wait)) == (12, 50_000_000, 10_000, ["idle in cudaFree"])
    assert steps["slow"] == [] and "Step 12 began after a wait of 50.0 ms" in box.text("report", "trace.json")


def four_ranks(box, fault, steps=60):
    def step(traces, index):
        for trace in traces:
            trace.kernel(GEMM, 10_000 + fault(trace, index))
        all_reduce(traces, 500)
        for trace in traces:
            trace.sync()

    (box.folder / "job").mkdir()
    for trace in job(4, step, steps):
        trace.write(box.folder / f"job/rank{trace.rank}.json")
    return box.report("job")["steps"]


def test_a_stall_of_all_ranks_is_one_incident_of_the_rank_that_did_not_wait(box):
    def fault(trace, index):
        if (trace.rank, index) == (2, 15) or index == 40:
            trace.call("cudaMalloc", 80_000 if index == 15 else 50_000)
        return 0

    assert [(row["index"], row["rank"], names(row)) for row in four_ranks(box, fault)["slow"]] == [
        (15, 2, ["idle in cudaMalloc"]), (40, None, ["idle in cudaMalloc"])]
    assert "rank 2 has 80.0 ms more idle in cudaMalloc" in " ".join(box.text("report", "job").split())


def test_a_gpu_that_slows_down_for_good_is_a_change_with_its_rank(box):
    (change,) = four_ranks(box, lambda trace, index: 3000 if trace.rank == 3 and index >= 37 else 0)["changes"]
    assert (change["index"], change["rank"], names(change)) == (37, 3, [GEMM])
    assert change["ns"] - change["usual_ns"] == change["differences"][0]["extra_ns"] == 3_000_000


@pytest.mark.parametrize("waits_on_the_host", [False, True])
def test_a_stall_after_a_steps_last_collective_is_still_one_incident(box, waits_on_the_host):
    def step(traces, index):
        latest = max(trace.now for trace in traces)
        for trace in traces:
            if waits_on_the_host:
                with trace.range("barrier"):
                    trace.host(latest + 1 - trace.now)
            trace.kernel(GEMM, 10_000)
        all_reduce(traces, 500)
        for trace in traces:
            trace.sync()
        traces[2].call("cudaMalloc", 80_000 if index == 15 else 1)

    (box.folder / "job").mkdir()
    for trace in job(4, step, 30):
        trace.write(box.folder / f"job/rank{trace.rank}.json")
    (row,) = box.report("job")["steps"]["slow"]
    assert (row["index"], row["rank"], names(row)) == (15, 2, ["idle in cudaMalloc"])


def test_a_change_neither_counts_as_slow_steps_nor_hides_one(box):
    steps = report_on(box, with_lengths([10_000] * 30 + [18_000] + [10_000] * 39 + [25_000] * 30))["steps"]
    assert ([row["index"] for row in steps["slow"]], [row["index"] for row in steps["changes"]]) == ([30], [70])


def test_a_change_in_one_of_two_uncoupled_ranks(box):
    (box.folder / "job").mkdir()
    for rank in range(2):
        trace = Trace(rank)
        for index in trace.steps(60):
            trace.kernel(GEMM, 15_000 if rank == 1 and index >= 30 else 10_000)
            trace.sync()
        trace.write(box.folder / f"job/rank{rank}.json")
    assert [(row["index"], row["rank"]) for row in box.report("job")["steps"]["changes"]] == [(30, 1)]


def noisy(levels, seed):
    """With a noise of 2%, and a stall in one step of fifty."""
    draw = random.Random(seed)
    return [round(level * draw.gauss(1, 0.02) * (5 if draw.random() < 0.02 else 1)) for level in levels]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("levels, starts", [
    ([1000] * 400, []),
    (range(1000, 1800, 2), []),
    (range(10_000, 16_000, 100), []),
    (([1000] * 20 + [1200] * 20) * 50, []),
    ([1000, 1500] * 200, []),
    ([1000] * 380 + [1300] * 20, [380]),
    ([1000] * 150 + [1200] * 60 + [1000] * 190, [150, 210]),
    ([1000] * 7001 + [1150] * 3000, [7001])],
    ids=["steady", "drift", "steep", "phases", "turns", "late", "spell", "long"])
def test_only_a_jump_that_lasts_is_a_change(box, levels, starts, seed):
    changes = report_on(box, with_lengths(noisy(levels, seed)))["steps"]["changes"]
    assert [row["index"] for row in changes] == pytest.approx(starts, abs=1)
    for row in changes:
        assert row["differences"][0]["extra_ns"] == row["ns"] - row["usual_ns"]


@pytest.mark.parametrize("zone, flags, count", [
    ("UTC", ["--from", "10:43"], 20),
    ("UTC", ["--from", "10:42:55", "--to", "10:43"], 5),
    ("Asia/Tokyo", ["--to", "19:43"], 10),
    ("Asia/Tokyo", ["--from", "2026-03-04 19:43:10"], 10),
    ("Asia/Tokyo", ["--from", "2026-03-04T10:43:10Z"], 10),
    ("UTC", ["--from", "-6.5s", "--to=-2.5s"], 4),
    ("UTC", ["--last", "5.5s"], 5),
    ("UTC", ["--last", "1h"], 30)])
def test_times_of_day_and_from_the_end(box, zone, flags, count):
    result = box.run(BRICKCTL, "report", "--json", dated(box, with_lengths([1_000_000] * 30)), *flags, TZ=zone)
    assert json.loads(result.stdout)["totals"]["kernel_count"] == count


def test_a_time_of_day_past_midnight(box):
    path = dated(box, with_lengths([1_000_000] * 30), START.replace(hour=23, minute=59))
    result = box.run(BRICKCTL, "report", "--json", path, "--from", "23:59:55", "--to", "0:00:05", TZ="UTC")
    assert json.loads(result.stdout)["totals"]["kernel_count"] == 10


@pytest.mark.parametrize("file, flags, words", [
    ("dated.json", ["--from", "11:00"], "goes from 2026-03-04 10:42:50.000 to 2026-03-04 10:43:20"),
    ("dated.json", ["--from", "10:43", "--to", "10:42:55"], "--to must be after --from"),
    ("dated.json", ["--from", "25:00"], "such as 1.5s, -6m or 10:43"),
    ("dated.json", ["--last", "10:43"], "a length such as 5m"),
    ("plain.json", ["--from", "10:43"], "no times of day")])
def test_a_time_that_cannot_be_is_refused(box, file, flags, words):
    trace = with_lengths([1_000_000] * 30)
    dated(box, trace)
    trace.write(box.folder / "plain.json")
    result = box.run(BRICKCTL, "report", file, *flags, TZ="UTC")
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("keep", [None, "10m"])
def test_one_command_finds_both_stalls_of_a_live_server(box, keep):
    step = "push:step timed:k:2 sync pop "
    host = box.start_host("init " + step * 150 + "push:step push:evict sleep:400 pop timed:k:2 sync pop " + step * 150
                          + "push:step timed:k:2 timed:rebuild:300 sync pop " + step * 50 + "wait", BRICK_KEEP=keep)
    wait_until(lambda: (result := box.run(BRICKCTL, "report", "--json")).returncode == 0
               and json.loads(result.stdout)["totals"]["kernel_count"] == 353)
    report = box.report()
    assert [(row["index"], names(row)[0]) for row in report["steps"]["slow"][:2]] == [
        (150, "idle in evict"), (301, "rebuild")]
    assert issues(report) == {"running": {"completeness"}}
    text = box.text("report", "--last", "5m")
    assert "RUNNING " in text and "WARNING" not in text and len(re.findall(r"Step (150|301) at \d\d:", text)) == 2
    assert box.run(BRICKCTL, "check", "run.pb", "--max-idle-share", "100%").returncode == 1
    host.kill()
    wait_until(lambda: "running" not in issues(box.report()))


def test_a_lasting_growth_of_the_time_between_steps_is_a_change(box):
    trace = with_lengths([5000] * 80, lambda trace, step: trace.call("cudaFree", 3000 if step >= 50 else 100))
    (change,) = report_on(box, trace)["steps"]["changes"]
    assert (change["index"], change["is_between_steps"], change["ns"], change["usual_ns"], names(change)) == (
        50, True, 3_000_000, 100_000, ["idle in cudaFree"])
    assert "the wait before a step takes 3.00 ms instead of 100 us" in " ".join(box.text("report",
                                                                                         "trace.json").split())
