"""The settings, calls and commands that choose what is recorded, and that add synchronizations."""

import select
import signal

import pytest

import run_format
from collectors import Collector, view
from conftest import BRICKCTL, HOST, assert_clean, assert_flood_is_nested, kernels_by_brick, wait_until, warnings

CONTEXT_SYNC = 4
# Once brick cannot describe a sync, it takes CUPTI's records of them, which show its own too.
SHOW_SYNCS, SHOWING = "sync_stream:1 ", "no_stream_ids"


def added_syncs(box):
    (stream,) = run_format.read(box.folder / "run.pb")
    calls = {call.correlation for call in stream.calls if "Synchronize" in call.name}
    return [sync for sync in stream.syncs if sync.type == CONTEXT_SYNC and sync.correlation not in calls]


@pytest.mark.parametrize("mode, syncs", [(None, 0), ("deferred", 0), ("layer", 3), ("immediate", 5)])
def test_syncs_are_added_only_as_asked_and_are_not_the_programs(box, mode, syncs):
    names = ["layer_0", "model.layers.12", "LlamaDecoderLayer_3", "LayerNorm_1", "layer"]
    report = box.profile(SHOW_SYNCS + " ".join(f"push:{name} launch:k pop" for name in names) + " sync",
                         sim=SHOWING, BRICK_SYNC=mode)
    assert_clean(report, but_for="did not name the stream")
    assert (len(added_syncs(box)), report["totals"]["sync_count"]) == (syncs, 2)


@pytest.mark.parametrize("mode", ["layer", "immediate"])
def test_a_layer_then_lasts_as_long_as_its_kernels(box, mode):
    report = box.profile("init push:layer_0 timed:k:50 pop start:block_1 timed:k:50 end:block_1", BRICK_SYNC=mode)
    assert [brick["host_ns"] >= brick["gpu_ns"] == 50_000_000 for brick in report["bricks"]] == [True] * 2


@pytest.mark.parametrize("mode, syncs", [("layer", 1), ("immediate", 2)])
def test_nothing_synchronizes_during_a_capture_on_any_thread(box, mode, syncs):
    # The simulated driver aborts on a synchronization during a capture.
    report = box.profile(f"{SHOW_SYNCS} begin_capture push:layer_0 on_stream:k launch_elsewhere:eager pop end_capture "
                         "instantiate replay:1 push:layer_1 launch:k pop", sim=SHOWING, BRICK_SYNC=mode)
    assert (report["totals"]["kernel_count"], len(added_syncs(box))) == (3, syncs)


def test_a_pause_is_not_idle_time(box):
    report = box.profile("init timed:a:5 sync profiler_stop sleep:300 profiler_start timed:b:5 sync")
    (device,) = report["devices"]
    assert (device["span_ns"], device["idle_ns"], report["idle"]) == (10_000_000, 0, [])
    assert [marker["name"] for marker in report["markers"]] == ["(capture resumed)"]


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


def wait_for_connection(box, count=1, file="run.pb"):
    box.report_when(lambda report: len(report["processes"]) == count, file)


def test_stop_and_start_pause_a_running_process(box):
    host = box.start_host("push:outer launch:before sync wait push:unseen launch:paused pop sync wait "
                          "launch:after pop sync")
    wait_for_connection(box)
    assert box.text("stop").startswith(f"paused host (pid {host.pid} on ")
    assert [kernel["name"] for kernel in box.report()["kernels"]] == ["before"]
    box.resume(host)
    assert box.text("start").startswith(f"recording host (pid {host.pid} on ")
    assert box.finish(host) == ""
    report = box.report()
    assert_clean(report)
    assert (kernels_by_brick(report), report["totals"]["range_count"]) == ({("outer",): {"before": 1, "after": 1}}, 1)


def test_a_pid_chooses_one_process_of_a_named_collector(box):
    address = Collector(box).address
    hosts = [box.start_host(f"init wait launch:{name} sync", BRICK_COLLECTOR=address, BRICK_START="paused", RANK=rank)
             for rank, name in enumerate("ab")]
    wait_for_connection(box, 2, "stored/run.pb")
    (process,) = box.json("start", "--pid", hosts[1].pid, "--collector", address)["processes"]
    assert (process["pid"], process["rank"], process["confirmed"]) == (hosts[1].pid, 1, True)
    for host in hosts:
        box.finish(host)
    assert [kernel["name"] for kernel in box.report("stored/run.pb")["kernels"]] == ["b"]


def test_a_process_without_cupti_obeys_too(box):
    host = box.start_host("push:a pop wait push:b pop wait push:c pop", BRICK_GPU="off")
    wait_for_connection(box)
    box.text("stop")
    box.resume(host)
    box.text("start")
    box.finish(host)
    assert sorted(brick["path"] for brick in box.report()["bricks"]) == [["a"], ["c"]]


def test_pauses_under_load_cost_at_most_the_launches_in_progress(box):
    host = box.start_host("init wait " + "threads:2:1400 sleep:10 " * 300 + "wait", BRICK_ON_FULL="wait")
    wait_for_connection(box)
    host.stdin.write(b"\n")
    switches = 0
    while switches == 0 or not select.select([host.stdout], [], [], 0)[0]:
        box.text("stop")
        box.text("start")
        switches += 2
    assert box.finish(host) == ""
    report = box.report()
    assert report["quality"]["complete"] and report["quality"]["dropped"] == 0
    assert report["quality"]["no_launch"] + report["quality"]["no_record"] <= 2 * switches
    assert_flood_is_nested(report)


@pytest.mark.parametrize("command", ["start", "stop", "reset"])
def test_a_command_with_no_process_says_so(box, command):
    result = box.run(BRICKCTL, command)
    assert (result.returncode, result.stderr) == (2, "brickctl: no process is connected to this user's collector\n")
    box.start_host("init wait")
    wait_for_connection(box)
    result = box.run(BRICKCTL, command, "--pid", 1)
    assert result.returncode == 2 and "no process with pid 1" in result.stderr


def test_a_process_that_cannot_obey_is_named_and_obeys_later(box):
    host = box.start_host("launch:k sync wait")
    wait_for_connection(box)
    host.send_signal(signal.SIGSTOP)
    result = box.run(BRICKCTL, "stop")
    assert result.returncode == 1 and f"pid {host.pid}" in result.stderr and "has not confirmed" in result.stderr
    host.send_signal(signal.SIGCONT)
    wait_until(lambda: run_format.read(box.folder / "run.pb")[0].progress.paused)


def test_reset_clears_the_live_view_and_not_the_run(box):
    def live_kernels():
        return wait_until(lambda: [kernel.name for kernel in view(address).report.kernels])

    address = Collector(box, listen=None).address
    host = box.start_host("launch:before sync wait launch:after sync wait")
    box.report_when(lambda report: report["kernels"])
    assert live_kernels() == ["before"]
    assert box.text("reset") == "cleared the live statistics of 1 process\n"
    box.resume(host)
    box.report_when(lambda report: len(report["kernels"]) == 2)
    assert live_kernels() == ["after"]


def test_the_run_has_each_devices_memory_in_use(box):
    box.profile("malloc:a:4096 malloc:b:1024 malloc_host:c:64 free:a device:1 malloc:d:512 sync", sim="devices=2")
    (stream,) = run_format.read(box.folder / "run.pb")
    assert [(row.device, row.live_bytes, row.peak_bytes) for row in stream.progress.memory] == [
        (0, 1024, 5120), (1, 512, 512)]
