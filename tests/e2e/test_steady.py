"""The first screen is about the steady steps, and says what people ask of a model."""

import pytest

from made_up import ADD, GEMM, Trace, report_on, training

LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def cold(name, microseconds):
    def extra(trace, step):
        if step == 0:
            trace.kernel(ADD, 10)
            with trace.range(name):
                trace.host(microseconds)
    return training(extra)


def test_a_cold_first_step_has_one_line_and_no_part_in_the_verdict(box):
    report = report_on(box, cold("load", 100_000))
    steady = report["steady"]
    assert (steady["first_step"], steady["step_count"], steady["compute_ns"]) == (1, 5, 5 * 3_280_000)
    assert steady["compute_ns"] + steady["idle_ns"] == 5 * steady["p50_ns"]
    assert (report["verdict"]["bound"], report["findings"]) == ("compute", [])
    assert report["devices"][0]["idle_ns"] > 100_000_000
    text = " ".join(box.text("report", "trace.json").split())
    assert "GPU-bound: the GPU runs kernels for 100% of steps 1 to 5" in text
    assert "START-UP 103 ms before or after steps 1 to 5 is left out of the figures" in text and "load (100 ms)" in text


def test_a_long_compilation_is_a_finding_that_saves_no_step_time(box):
    (finding,) = report_on(box, cold("compile", 5_000_000))["findings"]
    assert (finding["id"], finding["saves_at_most_ns"]) == ("warm_up", 0) and "compiled" in finding["fix"]


@pytest.mark.parametrize("lengths", [list(range(4800, 0, -100)), [54_000, 34_000, 74_000],
                                     [90_000] + [1000] * 9])
def test_slow_early_steps_are_no_warm_up_without_one_time_work(box, lengths):
    trace = Trace()
    for step in trace.steps(len(lengths)):
        trace.kernel(GEMM, lengths[step])
        trace.sync()
    assert report_on(box, trace)["steps"]["warm_up_count"] == 0


