"""Work that autograd's thread launches belongs under the bricks of the thread that waits for it."""

import pytest

from conftest import BRICKCTL, kernels_by_brick, warnings
from made_up import GEMM, NORM, Trace, report_on

NODE = "autograd::engine::evaluate_function: MmBackward0"


def on_thread(trace, thread, name, kernel, **arguments):
    main, trace.thread = trace.thread, thread
    with trace.range(name, "cpu_op", **arguments):
        trace.kernel(kernel, 2000)
    trace.thread = main


def training(name=NODE, **arguments):
    trace = Trace()
    for _ in trace.steps(5):
        with trace.range("forward"):
            trace.kernel(NORM, 100)
        with trace.range("## backward ##"):
            trace.kernel("fill", 1)
            for _ in range(3):
                on_thread(trace, 2, name, GEMM, **arguments)
            trace.host(5)
        trace.sync()
    return trace


def gpu_ns(report, *path):
    (brick,) = [brick for brick in report["bricks"] if brick["path"] == list(path)]
    return brick["gpu_ns"]


@pytest.mark.parametrize("name, arguments", [(NODE, {}), ("MmBackward", {"Sequence number": 7})])
def test_an_imported_backward_pass_is_inside_its_range_and_its_step(box, name, arguments):
    report = report_on(box, training(name, **arguments))
    assert gpu_ns(report, "ProfilerStep", "## backward ##") == 5 * 6_001_000
    assert gpu_ns(report, "ProfilerStep") == report["totals"]["kernel_ns"]


def test_a_node_that_the_waiting_thread_runs_meanwhile_holds_none_of_it(box):
    trace = Trace()
    with trace.range("back"):
        trace.kernel("fill", 1)
        with trace.range("autograd::engine::evaluate_function: torch::autograd::AccumulateGrad", "cpu_op"):
            on_thread(trace, 2, NODE, GEMM)
            trace.host(5)
    assert gpu_ns(report_on(box, trace), "back", NODE) == 2e6


def test_a_limit_on_the_backward_range_sees_the_pass(box):
    training().write(box.folder / "trace.json")
    assert [box.run(BRICKCTL, "check", "trace.json", "--max-brick-time", f"## backward ##={limit}").returncode
            for limit in ("1ms", "1s")] == [1, 0]


def test_an_imported_servers_threads_stay_apart(box):
    report = report_on(box, training("handle request"))
    assert gpu_ns(report, "ProfilerStep", "## backward ##") == 5 * 1000 and gpu_ns(report, "handle request") == 30e6


def test_of_two_threads_that_might_be_waiting_neither_gets_the_work(box):
    trace = Trace()
    with trace.range("a"):
        trace.kernel(NORM, 10)
        trace.thread = 3
        with trace.range("b"):
            trace.kernel(NORM, 10)
            on_thread(trace, 2, NODE, GEMM)
            trace.host(5)
        trace.thread = 1
    report = report_on(box, trace)
    assert [path for path, kernels in kernels_by_brick(report).items() if GEMM in kernels] == [(NODE,)]
    assert "several threads may have been waiting" in warnings(report)


def test_a_thread_that_prepares_batches_on_the_gpu_takes_nothing_from_the_step(box):
    trace = Trace()
    for _ in trace.steps(5):
        trace.thread = 3
        trace.kernel("augment", 10)
        trace.thread = 1
        trace.kernel("fill", 10)
        on_thread(trace, 2, NODE, GEMM)
        trace.sync()
    assert gpu_ns(report_on(box, trace), "ProfilerStep") == 5 * 2_010_000


def test_a_second_threads_pass_does_not_go_to_the_first(box):
    trace = Trace()
    with trace.range("first"):
        trace.kernel("fill", 10)
        on_thread(trace, 2, NODE, NORM)
        trace.thread = 3
        with trace.range("backward"):
            trace.kernel("fill", 10)
            on_thread(trace, 2, NODE, GEMM)
            trace.host(5)
        trace.thread = 1
    bricks = kernels_by_brick(report_on(box, trace))
    assert (bricks["first", NODE], bricks["backward", NODE]) == ({NORM: 1}, {GEMM: 1})


def test_live_it_needs_no_python(box):
    step = ("push:step launch:loss push:back on_thread:pt_autograd_0:grad on_thread:pt_autograd_0:inner:node pop "
            "launch:update pop sync ")
    assert kernels_by_brick(box.profile(step * 3)) == {
        ("step",): {"loss": 3, "update": 3}, ("step", "back"): {"grad": 3}, ("step", "back", "node"): {"inner": 3}}


def test_live_a_servers_thread_stays_apart_and_takes_nothing_from_a_backward_range(box):
    step = "push:backward launch:loss on_thread:worker:other:request on_thread:pt_autograd_0:grad pop sync "
    assert kernels_by_brick(box.profile(step * 3)) == {
        ("backward",): {"loss": 3, "grad": 3}, ("request",): {"other": 3}}
