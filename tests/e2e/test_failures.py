"""Calls that fail, and launches that never finish."""

import signal

import pytest

from conftest import BUILD, LIBRARY, issues, line_of, nvcc

PROGRAM = """
#include <nvtx3/nvToolsExt.h>
__global__ void kernel() {}
int main() {
  nvtxRangePushA("outer");
  kernel<<<1, 1>>>();
  for (int i = 0; i < 3; ++i) kernel<<<1, 4096>>>();
  cudaSetDevice(99);
}
"""


@pytest.mark.parametrize("sim", ["", "nested_own_id"])
def test_a_failed_call_is_a_traceback_with_its_source_line(box, sim):
    source = box.folder / "bad.cu"
    source.write_text(PROGRAM)
    program = nvcc(source, box.folder / "bad", "-g", "-cudart", "shared")
    assert box.run(program, sim=sim, LD_PRELOAD=LIBRARY, LD_LIBRARY_PATH=BUILD / "sim").stderr == ""
    report = box.report()
    assert report["quality"]["complete"] and set(issues(report)) == {"failed_work", "too_little"}
    assert [(f["call"], f["error"], f["count"], f["path"], f["kernel"], f["stack"][0]["line"])
            for f in report["failures"]] == [
        ("cudaLaunchKernel", "cudaErrorInvalidValue", 3, ["outer"], "_Z6kernelv", line_of("4096", source)),
        ("cudaSetDevice", "cudaErrorInvalidDevice", 1, ["outer"], None, line_of("99", source))]
    assert (report["totals"]["failed_call_count"], report["totals"]["kernel_count"]) == (4, 1)
    text = box.text("report")
    assert "cudaSetDevice failed with cudaErrorInvalidDevice (101)" in text
    assert f"main  bad.cu:{line_of('99', source)}" in text and "|   cudaSetDevice(99);" in text


def test_a_driver_call_has_the_drivers_error_name(box):
    (failure,) = box.profile("bad_launch")["failures"]
    assert (failure["call"], failure["error"], failure["kernel"]) == (
        "cuLaunchKernel", "CUDA_ERROR_INVALID_VALUE", "bad")


def test_an_error_that_repeats_everywhere_does_not_hide_a_new_one(box):
    report = box.profile(" ".join(f"push:range_{i} bad_launch pop" for i in range(300)) + " device:9")
    assert (report["totals"]["failed_call_count"], report["failures"][-1]["call"]) == (301, "cudaSetDevice")


def test_a_query_that_is_not_ready_is_no_failure(box):
    assert box.profile("init timed:slow:20 sync_every_way")["failures"] == []


def test_a_fault_shows_later_unless_brick_synchronizes(box):
    steps = "push:layer_0 push:guilty launch:faulty pop pop push:later sync"
    (failure,) = box.profile(steps)["failures"]
    assert (failure["error"], failure["path"], failure["kernel"]) == ("cudaErrorIllegalAddress", ["later"], None)
    assert "BRICK_SYNC=immediate" in box.text("report")
    for mode, path, kernel in (("immediate", ["layer_0", "guilty"], "faulty"), ("layer", ["layer_0"], None)):
        report = box.profile(steps, BRICK_SYNC=mode)
        first = report["failures"][0]
        assert (first["error"], first["path"], first["kernel"]) == ("CUDA_ERROR_ILLEGAL_ADDRESS", path, kernel)
        assert first["found_by_added_sync"] and first["stack"] and report["totals"]["sync_count"] == 1


def go_on_after_a_first_kernel(box, steps):
    host = box.start_host(f"work:1:first:0 sync flush wait {steps} wait", sim="no_worker")
    box.report_when(lambda report: report["kernels"])
    box.resume(host)


def test_launches_that_the_host_has_waited_for_are_no_candidates_for_a_hang(box):
    go_on_after_a_first_kernel(box, f"{'work:1:done:0 ' * 5} sync_stream:1 work:1:stuck:900000")
    report = box.report_when(lambda report: "stuck" in [launch["kernel"] for launch in report["unfinished"]])
    assert [launch["kernel"] for launch in report["unfinished"]] == ["stuck"]


def test_a_sync_of_another_stream_clears_no_candidate(box):
    go_on_after_a_first_kernel(box, "work:1:stuck:900000 sync_stream:2 work:1:last:0")
    report = box.report_when(lambda report: report["unfinished_count"] == 2)
    assert [launch["kernel"] for launch in report["unfinished"]] == ["stuck", "last"]


def test_a_hung_and_then_killed_run_lists_candidates_oldest_first(box):
    host = box.start_host("launch:done sync flush push:a launch:withheld launch:withheld pop push:b "
                          "work:1:stuck:900000 begin_capture on_stream:captured end_capture instantiate replay:1 wait",
                          sim="no_worker")
    expected = [("withheld", ["a"]), ("withheld", ["a"]), ("stuck", ["b"]), (None, ["b"])]

    def candidates(report):
        return [(launch["kernel"], launch["path"]) for launch in report["unfinished"]]

    # A flush may come before the stuck launch, and deliver those before it.
    box.report_when(lambda report: candidates(report)[-2:] == expected[-2:])
    host.send_signal(signal.SIGKILL)
    report = box.report_when(lambda report: report["processes"][0]["state"] == "vanished")
    assert candidates(report) == expected[-report["unfinished_count"]:]
    assert all(launch["stack"] for launch in report["unfinished"]) and report["unfinished"][-1]["is_graph"]
    assert not any(launch["stack_is_borrowed"] for launch in report["unfinished"])
    text = box.text("report")
    assert "These are candidates" in text and "stuck" in text


def test_a_kernel_that_is_running_at_exit_is_unfinished(box):
    assert [launch["kernel"] for launch in box.profile("init work:1:stuck:900000")["unfinished"]] == ["stuck"]
    assert box.profile("launch:k sync")["unfinished"] == []