def train_step(trace, optimizers=("AdamW",)):
    with trace.range(LOADER):
        trace.copy("HtoD", 50, 1000, pinned=True, blocking=False)
    trace.kernel(GEMM, 100)
    with trace.range("Optimizer.zero_grad#AdamW.zero_grad"):
        trace.kernel(ADD, 5)
    with trace.range("autograd::engine::evaluate_function: MmBackward0", "cpu_op"):
        trace.kernel(GEMM, 200)
    trace.kernel(ADD, 10)
    for name in optimizers:
        with trace.range(f"Optimizer.step#{name}.step"):
            trace.kernel(ADD, 30 // len(optimizers))
    trace.sync()


@pytest.mark.parametrize("optimizers", [("AdamW",), ("Muon", "AdamW")])
def test_a_loop_that_only_its_optimizer_marks_has_steps_and_phases(box, optimizers):
    trace = Trace()
    for _ in range(7):
        trace.kernel("initialise", 300)
    trace.sync()
    for _ in range(10):
        train_step(trace, optimizers)
    report = report_on(box, trace)
    assert (report["steps"]["count"], report["steps"]["source"]) == (10, "optimizer")
    assert report["steps"]["p99_ns"] < 500_000
    steps = report["steady"]["step_count"]
    assert {phase["name"]: phase["gpu_ns"] / steps for phase in report["phases"]} == {
        "data": 50_000, "forward": 100_000, "backward": 200_000, "optimizer": 35_000, "other": 10_000}
    assert box.check("trace.json", "--max-syncs", 1)[0]["measured"] == 1


@pytest.mark.parametrize("prefill, decode", [
    ("step[EXTEND bs=1 toks=888]", "step[DECODE bs={}]"),
    ("execute_context_1(888)_generation_0(0)", "execute_context_0(0)_generation_{0}({0})")])
def test_a_servers_steps_are_told_apart(box, prefill, decode):
    trace = Trace()
    for name, duration in [(prefill, 9000), (decode.format(16), 1000), (decode.format(4), 400)] * 5:
        with trace.range(name):
            trace.kernel(GEMM, duration - 6)
            trace.sync()
    assert [(row["name"], row["count"], row["p50_ns"]) for row in report_on(box, trace)["steps"]["classes"]] == [
        ("prefill", 5, 9_000_000), ("decode bs=16", 5, 1_000_000), ("decode bs=4", 5, 400_000)]


def test_utilization_is_of_the_steps_time_with_the_share_that_is_known(box):
    trace = Trace(device="NVIDIA A100-SXM4-40GB")
    for _ in trace.steps(6):
        with trace.range("aten::mm", "cpu_op", **{"Input Dims": [[4096, 4096]] * 2, "Input type": ["c10::Half"] * 2}):
            trace.kernel(GEMM, 1500)
        trace.kernel("mine", 500)
        trace.sync()
    report = report_on(box, trace)
    # The made-up device has 100 of an A100's 108 SMs.
    flops = 2 * 4096**3 / 2e-3 / (312e12 * 100 / 108)
    assert report["utilization"]["flops_percent"] == pytest.approx(100 * flops, rel=0.01)
    assert report["utilization"]["known_percent"] == 75 and "limited by arithmetic" in report["verdict"]["text"]


def test_a_kernel_that_starts_early_and_waits_counts_only_its_own_time(box):
    trace = Trace()
    for _ in range(10):
        trace.kernel(GEMM, 96)
        with trace.range("norm"):
            trace.kernel("rms_norm_kernel", 4)
        early = [event for event in trace.events if event["cat"] == "kernel"][-1]
        early["ts"], early["dur"] = early["ts"] - 90, 94
    report = report_on(box, trace)
    (norm,) = [kernel for kernel in report["kernels"] if kernel["kind"] == "norm"]
    assert (norm["total_ns"], norm["exclusive_ns"], report["bricks"][0]["exclusive_ns"]) == (940_000, 40_000, 40_000)
    assert {row["name"]: row["percent"] for row in report["kinds"]} == {"matmul": 96, "norm": 4}
    assert all("norm" not in hotspot["name"] for hotspot in report["hotspots"])


def test_layers_that_mix_variants_are_counted_by_their_attention(box):
    trace = Trace()
    for _ in trace.steps(4):
        for layer in range(8):
            variant = f"mul_mat_vec_q<{layer * layer % 3}>"
            for name in ["rms_norm_f32", variant, "rope_neox", GEMM, "rope_neox", f"flash_attn_{layer % 2}",
                         "flash_attn_combine", GEMM, *[ADD] * (layer == 7)]:
                trace.kernel(name, 10)
        trace.sync()
    assert report_on(box, trace)["steps"]["layers"] == 8


def test_a_plain_loop_inside_a_step_has_no_layers(box):
    trace = Trace()
    for _ in trace.steps(4):
        for name in ["relax", "swap"] * 8:
            trace.kernel(name, 10)
    steps = report_on(box, trace)["steps"]
    assert (steps["layers"], steps["repeats"]) == (None, 8)


def test_a_whole_network_that_repeats_with_no_sync_is_a_step(box):
    trace = Trace()
    for _ in range(5):
        for block in range(20):
            trace.kernel(f"sm80_xmma_fprop_{block}", 100)
            trace.kernel(ADD, 10)
    assert report_on(box, trace)["steps"]["count"] == 5


def test_a_slice_of_named_blocks_has_layers_and_no_steps(box):
    trace = Trace()
    for block in range(15):
        with trace.range(f"blocks.{block}"):
            trace.layers(1)
            trace.sync()
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["layers"]) == (None, 15)


@pytest.mark.parametrize("flags", [("--steps", "10:19"), ("--from", "9.9ms"), ("--step", 12)])
def test_diff_and_check_take_a_part_of_the_run(box, flags):
    for name, later_us in (("before", 1000), ("after", 1500)):
        trace = Trace()
        for step in trace.steps(20):
            trace.kernel(GEMM, (1000 if step < 10 else later_us) - 6)
            trace.sync()
        trace.write(box.folder / f"{name}.json")
    assert box.json("diff", "before.json", "after.json", *flags)["percent"] == pytest.approx(50)
    (rule,) = box.check("after.json", "--max-kernel-time", "gemm=1.4ms", *flags)
    assert (rule["status"], rule["measured"]) == ("fail", 1_494_000)


