"""What a flight recorder keeps once the events are gone: numbers of steps, summaries, and the events of stalls."""

import datetime
import re
import shutil
import sqlite3
import tarfile

import pytest

from collectors import Collector
from conftest import BRICKCTL, HOST, Sandbox, kernels_by_name, wait_until, warnings

SIZE = 1 << 20
STALL = 30
KERNELS = 400


def steps(count, name="push:step", stall=None):
    return "".join(f"{name} flood:{KERNELS} {'timed:rebuild:300' if i == stall else ''} sync pop "
                   for i in range(count))


def rows(box, sql, run="run.pb"):
    box.text("export", run, "--format", "summaries", "-o", "summaries.db")
    return sqlite3.connect(box.folder / "summaries.db").execute(sql).fetchall()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("history"))
    try:
        result = box.host("init " + steps(900, stall=STALL) + "push:step timed:last:1 sync pop", sim="launch_ns=3000",
                          BRICK_KEEP_SIZE=SIZE, BRICK_ON_FULL="wait")
        assert (result.returncode, result.stderr) == (0, "")
        yield box
    finally:
        box.close()


def test_steps_keep_their_numbers(recorded):
    report = recorded.report()
    first = report["steps"]["first_index"]
    assert STALL + 2 < first and first + report["steps"]["count"] == 901 and "leave some out" not in warnings(report)
    assert list(kernels_by_name(recorded.json("report", "--steps", 900))) == ["last"]
    assert "last" in [node["name"] for node in recorded.json("tree", "--step", 900)["nodes"]]
    assert f"STEP 900 (of {first} to 900)" in recorded.text("tree", "--step", 900)
    recorded.text("export", "--format", "sqlite", "-o", "run.db")
    assert sqlite3.connect(recorded.folder / "run.db").execute(
        "SELECT step, (SELECT max(step) FROM steps) FROM named_work WHERE name = 'last'").fetchall() == [(900, 900)]
    result = recorded.run(BRICKCTL, "report", "--steps", 3 * STALL + 1000)
    assert result.returncode == 2 and f"the run has steps {first} to 900" in result.stderr


def test_every_step_and_kernel_is_in_the_summaries_once(recorded):
    assert rows(recorded, "SELECT step FROM steps ORDER BY start_ns") == [(i,) for i in range(901)]
    assert rows(recorded, "SELECT sum(launches) FROM interval_kernels") == [(900 * KERNELS + 2,)]
    assert rows(recorded, f"SELECT step FROM steps WHERE kernel_count != {KERNELS}") == [(STALL,), (900,)]
    assert sum(path.stat().st_size for path in (recorded.folder / "run.pb").iterdir()) <= SIZE


def test_a_deleted_stall_is_listed_with_its_cause_and_keeps_its_events(recorded):
    report = recorded.report()
    stall = next(row for row in report["steps"]["slow"] if row["index"] == STALL)
    assert (stall["differences"][0]["name"], stall["is_deleted"]) == ("rebuild", False) and stall["ns"] > 300e6
    assert "rebuild" not in kernels_by_name(report)
    assert "rebuild" in [row["name"] for row in report["earlier"]["kernels"]]
    assert re.search(rf"Step {STALL} at .* more in rebuild.* EARLIER From", " ".join(recorded.text("report").split()))
    kept = recorded.json("report", "--steps", STALL)
    assert kept["totals"]["kernel_count"] == KERNELS + 1 and kernels_by_name(kept)["rebuild"]["count"] == 1
    assert [row["code"] for row in kept["quality"]["issues"]] == ["trimmed"]
    assert "rebuild" in recorded.text("tree", "--step", STALL)
    assert recorded.json("whatif", "--step", STALL)["step"] == STALL


def test_a_deleted_time_is_answered_from_the_summaries(recorded):
    earlier = recorded.report()["earlier"]

    def time(ns):
        return datetime.datetime.fromtimestamp(ns / 1e9, datetime.timezone.utc).isoformat()
    flags = "--from", time(earlier["start_unix_ns"] - 10**9), "--to", time(earlier["start_unix_ns"] + 700_000_000)
    report = recorded.json("report", *flags)
    assert report["processes"] == [] and STALL in [row["index"] for row in report["steps"]["slow"]]
    assert "has deleted the events of that time" in recorded.text("report", *flags)
    assert recorded.json("report", "--last", "100ms")["earlier"] is None


def test_a_packed_or_damaged_recorder_reads_as_far_as_it_can(recorded, box):
    run = shutil.copytree(recorded.folder / "run.pb", box.folder / "run.pb")
    with tarfile.open(box.folder / "run.tar", "w") as archive:
        archive.add(run, "run.pb")
    assert box.report("run.tar") == box.report()
    for path in run.glob("kept-*"):
        path.unlink()
    report = box.report()
    assert (report["steps"]["first_index"], report["earlier"]) == (0, None) and "leave some out" in warnings(report)


def test_inferred_steps_keep_their_numbers_while_it_runs(box):
    graph = "init begin_capture on_stream:a on_stream:b on_stream:c end_capture instantiate "
    host = box.start_host(graph + "replay:1500 sync flush wait " * 30, BRICK_KEEP_SIZE="256K", sim="launch_ns=20000")
    for rounds in range(1, 30):
        total = 1500 * rounds
        report = box.report_when(lambda report, total=total: report["steps"]["count"]
                                 and report["steps"]["first_index"] + report["steps"]["count"] >= total)
        assert report["steps"]["first_index"] + report["steps"]["count"] == total
        box.resume(host)
    assert report["steps"]["first_index"] > 0


