"""Predictions on made-up traces. Most tests write the changed program's trace too, and compare with its step."""

import contextlib

import pytest

from conftest import BRICKCTL
from made_up import ADD, ALL_REDUCE, GEMM, MUL, Trace, all_reduce, job, report_on, training, write_job

MS = 1_000_000
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def written(box, traces):
    return write_job(traces, box.folder / "job") if isinstance(traces, list) else traces.write(box.folder / "a.json")


def whatif(box, traces, *flags):
    result = box.json("whatif", written(box, traces), *flags)
    assert sum(part["ns"] for part in result["critical_path"]) == (
        result["predicted_step_ns"] if result["changes"] else result["step_ns"])
    return result


def assert_predicts(box, before, after, *flags, tolerance=0.02):
    """`after` is the trace of the program with the change."""
    real_ns = whatif(box, after)["step_ns"]
    result = whatif(box, before, *flags)
    assert result["replayed_step_ns"] == pytest.approx(result["step_ns"], rel=0.005)
    assert result["predicted_step_ns"] == pytest.approx(real_ns, rel=tolerance)
    assert result["predicted_low_ns"] <= result["predicted_step_ns"] <= result["predicted_high_ns"]
    return result


def loop(step, steps=24):
    trace = Trace()
    for index in trace.steps(steps):
        step(trace, index)
    return trace


def load(trace, duration):
    with trace.range(LOADER):
        trace.host(duration)


def model(gemm=300, mlp=1, prepare=500, copy=200):
    def step(trace, _):
        with trace.range("prepare"):
            trace.host(prepare)
        trace.copy("HtoD", copy, 1 << 20, pinned=True)
        for layer in range(4):
            with trace.range(f"layer_{layer}"):
                trace.kernel(GEMM, gemm)
                with trace.range("mlp"):
                    trace.kernel(MUL, 200 * mlp)
        trace.sync()
    return loop(step)


@pytest.mark.parametrize("flags, changed", [
    ("--scale kernel:GEMM=0.5", {"gemm": 150}),
    ("--scale kernel:gemm=3", {"gemm": 900}),
    ("--scale brick:mlp=0.25", {"mlp": 0.25}),
    ("--scale brick:layer_*=0.5", {"gemm": 150, "mlp": 0.5}),
    ("--scale category:ffn=0.5", {"mlp": 0.5}),
    ("--scale kind:elementwise=0.5", {"mlp": 0.5}),
    ("--scale host:prepare=0.2", {"prepare": 100}),
    ("--free transfer", {"copy": 0}),
    ("--free host,transfer --scale kernel:gemm=0.5", {"prepare": 0, "copy": 0, "gemm": 150}),
])
def test_changes_combine(box, flags, changed):
    assert_predicts(box, model(), model(**changed), *flags.split())


def test_a_kernel_is_scaled_by_a_short_name_that_tells_it_from_one_outside_the_replayed_steps(box):
    usual, rare = (f"void at::native::vectorized_elementwise_kernel<{width}, at::native::MulFunctor<float>, "
                   "std::array<char*, 3ul> >(int)" for width in (2, 4))

    def program(us):
        return loop(lambda trace, index: (trace.kernel(usual if index else rare, us), trace.sync()))
    names = {row["name"]: row["short_name"] for row in report_on(box, program(1000))["kernels"]}
    assert names[usual] != names[rare]
    assert_predicts(box, program(1000), program(500), "--scale", f"kernel:{names[usual]}=0.5")


def test_the_critical_path_names_its_parts(box):
    result = whatif(box, model())
    sums = {}
    for part in result["critical_path"]:
        sums[part["kind"], part["name"]] = sums.get((part["kind"], part["name"]), 0) + part["ns"]
    assert (sums["kernel", GEMM], sums["host", "prepare"], sums["copy", "copy host to device"]) == (
        1_200_000, 500_000, 200_000)
    assert ["ProfilerStep", "layer_2", "mlp"] in [part["path"] for part in result["critical_path"]]
    text = box.text("whatif", "a.json")
    assert all(word in text for word in ("RECORDED", "REPLAYED", "CRITICAL PATH", "BY BRICK", "layer_*"))


def test_a_faster_gpu_stops_at_the_hosts_pace_even_where_the_host_is_far_ahead(box):
    def program(gemm):
        def step(trace, _):
            for _ in range(10):
                trace.host(96)
                trace.kernel(GEMM, gemm)
        return loop(step, 40)
    result = assert_predicts(box, program(400), program(40), "--scale", "kernel:gemm=0.1")
    assert result["bottleneck"].startswith("the host")


