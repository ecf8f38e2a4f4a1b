"""Kernel arguments are recorded, for launches and for graph nodes."""

import pytest

import run_format
from conftest import BRICKCTL, DATA, HOST, assert_clean, kernels_by_name, nvcc


def values(box, kernel):
    return {tuple(row["values"]): row["count"] for row in box.source(kernel)["arguments"]}


@pytest.fixture(scope="module")
def fatbin(tmp_path_factory):
    return nvcc(DATA / "kernels.cu", tmp_path_factory.mktemp("built") / "image", "-fatbin", "-arch=sm_90")


@pytest.mark.parametrize("load, run", [("load", "run"), ("load", "run_packed"), ("load_library", "run"),
                                       ("load_library", "run_as_function")])
def test_each_parameter_has_its_place(box, fatbin, load, run):
    assert_clean(box.profile(f"{load}:{fatbin} {run}:mixed:16 {run}:wide:1 sync"))
    assert values(box, "mixed") == {("0x10", "0x11", "0x12", "0x13"): 1}
    assert values(box, "wide") == {("0x1", "0200000000000000" * 1000): 1}
    (stream,) = run_format.read(box.folder / "run.pb")
    mixed = next(call.invocation for call in stream.calls if call.invocation)
    assert (list(mixed.offsets), list(mixed.sizes)) == ([0, 8, 16, 24], [8, 1, 8, 4])
    assert mixed.arguments[8:16] == b"\x11" + bytes(7)


@pytest.mark.parametrize("mode, kept", [(None, {"full": 64, "over": 64, "shapes": 120}),
                                        ("all", {"full": 64, "over": 500, "shapes": 120}),
                                        ("off", {"full": 0, "over": 0, "shapes": 0})])
def test_each_kernel_and_shape_keeps_64_sets(box, mode, kept):
    report = box.profile("sweep:full:64:1 sweep:over:500:1 sweep:shapes:60:1 sweep:shapes:60:2 sync", BRICK_ARGS=mode)
    assert {name: len(box.source(name)["arguments"]) for name in kept} == kept
    # Each set comes twice, and after the 65th no more are read.
    assert {row["count"] for row in box.source("over")["arguments"]} <= {2 if mode == "all" else 1}
    sampled = {name for name, kernel in kernels_by_name(report).items() if kernel["arguments_sampled"]}
    assert sampled == ({"over"} if mode is None else set())
    assert ("sampled" in box.text("source", "over")) == (mode is None)


def test_all_arguments_survive_new_dictionaries(box):
    box.run(BRICKCTL, "run", "--args", "all", "--on-full", "wait", "--", HOST, "sweep:k:140000:1", "sync",
            sim="kernel_ns=0")
    (stream,) = run_format.read(box.folder / "run.pb")
    firsts = [int.from_bytes(call.invocation.arguments[:8], "little") for call in stream.calls if call.invocation]
    assert firsts == [*range(140_000)] * 2


def test_an_old_driver_gives_only_packed_arguments(box, fatbin):
    box.profile(f"load:{fatbin} run:mixed:1 run_packed:plain:258 sync", sim="no_parameter_info")
    assert (values(box, "mixed"), values(box, "plain")) == ({}, {("0201000000000000",): 1})


@pytest.mark.parametrize("sim", ["", "cloned_before_created", "nested_own_id"])
@pytest.mark.parametrize("between", ["instantiate destroy_graph", "clone wrap instantiate_elsewhere destroy_graph"])
def test_a_node_keeps_its_arguments(box, between, sim):
    box.profile(f"begin_capture run:k:1 run:k:5 end_capture add_node:k:9 {between} replay:3 sync", sim=sim)
    assert values(box, "k") == {("0x1", "0x2"): 3, ("0x5", "0x6"): 3, ("0x9", "0x9"): 3}


@pytest.mark.parametrize("sim", ["", "update_clones", "update_takes_ids"])
@pytest.mark.parametrize("wrap", ["", "wrap", "wrap wrap clone"])
def test_an_update_gives_later_launches_the_new_arguments_and_bricks(box, wrap, sim):
    def capture(value):
        return f"begin_capture push:v{value} run:k:{value} pop end_capture {wrap}"

    box.profile(f"{capture(1)} instantiate destroy_graph replay:1 {capture(3)} update destroy_graph replay:2 sync",
                sim=sim)
    assert values(box, "k") == {("0x1", "0x2"): 1, ("0x3", "0x4"): 2}
    assert {brick["path"][0]: brick["count"] for brick in box.report()["bricks"]} == {"v1": 1, "v3": 2}


def test_parameters_that_are_set_by_hand(box):
    box.profile("new_graph add_node:k:1 instantiate replay:1 set_node:k:2 replay:1 update replay:3 "
                "set_executable_node:k:3 replay:4 sync")
    assert values(box, "k") == {("0x1", "0x1"): 2, ("0x2", "0x2"): 3, ("0x3", "0x3"): 4}


def test_a_graph_captured_in_a_pause_has_its_arguments_and_stack(box):
    report = box.profile("run:k:7 begin_capture run:k:1 launch_elsewhere:eager end_capture instantiate run:k:7 "
                         "profiler_start replay:2 sync", BRICK_START="paused")
    assert_clean(report)
    assert values(box, "k") == {("0x1", "0x2"): 2} and box.source("k")["sites"]
