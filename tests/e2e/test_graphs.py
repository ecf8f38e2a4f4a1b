"""A replayed node keeps the ranges that it was captured in."""

from pathlib import Path

import pytest

import run_format
from conftest import assert_clean, assert_flood_is_nested, kernels_by_brick, warnings

# The ranges that are open before the capture begins are no part of a node's path.
CAPTURE = ("push:setup begin_capture on_stream:bare push:layer "
           "push:norm on_stream:n pop push:norm on_stream:n on_stream:m pop pop end_capture pop")
REPLAY = "push:step replay:5 pop sync"
REPLAYED = {("step",): {"bare": 5}, ("step", "layer", "norm"): {"n": 10, "m": 5}}


def counts(report):
    return {tuple(brick["path"]): brick["count"] for brick in report["bricks"]}


@pytest.mark.parametrize("sim", ["", "cloned_before_created", "nested_own_id", "reverse_records", "version=18",
                                 "plain_graphs"])
@pytest.mark.parametrize("between", [
    "instantiate", "instantiate_by_driver", "instantiate_elsewhere", "push:other instantiate pop",
    "instantiate destroy_graph", "clone clone instantiate destroy_graph", "wrap wrap instantiate destroy_graph"])
def test_a_node_keeps_its_bricks(box, between, sim):
    report = box.profile(f"{CAPTURE} {between} {REPLAY} destroy_executable", sim=sim)
    assert_clean(report)
    assert kernels_by_brick(report) == REPLAYED
    assert (counts(report)["step", "layer"], counts(report)["step", "layer", "norm"]) == (5, 10)
    # The four launches into the capture ran nothing, and the ranges around them are no bricks.
    assert (report["totals"]["launch_count"], report["totals"]["kernel_count"]) == (5, 20)
    assert not [path for path in counts(report) if path[0] == "setup" and len(path) > 1]


def test_a_copy_that_the_driver_replaces_keeps_its_brick(box):
    report = box.profile(f"begin_capture push:part copy_on_stream pop end_capture wrap instantiate {REPLAY}")
    assert_clean(report)
    assert counts(report) == {("step",): 1, ("step", "part"): 5}


@pytest.mark.parametrize("sim", ["", "plain_graphs"])
@pytest.mark.parametrize("nodes, wait", [
    ("on_stream:k loop:body:inner", ""), ("loop:body:inner on_stream:k", ""),
    ("on_stream:k loop:body:inner on_stream:k", ""), ("loop:body:inner on_stream:k", "sync"),
    ("loop:body:inner", "sync")])
def test_a_loops_body_belongs_to_the_launch_that_ran_it(box, nodes, wait, sim):
    # The kernels are slow, so without a wait all launches are made before the first has run.
    replays = " ".join(f"push:{name} replay:1 pop {wait}" for name in "abc")
    report = box.profile(f"begin_capture push:model {nodes} pop end_capture instantiate {replays} sync",
                         sim=f"kernel_ns=2000000,{sim}")
    assert_clean(report)
    assert [kernels_by_brick(report)[name, "model", "body"] for name in "abc"] == [{"inner": 3}] * 3
    assert all(counts(report)[name, "model"] >= 1 for name in "abc")


@pytest.mark.parametrize("nodes", ["loop:body:inner on_stream:k", "loop:body:inner"])
def test_a_launch_that_failed_gets_none_of_a_loops_work(box, nodes):
    report = box.profile(f"begin_capture {nodes} end_capture instantiate push:a replay:1 pop push:b fail_to_replay pop "
                         "sync push:c replay:1 pop sync", sim="kernel_ns=20000000")
    assert [kernels_by_brick(report)[name, "body"] for name in "ac"] == [{"inner": 3}] * 2


@pytest.mark.parametrize("nodes", ["on_stream:k loop:body:inner", "loop:body:inner"])
def test_a_loops_body_in_a_pause_is_left_out(box, nodes):
    report = box.profile(f"begin_capture {nodes} end_capture instantiate replay:1 sync profiler_stop replay:5 sync "
                         "profiler_start replay:1 sync")
    assert kernels_by_brick(report)["body",] == {"inner": 6}


def test_a_graph_that_kernels_may_launch_is_said_to_be_untraced(box):
    report = box.profile("begin_capture on_stream:k end_capture instantiate_for_device replay:1 sync")
    assert "graphs that kernels can launch" in warnings(report)