@pytest.mark.parametrize("command", ["report", "tree"])
def test_step_takes_a_number_or_a_name(box, command):
    trace = Trace()
    for _ in trace.steps(6, "round"):
        trace.layers()
    file = trace.write(box.folder / "trace.json")
    assert box.json(command, file, "--step", "round") == box.json(command, file, "--step-name", "round")
    one = box.json(command, file, "--step-name", "round", "--step", 2)
    assert (one["step"] if command == "tree" else one["steady"]["first_step"]) == 2


def test_a_first_iteration_that_also_sets_something_up_is_a_step(box):
    trace = Trace()
    for step in range(20):
        for name in ["forward", "loss", "backward", "clip", *["zeros"] * 3 * (step == 0), "update"]:
            trace.kernel(name, 100)
        trace.sync()
    steps = report_on(box, trace)["steps"]
    assert (steps["count"], steps["source"]) == (20, "kernels")


def test_a_stall_that_recurs_is_no_warm_up(box):
    def extra(trace, step):
        trace.host(30_000 if step % 4 == 0 else 0)
    assert report_on(box, training(extra, steps=16))["steps"]["warm_up_count"] == 0


def test_steps_that_hold_little_of_the_work_do_not_stand_for_the_run(box):
    trace = training()
    trace.copy("DtoH", 2_000_000, 10**10)
    report = report_on(box, trace)
    assert (report["steady"], report["verdict"]["bound"]) == (None, "transfer")


def test_warm_up_counts_where_it_is_asked_for(box):
    file = cold("load", 100_000).write(box.folder / "trace.json")
    assert [box.check(file, "--max-idle-share", "50%", *flags)[0]["status"] for flags in ((), ("--steps", "0:3"))] == [
        "pass", "fail"]


def test_work_that_the_first_step_launches_ahead_does_not_stretch_the_steps(box):
    trace = Trace()
    trace.work("kernel", GEMM, 50_000)  # From before the recording.
    trace.correlation = 100
    for _ in trace.steps(5):
        trace.copy("HtoD", 10, 1000, pinned=True, blocking=False, stream=9)
        trace.kernel(GEMM, 20_000)
    steady = report_on(box, trace)["steady"]
    assert (steady["compute_ns"], steady["idle_ns"]) == (100_000_000, 0)


def test_the_texts_hotspots_are_those_of_the_steady_steps(box):
    trace = Trace()
    trace.copy("HtoD", 20_000, 1 << 28)
    for _ in trace.steps(6):
        trace.layers()
        trace.sync()
    report = report_on(box, trace)
    assert [any(row["name"] == "transfer" for row in part["hotspots"]) for part in (report, report["steady"])] == [
        True, False]
    text = box.text("report", "trace.json", "--section", "hotspots")
    assert "in steps 0 to 5" in text and "transfer" not in text


def test_a_brick_that_holds_several_parts_of_the_model_is_none_of_them(box):
    trace = Trace()
    for _ in trace.steps(4, "training step"):
        with trace.range("layers.0"):
            for part, us in (("self_attn", 100), ("mlp", 900)):
                with trace.range(part), trace.range("aten::mm", "cpu_op"):
                    trace.kernel(GEMM, us)
        with trace.range("fbgemm::split_embedding_codegen_lookup_rowwise_adagrad_function", "cpu_op"):
            trace.kernel("split_embedding_codegen_forward_kernel", 10)
    categories = {brick["path"][-1][:13]: brick["category"] for brick in report_on(box, trace)["bricks"]}
    assert [categories[name] for name in ("training step", "layers.0", "mlp", "fbgemm::split")] == [
        None, None, "ffn", "embedding"]


