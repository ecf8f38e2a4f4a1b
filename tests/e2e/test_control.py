"""The settings and calls that choose what is recorded, and that add synchronizations."""

import pytest

import run_format
from conftest import BRICKCTL, HOST, assert_clean, kernels_by_brick, warnings

CONTEXT_SYNC = 4


def added_syncs(box):
    (stream,) = run_format.read(box.folder / "run.pb")
    calls = {call.correlation for call in stream.calls if "Synchronize" in call.name}
    return [sync for sync in stream.syncs if sync.type == CONTEXT_SYNC and sync.correlation not in calls]


@pytest.mark.parametrize("mode, syncs", [(None, 0), ("deferred", 0), ("layer", 3), ("immediate", 5)])
def test_syncs_are_added_only_as_asked_and_are_not_the_programs(box, mode, syncs):
    names = ["layer_0", "model.layers.12", "LlamaDecoderLayer_3", "LayerNorm_1", "layer"]
    report = box.profile(" ".join(f"push:{name} launch:k pop" for name in names) + " sync", BRICK_SYNC=mode)
    assert_clean(report)
    assert (len(added_syncs(box)), report["totals"]["sync_count"]) == (syncs, 1)


@pytest.mark.parametrize("mode", ["layer", "immediate"])
def test_a_layer_then_lasts_as_long_as_its_kernels(box, mode):
    report = box.profile("init push:layer_0 timed:k:50 pop start:block_1 timed:k:50 end:block_1", BRICK_SYNC=mode)
    assert [brick["host_ns"] >= brick["gpu_ns"] == 50_000_000 for brick in report["bricks"]] == [True] * 2


@pytest.mark.parametrize("mode, syncs", [("layer", 1), ("immediate", 2)])
def test_nothing_synchronizes_during_a_capture_on_any_thread(box, mode, syncs):
    # The simulated driver aborts on a synchronization during a capture.
    report = box.profile("begin_capture push:layer_0 on_stream:k launch_elsewhere:eager pop end_capture "
                         "instantiate replay:1 push:layer_1 launch:k pop", BRICK_SYNC=mode)
    assert (report["totals"]["kernel_count"], len(added_syncs(box))) == (3, syncs)


def test_gpu_off_records_ranges_and_never_loads_cupti(box):
    result = box.host("init flood:7 sync print_own:maps:libcupti", BRICK_GPU="off")
    assert (result.stdout, result.stderr) == ("done\n", "")
    report = box.report()
    assert_clean(report)
    assert (report["totals"]["range_count"], report["totals"]["kernel_count"]) == (8, 0)


@pytest.mark.parametrize("start, first", [("paused", {}), (None, {("outer", "before"): {"k": 1}})])
def test_the_profiler_calls_resume_and_pause(box, start, first):
    report = box.profile("push:outer push:before launch:k pop profiler_start push:during launch:k pop "
                         "profiler_stop push:after launch:k pop sync profiler_start launch:again pop sync",
                         BRICK_START=start)
    assert_clean(report)
    assert kernels_by_brick(report) == {**first, ("outer", "during"): {"k": 1}, ("outer",): {"again": 1}}
    assert (report["totals"]["range_count"], report["totals"]["sync_count"]) == (2 + len(first), 1)


def test_a_pause_turns_tracing_off_but_follows_captures(box):
    report = box.profile("push:setup begin_capture push:inner on_stream:k pop end_capture instantiate pop "
                         "replay:3 flood:5000 sync profiler_start push:step replay:2 pop sync",
                         BRICK_START="paused")
    assert_clean(report)
    assert kernels_by_brick(report) == {("step", "inner"): {"k": 2}}
    (stream,) = run_format.read(box.folder / "run.pb")
    assert (len(stream.works), len(stream.ranges)) == (2, 1) and len(stream.calls) < 10


def test_a_run_that_never_left_its_pause_says_so(box):
    report = box.profile("flood:7 sync", BRICK_START="paused")
    assert report["totals"]["range_count"] == 0 and "cudaProfilerStart" in warnings(report)


def test_only_the_chosen_devices_are_recorded(box):
    steps = " ".join(f"device:{i} malloc:m{i}:8 launch:on_{i} sync" for i in range(3))
    box.run(BRICKCTL, "run", "--devices", "0,2", "--sync", "deferred", "--gpu", "on", "--start", "running",
            "--", HOST, *steps.split(), sim="devices=3")
    report = box.report()
    assert_clean(report)
    assert sorted(kernel["name"] for kernel in report["kernels"]) == ["on_0", "on_2"]
    assert sorted(device["id"] for device in report["devices"]) == [0, 2]