def test_each_launch_has_its_own_outer_bricks(box):
    report = box.profile("begin_capture push:inner on_stream:k pop end_capture instantiate "
                         "push:a replay:1 pop push:b replay:2 pop replay:3 sync")
    assert kernels_by_brick(report) == {("a", "inner"): {"k": 1}, ("b", "inner"): {"k": 2}, ("inner",): {"k": 3}}


def test_a_graph_built_node_by_node_has_the_ranges_opened_since_its_creation(box):
    report = box.profile(f"push:setup new_graph add_node:a push:part add_node:b pop instantiate pop {REPLAY}")
    assert kernels_by_brick(report) == {("step",): {"a": 5}, ("step", "part"): {"b": 5}}
    assert counts(report) == {("setup",): 1, ("step",): 1, ("step", "part"): 5}


def test_other_threads_and_start_end_ranges_take_part_in_a_capture(box):
    report = box.profile("begin_capture start:forward on_stream:f end:forward on_stream_elsewhere:backward:b "
                         f"push:eager launch:now pop end_capture instantiate {REPLAY}")
    assert_clean(report)
    assert kernels_by_brick(report) == {("step", "forward"): {"f": 5}, ("step", "backward"): {"b": 5},
                                        ("eager",): {"now": 1}}
    assert counts(report) == {("eager",): 1, ("step",): 1, ("step", "forward"): 5, ("step", "backward"): 5}


@pytest.mark.parametrize("steps, sim", [
    ("recapture:1:100000", ""),
    ("begin_capture flood_stream:7 end_capture instantiate begin_capture flood_stream:7 end_capture update "
     "destroy_graph replay:1 sync flush begin_capture flood_stream:140000 end_capture destroy_graph "
     "replay:1 sync flush sleep:300 replay:1", "update_takes_ids")])
def test_a_destroyed_node_is_known_for_as_long_as_its_records_may_come(box, steps, sim):
    report = box.profile(f"{steps} sync", sim=sim, BRICK_ON_FULL="wait")
    assert_clean(report)
    placed = sum(k["count"] for brick in report["bricks"] for k in brick["kernels"])
    assert placed == report["totals"]["kernel_count"]


def test_work_that_comes_too_late_for_its_node_is_counted(box):
    # The slow kernel withholds the first buffer, while 400,000 nodes come and go.
    report = box.profile("init timed:slow:3000 recapture:2000:100 sync", sim="kernel_ns=0", BRICK_ON_FULL="wait")
    placed = sum(k["count"] for brick in report["bricks"] for k in brick["kernels"])
    (stream,) = run_format.read(box.folder / "run.pb")
    assert placed > 199_000 and placed + stream.progress.unknown_graph_work == 200_000
    assert ("graph nodes that were not seen" in warnings(report)) == (placed < 200_000)


@pytest.mark.parametrize("sim", ["", "update_clones", "update_takes_ids", "nested_own_id"])
def test_an_update_changes_the_bricks_of_later_launches_only(box, sim):
    def capture(name, nodes=2):
        return f"begin_capture push:{name} {f'on_stream:{name}_kernel ' * nodes} pop end_capture"

    # The last update fails, as its graph has another shape.
    report = box.profile(f"{capture('a')} instantiate destroy_graph replay:1 {capture('b')} update destroy_graph "
                         f"replay:2 {capture('c')} update replay:3 {capture('d', nodes=3)} update replay:1 sync",
                         sim=sim)
    assert_clean(report)
    assert kernels_by_brick(report) == {("a",): {"a_kernel": 2}, ("b",): {"b_kernel": 4}, ("c",): {"c_kernel": 8}}


@pytest.mark.parametrize("sim", ["", "silent_exec_destroy"])
@pytest.mark.parametrize("prepare, work", [("init", "recapture:6000:70"),
                                           ("begin_capture flood_stream:7 end_capture instantiate", "replay:60000")])
def test_memory_stays_flat(box, prepare, work, sim):
    def resident_megabytes(pids):
        return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) / 256

    host = box.start_host(f"{prepare} {work} sync wait {work} {work} sync wait", sim=f"kernel_ns=0,{sim}",
                          BRICK_ON_FULL="wait", BRICK_BUFFER_MB=2)
    pids = [host.pid, *box.helpers("relay")]
    before = resident_megabytes(pids)
    box.resume(host)
    # Keeping the two later rounds' nodes would take 200 MB.
    assert resident_megabytes(pids) - before < 40
    assert box.finish(host) == ""
    report = box.report()
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 3 * 420_000
    assert sum(k["count"] for brick in report["bricks"] for k in brick["kernels"]) == 3 * 420_000
    assert_flood_is_nested(report)
