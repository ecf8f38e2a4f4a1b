"""Steps, layers and the causes of idle time."""

import re

import pytest

from conftest import BRICKCTL
from made_up import ADD, FLASH, GEMM, NORM, Trace, report_on, training


def idle_by(report, *keys):
    sums = {}
    for row in report["idle"]:
        key = tuple(row[key] for key in keys)
        sums[key] = sums.get(key, 0) + row["ns"] // 1000
    assert sum(row["ns"] for row in report["idle"]) == sum(device["idle_ns"] for device in report["devices"])
    return sums


def timed_steps(lengths, name="ProfilerStep#{}"):
    trace = Trace()
    for step in trace.steps(len(lengths), name):
        trace.kernel(GEMM, lengths[step] - 6)
        trace.sync()
    return trace


def test_the_figures_tell_warm_up_from_the_steady_state(box):
    trace = timed_steps([9000, 3000] + [990, 1010] * 4)
    for start in (1500, 10_500):
        trace.add("cuda_runtime", "cudaMalloc", start, 2400)
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["mean_ns"], steps["p50_ns"], steps["p99_ns"]) == (10, 2_000_000, 1_010_000, 9_000_000)
    assert (steps["warm_up_count"], steps["steady_mean_ns"]) == (2, 1_000_000)
    assert (steps["cv"], steps["steady_cv"]) == (pytest.approx(1.2042, abs=1e-3), pytest.approx(0.01))


def test_the_slowest_step_is_told_from_the_median(box):
    def extra(trace, step):
        if step == 4:
            trace.call("cudaMalloc", 900)
            trace.kernel("rebuild_cache", 500)
    slowest = report_on(box, training(extra))["steps"]["slowest"]
    assert slowest["index"] == 4
    assert [(row["name"], row["extra_ns"]) for row in slowest["differences"]] == [
        ("idle in cudaMalloc", 900_000), ("rebuild_cache", 500_000)]


def test_a_wait_after_a_steps_last_launch_is_that_steps(box):
    trace = Trace()
    for step in trace.steps(6):
        trace.layers()
        trace.sync()
        with trace.range("save_checkpoint"):
            trace.host(50_000 if step == 3 else 0)
    slowest = report_on(box, trace)["steps"]["slowest"]
    assert (slowest["index"], slowest["differences"][0]["name"]) == (3, "idle in save_checkpoint")


def test_a_range_with_a_part_of_the_work_is_no_step(box):
    trace = Trace()
    for _ in range(6):
        trace.kernel("embed", 10)
        trace.layers()
        with trace.range("step"):
            trace.kernel("adam_kernel", 100)
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["source"], steps["layers"]) == (6, "kernels", 4)


@pytest.mark.parametrize("first", ["graph", "eager"])
def test_a_graph_for_each_layer_is_no_step(box, first):
    trace = Trace()
    for _ in range(8):
        trace.graph(("embed", 20)) if first == "graph" else trace.kernel("embed", 20)
        for _ in range(12):
            trace.kernel(FLASH, 200)
            trace.graph((GEMM, 300), (NORM, 20))
        trace.sync()
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["layers"]) == (8, 12)


@pytest.mark.parametrize("name", ["transformer.h.{}", "layers.{}.self_attn", "layer[{}]", "nn.Module: Block_{}"])
def test_layers_are_counted_from_their_ranges(box, name):
    trace = Trace()
    for layer in range(5):
        with trace.range(name.format(layer)):
            trace.kernel(f"k{layer}", 10)
    with trace.range("OutputLayer_0"):
        trace.kernel(GEMM, 1000)
    assert report_on(box, trace)["steps"]["layers"] == 5


def test_any_range_can_be_named_as_the_step(box):
    trace = timed_steps([1000] * 4, "sweep {}")
    steps = report_on(box, trace, "--step", "sweep")["steps"]
    assert (steps["count"], steps["source"], steps["mean_ns"]) == (4, "ranges", 1_000_000)
    result = box.run(BRICKCTL, "report", "trace.json", "--step", "absent")
    assert result.returncode == 2 and "no range is named 'absent'" in result.stderr