def test_a_launch_that_waits_for_room_in_the_queue_is_no_host_time(box):
    def program(gemm):
        ends = []

        def step(trace, _):
            trace.host(20_000)
            for _ in range(1500):
                trace.call("cudaLaunchKernel", max(4, (ends[-1024] if len(ends) >= 1024 else 0) + 4 - trace.now))
                trace.work("kernel", GEMM, gemm)
                ends.append(trace.free_at[7])
        return loop(step)
    assert_predicts(box, program(40), program(15), "--scale", "kernel:gemm=0.375")


@pytest.mark.parametrize("wait", ["cudaStreamSynchronize", "cudaEventSynchronize", "cudaFree", "cudaMalloc", "polls"])
def test_a_blocking_call_waits_only_as_long_as_its_work_takes(box, wait):
    def program(gemm):
        def step(trace, _):
            trace.kernel(GEMM, gemm)
            while wait == "polls" and trace.now < trace.free_at[7]:
                trace.host(9)
                trace.call("cudaStreamQuery", 1)
            if wait != "polls":
                trace.call(wait, trace.free_at[7] + 3 - trace.now)
            trace.host(1000)
        return loop(step)
    assert_predicts(box, program(8000), program(2000), "--scale", "kernel:gemm=0.25")


def test_launches_that_block_until_their_kernel_ends(box):
    def program(gemm):
        def step(trace, _):
            for _ in range(5):
                trace.correlation += 1
                trace.work("kernel", GEMM, gemm, delay=4)
                trace.correlation -= 1
                trace.call("cudaLaunchKernel", gemm + 8)
        return loop(step)
    assert_predicts(box, program(800), program(200), "--scale", "kernel:gemm=0.25")


def test_a_wait_between_streams_that_the_trace_lacks_is_inferred_and_told(box):
    def program(first):
        def step(trace, _):
            trace.kernel(GEMM, first)
            trace.free_at[8] = trace.free_at[7]
            trace.kernel(MUL, 1000, stream=8)
            trace.sync()
        return loop(step)
    result = assert_predicts(box, program(3000), program(1500), "--scale", "kernel:gemm=0.5")
    assert "1 wait between streams is not in the trace" in " ".join(result["assumptions"])
    segments = box.json("tree", "a.json", "--critical-path")["critical_path"]["segments"]
    assert [segment["inferred"] for segment in segments if segment["kind"] == "work"] == [True, False]


def test_a_kernel_that_starts_early_counts_only_after_the_one_before(box):
    def step(trace, _):
        trace.kernel(GEMM, 1000)
        trace.kernel(MUL, 700, delay=-600)
        trace.sync()
    result = whatif(box, loop(step))
    assert sorted(part["ns"] for part in result["critical_path"] if part["kind"] == "kernel") == [100_000, MS]


def test_a_thread_that_waits_for_another_is_as_fast_as_that(box):
    def program(backward):
        def step(trace, _):
            for thread, name, host in ((1, "forward", 50), (2, "backward", backward), (1, "update", 20)):
                trace.thread = thread
                trace.host(30)
                with trace.range(name):
                    for _ in range(20):
                        trace.host(host)
                        trace.kernel(GEMM, 5)
            trace.sync()
        return loop(step)
    result = assert_predicts(box, program(200), program(50), "--scale", "host:backward=0.25", tolerance=0.03)
    assert "2 handoffs" in " ".join(result["assumptions"])


def test_a_long_stall_does_not_become_the_backward_threads_own_work(box):
    def program(loader):
        def step(trace, _):
            load(trace, loader)
            for thread in (1, 2, 1):
                trace.thread = thread
                trace.host(30)
                for _ in range(10):
                    trace.host(20)
                    trace.kernel(GEMM, 5)
            trace.sync()
        return loop(step)
    assert_predicts(box, program(100_000), program(0), "--fix", "input_pipeline")


def test_a_helper_thread_that_nobody_waits_for_does_not_hold_the_step_back(box):
    def program(host):
        def step(trace, _):
            for i in range(50):
                with trace.range("layer"):
                    trace.host(host)
                trace.kernel(GEMM, 5)
                if i == 40:
                    trace.thread, now = 2, trace.now
                    trace.host(2)
                    trace.copy("DtoH", 2, 64, pinned=True, blocking=False, stream=9)
                    trace.thread, trace.now = 1, now
            trace.sync()
        return loop(step)
    assert_predicts(box, program(100), program(20), "--scale", "host:layer=0.2", tolerance=0.03)


