"""What libbrick.so records, and how it is loaded."""

import collections
import os
import shutil

import pytest

import run_format
from conftest import (BRICKCTL, BUILD, HOST, LIBRARY, assert_clean, assert_flood_is_nested,
                      kernels_by_brick, warnings)

FIRST_CALL_IS_NVTX = "push:first launch:k sync pop"


def test_a_kernel_has_its_shape_stream_and_device(box):
    box.profile("init device:1 launch:k sync", sim="devices=2")
    (stream,) = run_format.read(box.folder / "run.pb")
    (kernel,) = stream.works
    shape = kernel.shape
    assert (kernel.name, list(shape.grid), list(shape.block)) == ("k", [4, 2, 1], [128, 1, 1])
    assert (shape.shared_bytes, shape.registers, shape.stream, shape.device) == (256, 32, 7, 1)
    assert [call.name for call in stream.calls] == ["cuLaunchKernel", "cudaDeviceSynchronize"]
    assert {call.thread for call in stream.calls} == {stream.process.pid}
    assert [device["id"] for device in box.report()["devices"]] == [1]


@pytest.mark.parametrize("sim", ["", "nested_own_id", "version=18"])
def test_copies_have_their_direction_bytes_memory_and_call(box, sim):
    report = box.profile("push:io transfer pop", sim=sim)
    assert_clean(report)
    totals = report["totals"]
    assert (totals["memcpy_count"], totals["memcpy_bytes"], totals["memset_count"]) == (4, 1100, 1)
    assert report["bricks"][0]["self_gpu_ns"] == totals["memcpy_ns"] + totals["memset_ns"]
    (stream,) = run_format.read(box.folder / "run.pb")
    pageable, pinned, device = 1, 2, 3
    assert [(w.bytes, w.shape.direction, w.shape.source, w.shape.destination) for w in stream.works] == [
        (100, 1, pageable, device), (200, 8, device, device), (300, 2, device, pinned),
        (400, 0, 0, device), (500, 10, 0, 0)]
    assert [call.name for call in stream.calls if not call.nested] == [
        "cudaMalloc", "cudaMalloc", "cudaMallocHost",
        "cudaMemcpy", "cudaMemcpyAsync", "cudaMemcpyAsync", "cudaMemset", "cudaDeviceSynchronize",
        "cudaMemcpyPeer"]


def test_a_merged_batch_counts_each_of_its_copies(box):
    assert box.profile("init copy_batch:5 sync")["totals"]["memcpy_count"] == 5


@pytest.mark.parametrize("sim", ["", "version=22", "version=130000", "nested_own_id"])
def test_only_blocking_calls_count_as_syncs(box, sim):
    assert box.profile("sync_every_way", sim=sim)["totals"]["sync_count"] == 3


@pytest.mark.parametrize("sim, untimed", [("", 0), ("record_failed_launch", 1)])
def test_a_failed_launch_is_no_loss(box, sim, untimed):
    report = box.profile("bad_launch launch:k sync", sim=sim)
    assert (report["totals"]["kernel_count"], report["totals"]["launch_count"]) == (1, 2)
    assert (report["quality"]["no_record"], report["quality"]["untimed"]) == (0, untimed)


def test_a_name_is_read_again_when_its_address_is_reused(box):
    report = box.profile("init reused_name:old sync flush reused_name:new sync")
    assert {kernel["name"] for kernel in report["kernels"]} == {"old", "new"}


def test_long_names_arrive_whole_even_past_the_name_table(box):
    report = box.profile("names:250:40000 sync", BRICK_ON_FULL="wait")
    assert {k["name"]: k["count"] for k in report["kernels"]} == {
        str(i).ljust(40000, "x"): 2 for i in range(250)}


def test_a_name_for_every_range_is_one_brick(box):
    report = box.profile("push:outer unique:150000 sync pop", sim="kernel_ns=0", BRICK_ON_FULL="wait")
    assert kernels_by_brick(report) == {("outer", "aten::mul"): {"mul": 150000}}
    assert_clean(report)