def test_a_host_that_runs_ahead_gets_the_gpus_pace(box):
    trace = Trace()
    for _ in trace.steps(20):
        trace.kernel(GEMM, 1000)
    steps = report_on(box, trace)["steps"]
    assert (steps["mean_ns"], steps["warm_up_count"]) == (1_000_000, 0)


def test_graph_launches_are_steps_with_layers_inside(box):
    trace = Trace()
    for _ in range(7):
        trace.host(94)
        trace.graph(("embed", 50), *[(NORM, 10), (GEMM, 50), (FLASH, 40)] * 8, ("sample", 50))
        trace.sync()
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["source"], steps["mean_ns"], steps["layers"]) == (7, "graphs", 1_000_000, 8)


def test_steps_and_layers_are_found_in_the_bare_kernel_sequence(box):
    trace = Trace()
    trace.kernel("initialize", 10)
    for _ in range(9):
        trace.kernel("embed", 10)
        trace.layers(5)
        trace.kernel("sample", 10)
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["source"], steps["layers"], steps["p50_ns"]) == (9, "kernels", 5, 4_120_000)


def test_layers_that_alternate_slightly_are_counted_one_by_one(box):
    trace = Trace()
    for _ in trace.steps(1):
        for layer in range(12):
            for name in [f"k{i}" for i in range(15)] + [f"attention_{layer % 2}"]:
                trace.kernel(name, 10)
    assert report_on(box, trace)["steps"]["layers"] == 12


@pytest.mark.parametrize("cell", ["elemWiseRNNcell<float, float, float, 2, 2>", "at::native::kernel::gru_cell_forward"])
@pytest.mark.parametrize("attention", [[], ["softmax_warp_forward", GEMM]])
def test_the_time_steps_of_a_recurrent_network_are_not_layers(box, cell, attention):
    trace = Trace()
    for _ in trace.steps(5):
        for name in [GEMM, cell, *attention] * 50:
            trace.kernel(name, 10)
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["layers"], steps["repeats"]) == (5, None, 50)


def test_a_recurrent_head_does_not_hide_a_transformers_layers(box):
    trace = Trace()
    for _ in trace.steps(5):
        trace.layers(6)
        for name in [GEMM, "elemWiseRNNcell<float, float, float, 2, 2>"] * 10:
            trace.kernel(name, 10)
    assert report_on(box, trace)["steps"]["layers"] == 6


def test_without_step_boundaries_layers_are_only_repeats(box):
    trace = Trace()
    trace.layers(6)
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["layers"], steps["repeats"]) == (None, None, 6)


def test_it_abstains_where_too_little_repeats(box):
    trace = Trace()
    for _ in trace.steps(1):
        for name in [GEMM, ADD] * 3:
            trace.kernel(name, 10)
        for i in range(10):
            trace.kernel(f"k{i}", 10)
    assert report_on(box, trace)["steps"]["layers"] is None


def test_the_example_has_its_tokens_as_steps(box):
    for flags in ([], ["--graph"]):
        steps = box.decode(*flags)["steps"]
        assert (steps["count"], steps["layers"]) == (3, 2)


def test_a_gap_is_split_along_the_launching_thread(box):
    trace = Trace()
    trace.kernel(GEMM, 100)
    trace.sync()
    trace.host(10)
    with trace.range("prepare"):
        trace.host(20)
        trace.call("cudaMalloc", 30)
    trace.call("cuModuleLoadData", 40)
    trace.kernel(GEMM, 100, delay=49)
    report = report_on(box, trace)
    assert idle_by(report, "cause", "name") == {
        ("sync", "cudaDeviceSynchronize"): 1, ("untraced", "untraced host code"): 10, ("range", "prepare"): 20,
        ("allocation", "cudaMalloc"): 30, ("jit", "cuModuleLoadData"): 40, ("launch", "cudaLaunchKernel"): 4,
        ("queued", "queued work"): 50}
    assert [row["path"] for row in report["idle"] if row["cause"] == "allocation"] == [["prepare"]]


