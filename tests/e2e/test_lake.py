"""brick.read and brick.lake, with DuckDB."""

import json
import os
import re

import pytest

from conftest import ROOT, wait_until
from fleet import make_job
from lakes import TOTALS, Lake, totals_of
from made_up import ADD, FLASH, GEMM, Trace, training

PYTHON = os.environ.get("BRICK_LAKE_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="BRICK_LAKE_PYTHON is not set")


@pytest.fixture
def lake(box):
    return Lake(box, PYTHON)


def test_read_gives_the_report_and_tables_for_pandas_and_polars(box, lake):
    report = box.decode()
    found = lake.evaluate("""
import json, brick, polars
run = brick.read("run.pb")
work, steps = run.tables["work"].to_pandas(), polars.from_arrow(run.tables["steps"])
print(json.dumps({"report": run.report, "rows": {name: table.num_rows for name, table in run.tables.items()},
                  "kernels": run.tables["kernels"].to_pylist(), "steps": steps["step"].to_list(),
                  "ns": int(work[work.type == "kernel"].duration_ns.sum()),
                  "chosen": brick.read("run.pb", steps="1:").report["steps"]["count"]}))""")
    assert (found["report"], found["kernels"], found["ns"]) == (report, report["kernels"],
                                                                report["totals"]["kernel_ns"])
    assert found["steps"] == list(range(report["steps"]["count"])) and found["chosen"] == report["steps"]["count"] - 1
    assert found["rows"]["ranges"] == report["totals"]["range_count"]
    assert found["rows"]["bricks"] == len(report["bricks"])


def test_a_missing_file_or_package_is_one_line(box, lake):
    assert "cannot read" in lake.evaluate("""
import json, brick, brick.results
try:
    brick.read("-absent.pb")
except brick.results.Error as error:
    print(json.dumps(str(error)))""")
    result = Lake(box, "/usr/bin/python3").run("add", "run.pb")
    assert (result.returncode, result.stderr) == (2, "brick.lake: this needs pyarrow: pip install pyarrow\n")
    for question, words in (("costly-kernels", "has no runs"), ("costly", "neither SQL nor one of")):
        assert words in lake.run("query", question).stderr
    training().write(box.folder / "good.json")
    result = lake.run("add", "absent.pb", "good.json")
    assert result.returncode == 2 and "absent.pb" in result.stderr and "added 1 process" in result.stdout
    (line,) = lake.run("query", "SELECT nothing FROM steps").stderr.splitlines()
    assert "nothing" in line


def test_the_totals_are_the_reports_and_adding_again_changes_nothing(box, lake):
    lake.name = "a [lake]"
    box.decode()
    rank = make_job(box.folder / "train", "link", layers=2)
    training().write(box.folder / "trace.json")
    lake.text("add", "train/node003.pb")
    lake.text("add", "run.pb", "train", "trace.json")
    assert lake.query(TOTALS) == [totals_of(*map(box.report, ("run.pb", "train", "trace.json")))]
    files = lake.files()
    box.text("import", "trace.json", "-o", "imported.pb")
    assert lake.text("add", "train", "run.pb", "train/node001.pb", "imported.pb").count("nothing new") == 4
    assert lake.files() == files
    assert [(row["host"], row["kind"]) for row in lake.query("stragglers")] == [(f"node{rank // 8:03d}", "slow_link")]
    assert lake.query("costly-kernels")[0]["name"] == box.report("train")["kernels"][0]["short_name"]
    assert [row["cause"] for row in lake.query("idle-hours") if row["job"] == "train"][0] == "range"
    assert re.match(r"name +kind +gpu_hours +launches +jobs\n", lake.text("query", "costly-kernels"))


def test_a_folder_adds_the_stragglers_that_its_files_could_not_show(box, lake):
    rank = make_job(box.folder / "train", "link", nodes=8, layers=2)
    lake.text("add", *sorted((box.folder / "train").iterdir()), "--job", "train")
    lake.text("add", "train")
    assert "nothing new" in lake.text("add", "train")
    assert lake.query(TOTALS) == [totals_of(box.report("train"))]
    assert [(row["host"], row["kind"]) for row in lake.query("stragglers")] == [(f"node{rank // 8:03d}", "slow_link")]


def test_ranks_that_start_on_different_days_are_added_once(box, lake):
    (box.folder / "job").mkdir()
    for rank, second in enumerate((-1, 1)):
        trace = training(rank=rank)
        for event in trace.events:
            event["ts"] += (20_000 * 86_400 + second) * 10**6
        trace.write(box.folder / "job" / f"{rank}.json")
    assert "2 processes" in lake.text("add", "job")
    assert lake.text("add", "job/1.json", "job/0.json", "job").count("nothing new") == 3


def test_events_come_only_on_request_and_once(box, lake):
    totals = box.decode()["totals"]
    lake.text("add", "run.pb")
    assert lake.run("query", "SELECT * FROM work").returncode == 2
    for words in ("events", "nothing new"):
        assert words in lake.text("add", "run.pb", "--events")
    assert lake.query("SELECT count(*) AS n, sum(duration_ns) AS ns FROM work WHERE type = 'kernel'") == [
        {"n": totals["kernel_count"], "ns": totals["kernel_ns"]}]
    assert lake.query("SELECT count(*) AS n FROM ranges") == [{"n": totals["range_count"]}]
    assert lake.query("SELECT sum(kernel_count) AS n FROM steps") == lake.query(
        "SELECT count(step) AS n FROM work WHERE type = 'kernel'")


def test_a_kernel_is_slower_only_on_the_same_work_and_against_the_version_before(box, lake):
    for start, (version, gemm, flash,
                blocks) in enumerate([("z", 100, 100, 10), ("a", 100, 100, 10), ("m", 150, 200, 20)]):
        trace = Trace()
        trace.now += start * 10**6
        for _ in trace.steps(5):
            trace.kernel(GEMM, gemm)
            trace.kernel(FLASH, flash, blocks)
            trace.kernel(ADD, 50)
            trace.sync()
        lake.text("add", trace.write(box.folder / f"{version}.json"), "--job", "model", "--version", version)
    assert [(row["name"], row["earlier"], row["later"], row["earlier_us"], row["later_us"])
            for row in lake.query("slower-kernels")] == [(GEMM, "a", "m", 100, 150)]


@pytest.mark.parametrize("function, calls", [("os.fsync", 1), ("os.fsync", 4), ("os.rename", 1), ("os.fsync", 8)])
def test_a_crash_leaves_all_of_a_run_or_nothing(box, lake, function, calls):
    first, second = (training(rank=rank).write(box.folder / f"{rank}.json") for rank in range(2))
    lake.text("add", first)
    result = box.run(PYTHON, "-c", f"""
import itertools, os, brick.lake
real, count = {function}, itertools.count(1)
{function} = lambda *arguments: os._exit(9) if next(count) == {calls} else real(*arguments)
brick.lake.add("lake", ["{second}"])""", **lake.variables)
    assert result.returncode == 9
    both = [totals_of(box.report(first), box.report(second))]
    assert lake.query(TOTALS) == (both if calls == 8 else [totals_of(box.report(first))])
    lake.text("add", second)
    assert lake.query(TOTALS) == both and list((box.folder / "lake/v1/.drafts").iterdir()) == []


def test_writers_at_once_add_a_run_once(box, lake):
    make_job(box.folder / "train", nodes=4)
    for writer in [box.start(*lake.command("add", "train"), **lake.variables) for _ in range(4)]:
        assert writer.wait() == 0
    assert lake.query(TOTALS) == [totals_of(box.report("train"))]


def test_a_running_job_is_added_minute_by_minute(box, lake):
    host = box.start_host("init " + "push:step timed:k:1 sync pop " * 20 + "flush wait "
                          + "push:step timed:k:1 sync pop " * 5)
    box.report_when(lambda report: report["totals"]["kernel_count"] == 20)
    added = lake.run("add", "run.pb")
    assert "last minute is left for later" in added.stdout and added.stderr == ""
    box.finish(host)
    wait_until(lambda: "It is running" not in lake.text("add", "run.pb"))
    assert lake.query(TOTALS) == [totals_of(box.report())]


def test_adding_a_run_that_lost_events_warns(box, lake):
    box.host("init " + "push:step timed:k:1 sync pop " * 5)
    run = box.folder / "run.pb"
    (box.folder / "cut.pb").write_bytes(run.read_bytes()[:-30])
    assert lake.run("add", "run.pb").stderr == ""
    added = lake.run("add", "cut.pb")
    assert added.returncode == 0 and "cut.pb: this run is incomplete" in added.stderr


def test_a_rank_and_step_of_1000_kernels_take_under_2_kb(box, lake):
    trace = Trace()
    for step in trace.steps(10):
        for kernel in range(1000):
            trace.kernel(f"kernel_{kernel % 300}_of_a_model_with_a_long_name", 10 + (kernel * step) % 37,
                         blocks=kernel + 1)
        trace.sync()
    make_job(box.folder / "train", nodes=4, steps=10, layers=18)
    for run, ranks in (("train", 32), (trace.write(box.folder / "varied.json"), 1)):
        before = sum(map(len, lake.files().values()))
        lake.text("add", run)
        fixed = 20_000  # The six files of a part, with no rows.
        assert sum(map(len, lake.files().values())) - before - fixed < 2000 * 10 * ranks


def test_the_manual_has_every_column(box, lake):
    box.decode()
    lake.text("add", "run.pb", "--events")
    page = (ROOT / "docs/fleet.md").read_text()
    common = set(re.findall(r"\w+", re.search(r"Every table starts with `([^`]*)`", page)[1])) | {"day", "part"}
    for file in lake.files():
        (row,) = re.findall(rf"^\| `{file.stem}` \|.*", page.partition("## Schema")[2], re.M)
        columns = {column["column_name"] for column in lake.query(f"DESCRIBE {file.stem}")}
        assert columns - common <= set(re.findall(r"\w+", row)), json.dumps(sorted(columns))
