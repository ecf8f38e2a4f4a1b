"""A launch that repeats takes a short way, which must still notice whatever differs."""

import collections

import pytest

import run_format
from conftest import ROOT, assert_clean, kernels_by_brick, nvcc

COUNT, RARE = 1000, 10


@pytest.fixture(scope="module")
def repeats(tmp_path_factory):
    return nvcc(ROOT / "tests/e2e/hosts/repeats.cu", tmp_path_factory.mktemp("repeats") / "repeats", "-cudart=shared",
                "-g")


def record(box, repeats, way, count=COUNT):
    result = box.run(repeats, way, count, **box.injected({}))
    assert (result.returncode, result.stderr) == (0, "")
    return box.report()


def launches(box):
    (stream,) = run_format.read(box.folder / "run.pb")
    return [call for call in stream.calls if call.invocation]


def test_another_argument(box, repeats):
    assert_clean(record(box, repeats, "value"))
    assert {row["values"][1]: row["count"] for row in box.source("fill")["arguments"]} == {
        "0x1": COUNT - RARE, "0x2": RARE}


def test_another_grid(box, repeats):
    assert_clean(record(box, repeats, "grid"))
    assert sorted(row["count"] for row in box.source("fill")["arguments"]) == [RARE, COUNT - RARE]


def test_a_block_that_changes_with_the_first_argument(box, repeats):
    assert_clean(record(box, repeats, "rows"))
    assert [row["count"] for row in box.source("fill_rows")["arguments"]] == [COUNT // 50] * 50


def test_another_caller_of_the_same_function(box, repeats):
    assert_clean(record(box, repeats, "caller"))
    stacks = collections.Counter((call.path[-1], call.stack) for call in launches(box))
    assert sorted(stacks.values()) == [RARE, COUNT - RARE] and len({stack for _, stack in stacks}) == 2


def test_a_failure(box, repeats):
    report = record(box, repeats, "failure")
    assert [(row["count"], row["path"]) for row in report["failures"]] == [(RARE, ["rare"])]
    assert kernels_by_brick(report) == {("usual",): {"fill": COUNT - RARE}} and report["quality"]["no_record"] == 0


@pytest.mark.parametrize("way", ["capture", "pause"])
def test_a_launch_that_runs_nothing_or_is_not_recorded(box, repeats, way):
    report = record(box, repeats, way)
    assert kernels_by_brick(report) == {("usual",): {"fill": COUNT - RARE}}
    assert (report["totals"]["launch_count"], report["quality"]["no_record"]) == (COUNT - RARE, 0)


def test_a_loop_of_only_ranges_drops_none(box, repeats):
    report = record(box, repeats, "nothing", 5_000_000)
    assert (report["totals"]["range_count"], report["quality"]["dropped"]) == (5_000_000, 0)