def test_every_nvtx_call_is_recorded(box):
    box.profile("every_nvtx_call", CUDA_INJECTION64_PATH=None)
    (stream,) = run_format.read(box.folder / "run.pb")
    assert collections.Counter((r.domain, *r.path) for r in stream.ranges) == collections.Counter([
        ("", "a"), ("", "a", "w"), ("", "a", "w", "é€𝄞"), ("", "start a"), ("", "start w"),
        ("", "ex"), ("", "default"), ("library", "default", "registered"),
        ("library", "registered wide")])
    assert not any(r.unclosed for r in stream.ranges)
    inside = ("a", "w", "é€𝄞")
    assert [mark.path for mark in stream.marks] == [
        (*inside, "mark a"), (*inside, "mark w"), (*inside, "ex"),
        ("registered", "registered wide"), ("",), ("",), ("",)]
    assert stream.thread_names == {stream.process.pid: "named thread"}


def test_a_cpu_only_run_reports_host_time(box):
    report = box.profile("push:outer push:inner sleep:20 pop pop", CUDA_INJECTION64_PATH=None)
    assert report["quality"]["complete"]
    assert [brick["path"] for brick in report["bricks"]] == [["outer"], ["outer", "inner"]]
    assert report["bricks"][1]["host_ns"] >= 20_000_000
    assert report["bricks"][1]["category"] is None
    assert "inner" in box.run(BRICKCTL, "report").stdout


def test_a_start_end_range_encloses_its_own_threads_work_until_any_thread_ends_it(box):
    report = box.profile(
        "start:a push:p launch:in_both end:a launch:in_p pop "
        "start:b launch:in_b launch_elsewhere:other_thread end_elsewhere:b launch:after "
        "start_elsewhere:c launch:not_in_c end:c sync")
    assert kernels_by_brick(report) == {
        ("a", "p"): {"in_both": 1}, ("p",): {"in_p": 1}, ("b",): {"in_b": 1}}
    (stream,) = run_format.read(box.folder / "run.pb")
    assert sorted((r.path[-1], r.unclosed) for r in stream.ranges) == [(name, 0) for name in "abcp"]


def test_thousands_of_overlapping_ranges_are_all_recorded(box):
    report = box.profile("requests:5000 push:p launch:k sync pop")
    assert report["totals"]["range_count"] == 5001
    assert kernels_by_brick(report) == {("p",): {"k": 1}}


def test_ranges_past_the_deepest_are_counted_and_nesting_recovers(box):
    report = box.profile("nest:300 flood:7 sync")
    assert report["totals"]["range_count"] + report["quality"]["dropped"] == 300 + 8
    assert_flood_is_nested(report)


def test_work_in_a_late_exit_handler_and_open_ranges_are_kept(box):
    report = box.profile("work_at_exit push:never_popped launch:first sync")
    assert kernels_by_brick(report) == {("never_popped",): {"first": 1},
                                        ("never_popped", "at_exit"): {"last": 1}}
    assert_clean(report)


def test_a_blocking_copy_in_a_late_exit_handler_is_kept(box):
    assert box.profile("copy_at_exit launch:k sync")["totals"]["memcpy_count"] == 1


def test_work_is_flushed_before_a_reset(box):
    box.host("launch:k sync reset _exit:0")
    report = box.report_when(lambda r: r["processes"][0]["state"] == "vanished")
    assert report["totals"]["kernel_count"] == 1


def test_work_reaches_the_file_while_the_program_runs(box):
    host = box.start_host("launch:k sync wait", sim=f"log={box.runtime}/log")
    report = box.report_when(lambda r: r["totals"]["kernel_count"] == 1)
    assert not report["quality"]["complete"] and "still being recorded" in warnings(report)
    assert box.finish(host) == ""
    assert_clean(box.report())