def test_different_kernels_keep_different_names(box):
    names = [f"void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl<at::native::BinaryFunctor<{t}, "
             f"{t}, at::native::MulFunctor<float> > > >(int)" for t in ("c10::BFloat16", "float")]
    names += [f"cutlass_80_tensorop_s1688gemm_f16_relu_stages_3_split_{tile}_16x5_{order}_align4"
              for tile in ("128x128", "256x64") for order in ("tn", "nt")]
    trace = Trace()
    for name in names * 2:
        trace.kernel(name, 100)
    short = {kernel["name"]: kernel["short_name"] for kernel in report_on(box, trace)["kernels"]}
    assert [short[name] for name in names[:2]] == [
        f"elementwise_kernel<MulFunctor, {word}, ...>" for word in ("BFloat16", "float")]
    rows = box.text("report", "trace.json", "--section", "kernels").splitlines()[1:]
    assert len({row.split("  ")[1] for row in rows}) == 6
    leaves = [line[4:].split("  ")[0] for line in box.text("tree", "trace.json").splitlines() if "cutlass" in line]
    assert len(set(leaves)) == 4


def test_warm_up_lasts_to_a_capture_that_follows_an_ordinary_step(box):
    def extra(trace, step):
        if step in (0, 2):
            trace.kernel(ADD, 10)
            trace.call("cudaGraphInstantiate" if step else "cuModuleLoadData", 300_000)
    report = report_on(box, training(extra, steps=20))
    assert (report["steady"]["first_step"], report["verdict"]["bound"], report["steps"]["slowest"]) == (
        3, "compute", None)


def test_an_evaluation_between_two_updates_is_in_no_step_and_no_phase(box):
    trace = Trace()
    for step in range(12):
        if step == 6:
            for _ in range(20):
                trace.kernel(GEMM, 20)
            trace.sync()
        train_step(trace)
    report = report_on(box, trace)
    assert (report["steps"]["count"], report["steps"]["p99_ns"] < 500_000) == (12, True)
    assert report["phases"][1] == {"name": "forward", "gpu_ns": 100_000 * report["steady"]["step_count"]}


def test_the_tree_and_the_streams_leave_out_a_kernels_wait_too(box):
    trace = Trace()
    trace.kernel(GEMM, 960)
    trace.kernel("rms_norm_kernel", 40)
    trace.events[-1]["ts"], trace.events[-1]["dur"] = trace.events[-1]["ts"] - 900, 940
    (stream,) = report_on(box, trace)["streams"]
    assert (stream["gpu_ns"], stream["exclusive_ns"]) == (1_900_000, 1_000_000)
    (norm,) = [line for line in box.text("tree", "trace.json", "--ascii").splitlines() if "rms_norm" in line]
    assert norm.endswith("40.0 us")


def test_the_profilers_own_work_before_a_call_is_not_the_programs(box):
    def extra(trace, step):
        with trace.range("aten::arange", "cpu_op"):
            trace.host(1)
            trace.events.append({"ph": "X", "cat": "overhead", "name": "Activity Buffer Request", "pid": -1, "tid": 0,
                                 "ts": trace.now, "dur": 2000})
            trace.host(2001)
    report = report_on(box, training(extra))
    assert (report["steady"]["idle"][0]["cause"], report["findings"]) == ("profiler", [])


def test_kernels_with_a_sync_between_them_are_no_chain_and_one_that_dominates_is_named(box):
    trace = Trace()
    for _ in range(20):
        trace.kernel(ADD, 1000)
        trace.sync()
    report = report_on(box, trace)
    assert report["findings"] == [] and "One kernel, vectorized_elementwise_kernel" in report["verdict"]["text"]


@pytest.mark.parametrize("blocks, us", [(64, 500), (20_000, 40)])
def test_blocks_smaller_than_a_warp_are_found_in_few_blocks_and_short_kernels(box, blocks, us):
    trace = Trace()
    for _ in range(50):
        trace.call("cudaLaunchKernel")
        trace.work("kernel", "needle", us, grid=[blocks, 1, 1], block=[16, 1, 1])
    assert [finding["id"] for finding in report_on(box, trace)["findings"]] == ["small_blocks"]


def test_the_first_screen_names_a_chosen_time_and_a_last_step_that_it_leaves_out(box):
    trace = Trace()
    for _ in range(6):
        trace.kernel("solve", 1000)
        trace.sync()
        trace.host(3000)
    assert report_on(box, trace)["steps"]["cut_short_ns"] < 1_100_000
    assert "leave out the last" in " ".join(box.text("report", "trace.json").split())
    assert "of the chosen time" in report_on(box, trace, "--from", "2ms")["verdict"]["text"]