def test_a_wait_with_no_cause_in_the_trace_gives_no_prediction(box):
    def step(trace, _):
        load(trace, 3000)
        trace.kernel(GEMM, 10_000)
        trace.call("cudaDeviceSynchronize", 11_500)
    result = whatif(box, loop(step), "--free", "host")
    assert (result["predicted_step_ns"], result["step_ns"] - result["replayed_step_ns"]) == (
        None, pytest.approx(1.5 * MS, rel=0.01))
    assert "misses the recorded step by 10%" in result["no_prediction"]
    assert "cudaDeviceSynchronize" in result["no_prediction"]
    report = box.report("a.json")
    assert [(row["id"], row["predicted_step_ns"]) for row in report["findings"]] == [("input_pipeline", None)]
    assert report["no_prediction"] == result["no_prediction"]
    assert "saves at most" in box.text("report", "a.json")


def test_the_time_between_two_steps_ranges_is_part_of_the_step(box):
    trace = Trace()
    for _ in range(24):
        load(trace, 3000)
        with trace.range("step"):
            trace.kernel(GEMM, 2000)
            trace.sync()
    (finding,) = report_on(box, trace)["findings"]
    assert finding["effect"] == "step 5.01 ms → about 2 ms"


def test_a_fault_of_every_fourth_step_is_predicted_for_the_mean(box):
    uneven = training(lambda trace, step: load(trace, 12_000 if step % 4 == 3 else 10), 16)
    (finding,) = report_on(box, uneven)["findings"]
    assert finding["effect"].startswith("mean step 6.29 ms → about 3.3 ms")


def test_a_stall_that_is_short_in_the_median_step_is_predicted_for_the_mean(box):
    uneven = training(lambda trace, step: load(trace, 20_000 if step % 3 == 2 else 2000), 18)
    assert report_on(box, uneven)["findings"][0]["effect"].startswith("mean step 11.3 ms → about 3.3 ms")


@pytest.mark.parametrize("device, likely, best", [
    ("Made-up GPU", 3, 8), ("NVIDIA H100 80GB HBM3", 4.7, 14.8), ("NVIDIA GeForce RTX 4090", 1.73, 2)])
def test_tensor_cores_gain_at_most_the_ratio_of_the_gpus_peaks(box, device, likely, best):
    trace = loop(lambda trace, _: (trace.kernel("ampere_sgemm_128x64_nn", 100_000), trace.sync()))
    trace.device = device
    result = whatif(box, trace, "--fix", "no_tensor_cores")
    assert [result["step_ns"] / result[key] for key in ("predicted_step_ns", "predicted_low_ns")] == pytest.approx(
        [likely, best], rel=0.02)


def test_a_run_without_steps_has_its_span_predicted(box):
    def program(host):
        trace = Trace()
        trace.kernel(GEMM, 2000)
        trace.sync()
        with trace.range("solve"):
            trace.host(host)
        trace.kernel(MUL, 1000)
        return trace
    result = assert_predicts(box, program(4000), program(1000), "--scale", "host:solve=0.25")
    assert result["step"] is None and result["step_ns"] == box.report("a.json")["devices"][0]["span_ns"]


def test_findings_are_ranked_by_effect_and_one_that_buys_nothing_says_so(box):
    def step(trace, _):
        for _ in range(20):
            trace.host(96)
            trace.kernel("ampere_sgemm_128x64_nn", 70)
    report = report_on(box, loop(step))
    graphs, tensor_cores = report["findings"]
    assert (graphs["id"], tensor_cores["id"]) == ("launch_bound", "no_tensor_cores")
    assert graphs["saves_at_most_ns"] < tensor_cores["saves_at_most_ns"]
    assert graphs["text"].startswith("step 2.00 ms → about 1.42 ms")
    assert tensor_cores["effect"].startswith("saves nothing, as the step is then limited by the host")
    assert "  1. step 2.00 ms → about 1.42 ms. Launch-bound" in box.text("report", "trace.json")


def test_the_ceiling_covers_what_a_fix_saves_beside_its_own_time(box):
    def program(kernels):
        def step(trace, _):
            for _ in range(10):
                for name in (GEMM, *[ADD] * kernels):
                    trace.host(46)
                    trace.kernel(name, 10)
        return loop(step)
    assert_predicts(box, program(4), program(1), "--fix", "unfused_elementwise")
    (finding,) = [row for row in box.report("a.json")["findings"] if row["id"] == "unfused_elementwise"]
    assert finding["saves_at_most_ns"] >= 24 * 30 * 50_000