def test_a_first_nvtx_call_is_captured_by_preload_and_by_run(box):
    box.run(HOST, *FIRST_CALL_IS_NVTX.split(), LD_PRELOAD=LIBRARY)
    assert kernels_by_brick(box.report()) == {("first",): {"k": 1}}
    box.run(BRICKCTL, "run", "-o", "second.pb", "--", HOST, *FIRST_CALL_IS_NVTX.split())
    assert kernels_by_brick(box.report("second.pb")) == {("first",): {"k": 1}}


def test_under_cuda_injection_alone_lost_ranges_name_the_fix(box):
    report = box.profile(FIRST_CALL_IS_NVTX, NVTX_INJECTION64_PATH=None)
    assert (report["bricks"], report["totals"]["kernel_count"]) == ([], 1)
    assert "brickctl run" in warnings(report) and "LD_PRELOAD" in warnings(report)


def test_under_nvtx_injection_alone_missed_gpu_work_names_the_fix(box):
    assert_clean(box.profile(FIRST_CALL_IS_NVTX, CUDA_INJECTION64_PATH=None))
    report = box.profile("init " + FIRST_CALL_IS_NVTX, CUDA_INJECTION64_PATH=None)
    assert report["kernels"] == [] and "no GPU work" in warnings(report)


@pytest.mark.parametrize("variable, step", [
    ("LD_PRELOAD", "sleep:0"), ("CUDA_INJECTION64_PATH", "init"), ("NVTX_INJECTION64_PATH", "push:a")])
@pytest.mark.parametrize("relative", [False, True])
def test_each_way_in_sets_both_variables_to_an_absolute_path(box, variable, step, relative):
    name = os.path.relpath(LIBRARY, box.folder) if relative else "libbrick.so"
    result = box.run(HOST, step, "getenv:CUDA_INJECTION64_PATH", "getenv:NVTX_INJECTION64_PATH",
                     LD_LIBRARY_PATH=f"{BUILD}/sim:{BUILD}/lib", **{variable: name})
    assert result.stdout.split() == [str(LIBRARY.resolve())] * 2 + ["done"]


def test_another_tools_variable_is_left_alone(box):
    result = box.host("init getenv:NVTX_INJECTION64_PATH", NVTX_INJECTION64_PATH="libother.so")
    assert result.stdout.split() == ["libother.so", "done"]


def test_a_preloaded_shell_passes_both_variables_on(box):
    result = box.run("bash", "-c", "unset LD_PRELOAD; env", LD_PRELOAD=LIBRARY)
    for name in ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"):
        assert f"{name}={LIBRARY.resolve()}" in result.stdout.splitlines()


def test_the_library_finds_brickctl_beside_itself_or_on_the_path_or_says_so(box):
    alone = shutil.copy(LIBRARY, box.folder)
    variables = {"CUDA_INJECTION64_PATH": alone, "NVTX_INJECTION64_PATH": alone}
    result = box.host("launch:k sync", **variables)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert len(result.stderr.splitlines()) == 1 and "cannot find brickctl" in result.stderr
    assert box.profile("launch:k sync", PATH=BRICKCTL.parent, **variables)["kernels"]
    (box.folder / "brickctl").symlink_to(BRICKCTL)
    assert box.profile("launch:beside sync", **variables)["kernels"][0]["name"] == "beside"


@pytest.mark.parametrize("name, value", [
    ("BRICK_ON_FULL", "block"), ("BRICK_BUFFER_MB", "1x"), ("BRICK_SYNC", "always"), ("BRICK_GPU", "0"),
    ("BRICK_START", "later"), ("BRICK_DEVICES", "1,x")])
def test_a_bad_setting_gets_one_line_and_its_default(box, name, value):
    result = box.host("launch:k sync", **{name: value})
    assert len(result.stderr.splitlines()) == 1 and name in result.stderr
    assert box.report()["totals"]["kernel_count"] == 1