def test_work_is_summarised_when_the_file_of_its_launches_is_deleted(box):
    """Three files are summarised at once. The run ends when the fourth is finished and the third is gone."""
    collector = Collector(box, "--keep-size", "512K")
    host = box.start_host("init " + (steps(20) + "flush sleep:150 wait ") * 20, sim="launch_ns=3000",
                          BRICK_COLLECTOR=collector.address, BRICK_ON_FULL="wait")
    run, count = box.folder / "stored/run.pb", 20
    while not list(run.glob("events-000004-*")):
        box.resume(host)
        count += 20
    box.report_when(lambda report: report["steps"]["count"] and list(run.glob("kept-summary-*"))
                    and report["steps"]["first_index"] + report["steps"]["count"] == count, run)
    for path in run.glob("events-00000[012]-*"):
        path.unlink()
    host.kill()
    wait_until(lambda: rows(box, "SELECT sum(launches) FROM interval_kernels", run) == [(count * KERNELS,)])


def totals_have_holes(box, run):
    exported = box.run(BRICKCTL, "export", run, "--format", "summaries", "-o", "totals.db")
    assert exported.returncode == 0, exported.stderr
    return "these totals lack some" in exported.stderr


def record_across_a_kill(box, meanwhile=lambda run: None):
    """Returns how many launches of 600 steps the recorder has summarised or kept."""
    collector = Collector(box, "--keep-size", "512K")
    host = box.start(HOST, *("init " + steps(250) + "wait " + steps(350)).split(), **box.injected({
        "sim": "launch_ns=3000", "BRICK_COLLECTOR": collector.address, "BRICK_ON_FULL": "wait"}))
    box.expect(host, b"waiting")
    box.report_when(lambda report: report["steps"]["count"] and "leave some out" not in warnings(report)
                    and report["steps"]["first_index"] + report["steps"]["count"] == 250, "stored/run.pb")
    collector.process.kill()
    collector.process.wait()
    meanwhile(box.folder / "stored/run.pb")
    Collector(box, "--keep-size", "512K", listen=collector.address)
    assert box.finish(host) == ""
    return rows(box, "SELECT sum(launches) FROM interval_kernels", "stored/run.pb")[0][0]


def test_a_new_collector_goes_on_with_the_history(box):
    launches = record_across_a_kill(box)
    # The launches of the step at the summary's end may have been in a deleted file, which only the first had open.
    assert 598 * KERNELS < launches <= 600 * KERNELS
    assert launches == 600 * KERNELS or totals_have_holes(box, "stored/run.pb")
    assert rows(box, "SELECT max(step) FROM steps", "stored/run.pb") == [(599,)]


def test_a_hole_in_the_history_is_reported_after_later_summaries_too(box):
    def lose_summaries(run):
        for path in run.glob("kept-*"):
            path.unlink()
    assert record_across_a_kill(box, lose_summaries) < 600 * KERNELS
    report = box.report("stored/run.pb")
    assert report["earlier"] is not None and "leave some out" in warnings(report)
    assert totals_have_holes(box, "stored/run.pb")


def test_a_gpu_that_is_never_idle_is_reported_as_it_runs(box):
    """No flush finds its buffer free of running work, so only full buffers come."""
    step = "push:step timed:gemm:20 sync pop "
    program = "init " + step * 20 + "push:step push:evict sleep:400 pop timed:gemm:20 sync pop " + step * 450
    host = box.start(HOST, *program.split(), **box.injected({}))
    report = box.report_when(lambda report: (report["steps"]["count"] or 0) > 200)
    assert host.poll() is None and report["totals"]["kernel_count"] > 150
    assert [row["code"] for row in report["quality"]["issues"]] == ["running"] and report["verdict"]["trusted"]
    assert report["steps"]["slow"][0]["differences"][0]["name"] == "idle in evict"


def test_a_recorder_that_has_lost_its_start_keeps_migrations(box):
    program = f"init {steps(300)} malloc_managed:a:{SIZE} launch:k sync prefetch_to_host:a sync"
    assert box.host(program, sim="launch_ns=3000", BRICK_KEEP_SIZE="512K", BRICK_ON_FULL="wait").returncode == 0
    report = box.report()
    assert "deleted the run's start" in warnings(report)
    assert [row["bytes"] for row in report["copies"] if row["migration"]] == [SIZE, SIZE]
    box.text("export", "run.pb", "--format", "chrome", "-o", "trace.json")
    assert sum(row["bytes"] for row in box.report("trace.json")["copies"]) == 2 * SIZE


def test_an_idle_program_leaves_no_hole_in_the_history(box):
    """An idle relay sends a batch with no events every ten seconds, and each gets a file of its own."""
    program = "init " + steps(5) + "sleep:22000 " + steps(5) + "push:rest sleep:50 pop " * 40
    assert box.host(program, BRICK_KEEP="1s", BRICK_SAMPLES="off").returncode == 0
    assert "leave some out" not in warnings(box.report()) and not totals_have_holes(box, "run.pb")
    assert rows(box, "SELECT sum(launches) FROM interval_kernels") == [(10 * KERNELS,)]
    assert rows(box, "SELECT sum(idle_ns) FROM interval_idle")[0][0] > 22e9


def test_a_gap_that_is_longer_than_the_recorder_keeps_is_in_its_summaries(box):
    pause = "push:checkpoint " + "push:write sleep:50 pop " * 60 + "pop "
    result = box.host("init " + steps(5) + pause + steps(5) + "push:rest sleep:50 pop " * 40, BRICK_KEEP="1s")
    assert result.returncode == 0
    assert rows(box, "SELECT sum(idle_ns) FROM interval_idle")[0][0] > 3e9