def test_a_slow_loader_comes_before_the_graphs_that_would_hide_it(box):
    def step(trace, _):
        load(trace, 7000)
        trace.copy("HtoD", 10, 4096)
        for count, host, duration in ((10, 150, 5), (20, 350, 400)):
            for _ in range(count):
                trace.host(host)
                trace.kernel(GEMM, duration)
    loader, graphs = report_on(box, loop(step))["findings"]
    assert (loader["id"], graphs["id"]) == ("input_pipeline", "launch_bound")
    assert graphs["predicted_step_ns"] < loader["predicted_step_ns"]


def data_parallel(count=4, loader=lambda rank: 1000, gemm=lambda rank: 5000, transfer=2000):
    def step(traces, _):
        for trace in traces:
            load(trace, loader(trace.rank))
            trace.kernel("ampere_sgemm_128x64_nn", gemm(trace.rank))
        all_reduce(traces, transfer)
        for trace in traces:
            trace.sync()
    return job(count, step)


def skewed(traces):
    for trace in traces:
        for event in trace.events:
            event["ts"] += (0, 700, -400, 5_000_000)[trace.rank % 4]
    return traces


@pytest.mark.parametrize("clocks", [list, skewed])
@pytest.mark.parametrize("count", [2, 4, 64])
def test_the_late_ranks_own_cause_comes_first(box, clocks, count):
    traces = clocks(data_parallel(count, loader=lambda rank: 3000 if rank == 1 else 1000))
    assert_predicts(box, traces, data_parallel(count), "--fix", "input_pipeline", "--rank", 1)
    result = assert_predicts(box, traces, data_parallel(count, loader=lambda rank: 0), "--fix", "input_pipeline")
    assert ("clocks differ" in " ".join(result["assumptions"])) == (clocks is skewed)
    findings = box.report("job")["findings"]
    assert (findings[0]["id"], findings[0]["ranks"], findings[0]["predicted_step_ns"]) == (
        "input_pipeline", [1], result["predicted_step_ns"])
    assert findings[0]["saves_at_most_ns"] >= 12 * 2 * MS and findings[0]["fix"].startswith("Rank 1: ")
    assert min(row["predicted_step_ns"] for row in findings) < findings[0]["predicted_step_ns"]
    assert findings[0]["predicted_high_ns"] == pytest.approx(8 * MS, rel=0.01)
    parts = {(part["kind"], part["rank"]): part["ns"] for part in whatif(box, traces)["critical_path"]}
    assert (parts["host", 1], parts["kernel", 1]) == (3 * MS, 5 * MS)
    assert [ns for (kind, _), ns in parts.items() if kind == "collective"] == [2 * MS]


@pytest.mark.parametrize("slow, ranks", [(lambda step: {0, 1, 3}, [0, 1, 3]), (lambda step: {step % 4}, [0, 1, 2, 3])])
def test_a_fault_of_most_ranks_or_of_each_in_turn_is_mended_on_all(box, slow, ranks):
    def step(traces, index):
        for trace in traces:
            load(trace, 4000 + 10 * index if trace.rank in slow(index) else 0)
            trace.kernel(GEMM, 5000)
        all_reduce(traces, 200)
        for trace in traces:
            trace.sync()
    first = box.report(written(box, job(4, step)))["findings"][0]
    assert (first["id"], first["ranks"], first["predicted_step_ns"]) == (
        "input_pipeline", ranks, pytest.approx(5.2 * MS, rel=0.01))


@pytest.mark.parametrize("names_groups, skew", [(False, 0), (True, 0), (True, 3000)])
def test_a_group_that_lags_is_not_taken_for_a_wrong_clock(box, names_groups, skew):
    def reduce(traces, name):
        with contextlib.ExitStack() as ranges:
            for trace in traces if names_groups else []:
                ranges.enter_context(trace.range("record_param_comms", "cpu_op", **{
                    "Collective name": "allreduce", "In msg nelems": 8, "Group size": 2, "Process Group Name": name}))
            all_reduce(traces, 300)

    def program(loader):
        def step(traces, _):
            for trace in traces:
                load(trace, loader if trace.rank == 2 else 0)
            for _ in range(5):
                for trace in traces:
                    trace.kernel(GEMM, 1000)
                reduce(traces[:2], "1")
                reduce(traces[2:], "2")
            reduce(traces[::2], "3")
            reduce(traces[1::2], "4")
            for trace in traces:
                trace.sync()
        traces = job(4, step)
        for event in traces[2].events + traces[3].events:
            event["ts"] += skew
        return traces
    assert_predicts(box, program(5000), program(0), "--fix", "input_pipeline")


def test_a_slower_gpu_is_not_blamed_on_what_all_ranks_do(box):
    traces = data_parallel(gemm=lambda rank: 8000 if rank == 3 else 5000)
    assert_predicts(box, traces, data_parallel(), "--fix", "late_rank")
    assert [(row["id"], row["ranks"]) for row in box.report("job")["findings"][:2]] == [
        ("late_rank", [3]), ("no_tensor_cores", [0, 1, 2, 3])]