def test_a_call_that_waits_for_a_busy_gpu_and_a_background_thread_are_no_cause(box):
    trace = Trace()
    trace.kernel(GEMM, 5000)
    trace.sync()
    start = trace.now
    with trace.range("think"):
        trace.host(300)
    trace.kernel(ADD, 10)
    trace.thread, trace.now = 2, start - 100
    with trace.range("pin_memory"):
        trace.call("cudaHostAlloc", 1000)
    assert idle_by(report_on(box, trace), "name") == {
        ("think",): 300, ("cudaLaunchKernel",): 4, ("cudaDeviceSynchronize",): 1, ("queued work",): 1}


def test_steps_that_overlap_by_rounding_all_count(box):
    trace = training(steps=8)
    for event in trace.events:
        if event["name"].startswith("ProfilerStep"):
            event["dur"] += 0.001
    assert report_on(box, trace)["steps"]["count"] == 8


def test_the_replays_are_the_steps_when_ranges_only_mark_the_warm_up_and_the_capture(box):
    step = "push:step on_stream:a on_stream:b pop"
    report = box.profile(f"{step} sync begin_capture {step} end_capture instantiate " + "replay:1 sync " * 20)
    assert (report["steps"]["count"], report["steps"]["source"]) == (20, "graphs")


def test_like_graphs_that_each_have_a_long_phase_are_steps_one_by_one(box):
    trace = Trace()
    for _ in range(5):
        for kernel in [GEMM] * 64 + [FLASH] * 40:
            trace.graph((kernel, 500), (NORM, 20))
            trace.sync()
    assert report_on(box, trace)["steps"]["count"] == 5 * 104


def xla_module(trace, function, *kernels):
    with trace.range(f"XlaModule:#hlo_module=jit_{function},program_id=1#"):
        for name, duration in kernels:
            trace.kernel(name, duration)
    trace.sync()


def test_jaxs_steps_are_the_runs_of_its_main_function(box):
    trace = Trace()
    xla_module(trace, "init", ("rng_fusion", 20_000))
    for function in [f"zeros_{chr(ord('a') + i)}" for i in range(20)] * 3:
        xla_module(trace, function, ("loop_broadcast_fusion", 2))
    for _ in range(10):
        xla_module(trace, "step", (GEMM, 900), ("loop_add_fusion", 94))
        xla_module(trace, "convert_element_type", ("loop_convert_fusion", 2))
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["source"], steps["p50_ns"]) == (10, "ranges", 999_000)


def test_jaxs_set_up_is_no_loop_beside_one_long_function(box):
    trace = Trace()
    for _ in range(3):
        xla_module(trace, "zeros", ("loop_broadcast_fusion", 2))
    xla_module(trace, "scan", *[(GEMM, 900), (NORM, 20), ("loop_add_fusion", 90)] * 30)
    report = report_on(box, trace)
    assert report["verdict"]["bound"] == "compute" and report["hotspots"] and report["steady"] is None


def test_a_classifiers_softmax_is_no_attention(box):
    # A loss scaler skips the first updates, so no exact repeat covers the run.
    trace = Trace()
    for step in range(8):
        for name in ["cudnn_conv_fprop", NORM] * 8 + [GEMM, "softmax_warp_forward", "softmax_warp_backward", GEMM]:
            trace.kernel(name, 100)
        if step >= 4:
            trace.kernel("multi_tensor_apply_kernel<Plus>", 100)
        trace.kernel("multi_tensor_apply_kernel<Unscale>", 100)
        trace.copy("DtoH", 2, 4)
        trace.sync()
    assert report_on(box, trace)["steps"]["count"] == 8


def test_the_pace_is_given_beside_steps_that_leave_gaps(box):
    trace = Trace()
    for step in range(12):
        with trace.range("step"):
            if step == 0:
                trace.call("cudaMalloc", 9000)
            trace.kernel(GEMM, 994)
            trace.sync()
        trace.host(2000)
    text = " ".join(box.text("report", trace.write(box.folder / "trace.json")).split())
    assert "after 1 warm-up step: mean 1.00 ms" in text and re.search(r"one starts every (2\.[89]\d|3\.00) ms", text)