def test_free_communication_leaves_the_wait_for_a_late_rank(box):
    def program(transfer):
        return data_parallel(loader=lambda rank: 1000 + 2000 * (rank == 2), transfer=transfer)
    assert_predicts(box, program(2000), program(0), "--free", "communication")


@pytest.mark.parametrize("rank, factor, gemms",
                         [(0, 0.5, (2500, 6000)), (1, 0.5, (5000, 3000)), (0, 2, (10_000, 6000))])
def test_one_rank_can_be_changed(box, rank, factor, gemms):
    assert_predicts(box, data_parallel(2, gemm=(5000, 6000).__getitem__), data_parallel(2, gemm=gemms.__getitem__),
                    "--rank", rank, "--scale", f"kernel:gemm={factor}")


def test_groups_of_ranks_are_kept_apart(box):
    def program(gemms):
        def step(traces, _):
            for trace in traces:
                trace.kernel(GEMM, gemms[trace.rank])
            for pair in (traces[:2], traces[2:]):
                all_reduce(pair, 500, "cross_device_reduce_1stage")
            for trace in traces:
                trace.kernel(MUL, 1000 if trace.rank < 2 else 3000)
            all_reduce(traces, 1000)
            for trace in traces:
                trace.sync()
        return job(4, step)
    assert_predicts(box, program((1000, 5000, 1000, 1000)), program((1000, 1000, 1000, 1000)),
                    "--rank", 1, "--scale", "kernel:gemm=0.2")


@pytest.mark.parametrize("clocks", [list, skewed])
def test_the_stages_of_a_pipeline_wait_for_each_other(box, clocks):
    def program(first):
        def step(traces, _):
            for _ in range(4):
                for stage, trace in enumerate(traces):
                    trace.kernel(GEMM, first if stage == 0 else 1000)
                    if stage < 2:
                        all_reduce(traces[stage:stage + 2], 100, "ncclDevKernel_SendRecv")
            all_reduce(traces, 200)
            for trace in traces:
                trace.sync()
        return job(3, step)
    assert_predicts(box, clocks(program(3000)), program(1500), "--rank", 0, "--scale", "kernel:gemm=0.5")


def test_hosts_that_meet_in_mpi_wait_for_the_last(box):
    def program(slow):
        def step(traces, _):
            for trace in traces:
                with trace.range("assemble"):
                    trace.host(slow if trace.rank == 2 else 10)
                trace.kernel(GEMM, 5000)
                trace.sync()
            end = max(trace.now for trace in traces) + 100
            for trace in traces:
                with trace.range("MPI_Allreduce"):
                    trace.now = end
        return job(3, step)
    assert_predicts(box, program(4000), program(10), "--fix", "host_stall")
    (finding,) = box.report("job")["findings"]
    assert (finding["ranks"], finding["place"]) == ([2], "assemble (48.2 ms)")


def test_overlap_hides_a_collective_behind_compute(box):
    def program(stream):
        def step(trace, _):
            for _ in range(4):
                trace.kernel(ALL_REDUCE, 500, stream=stream)
                trace.kernel(GEMM, 1000)
            trace.sync()
        return loop(step)
    result = assert_predicts(box, program(7), program(9), "--fix", "exposed_communication")
    assert "4 collectives have no matching call" in " ".join(result["assumptions"])


@pytest.mark.parametrize("flags, message", [
    ("--scale gemm=0.5", "TARGET is one of kernel, brick"),
    ("--scale kernel:gemm", "TARGET:TEXT=FACTOR"),
    ("--scale kernel:gemm=-1", "from 0 to 1000"),
    ("--scale kernel:gemm=nan", "from 0 to 1000"),
    ("--scale kernel:absent=0.5", "nothing in the replayed steps matches"),
    ("--scale category:gemm=0.5", "matmul, convolution"),
    ("--fix everything", "launch_bound"),
    ("--free memory", "communication"),
    ("--rank 0", "add --fix"),
    ("--rank 3 --free host", "there is no rank 3"),
])
def test_a_bad_change_gets_one_line(box, flags, message):
    result = box.run(BRICKCTL, "whatif", written(box, model()), *flags.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and message in result.stderr


def test_a_fix_with_nothing_to_mend_says_so(box):
    result = whatif(box, training(), "--fix", "input_pipeline")
    assert result["predicted_step_ns"] == result["step_ns"] and "nothing that it would change" in result["changes"][0]
