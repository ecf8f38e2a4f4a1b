"""Each finding, on a job that is healthy but for the one fault."""

import pytest

from conftest import warnings
from made_up import ADD, ALL_REDUCE, GEMM, MUL, Trace, report_on, training


def small_launches(trace, _):
    with trace.range("decode"):
        for _ in range(100):
            trace.host(20)
            trace.kernel(GEMM, 3)


def slow_loader(trace, _):
    with trace.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
        trace.host(3000)


def long_host_work(trace, _):
    with trace.range("tokenize"):
        trace.host(3000)


def upload(pinned, blocking=True):
    def extra(trace, _):
        with trace.range("upload"):
            trace.copy("HtoD", 1000, 10_000_000, pinned, blocking)
    return extra


def there_and_back(trace, _):
    with trace.range("fix_on_host"):
        trace.copy("DtoH", 500, 5_000_000)
        trace.copy("HtoD", 500, 5_000_000)


def sync_after_each(trace, _):
    with trace.range("check"):
        for _ in range(10):
            trace.kernel(GEMM, 100)
            trace.sync()
            trace.host(40)


def read_after_each(trace, _):
    for _ in range(10):
        trace.kernel(GEMM, 100)
        with trace.range("aten::item"):
            trace.copy("DtoH", 2, 4)
        trace.host(40)


def copy_on_device(trace, _):
    with trace.range("clone"):
        trace.call("cudaMemcpyAsync")
        trace.work("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 1000, bytes=1 << 30)


def allocate(trace, _):
    with trace.range("scratch"):
        trace.call("cudaMalloc", 600)
        trace.call("cudaFree", 400)


def kernels(brick, *names, **arguments):
    def extra(trace, _):
        with trace.range(brick):
            for name in names:
                trace.kernel(name, 200, **arguments)
    return extra


FAULTS = {
    "launch_bound": (small_launches, "decode", "CUDA graphs"),
    "input_pipeline": (slow_loader, "DataLoader", "num_workers"),
    "host_stall": (long_host_work, "tokenize", "overlap"),
    "pageable_copies": (upload(pinned=False), "upload", "pinned"),
    "synchronous_copies": (upload(pinned=True), "upload", "cudaMemcpyAsync"),
    "exposed_copies": (upload(pinned=True, blocking=False), "upload", "stream of its own"),
    "ping_pong_copies": (there_and_back, "fix_on_host", "on the device"),
    "needless_syncs": (sync_after_each, "cudaDeviceSynchronize in check", "only where"),
    "device_copies": (copy_on_device, "clone", "in place"),
    "steady_allocation": (allocate, "scratch", "reuse"),
    "unfused_elementwise": (kernels("rope", MUL, MUL, ADD), "rope", "Fuse"),
    "unfused_norm": (kernels("LlamaRMSNorm", MUL, "reduce_kernel", ADD, MUL), "LlamaRMSNorm", "fused norm"),
    "unfused_attention": (kernels("self_attn", GEMM, MUL, "softmax_warp_forward", GEMM), "self_attn", "Flash"),
    "layout_conversions": (kernels("stem", "cudnn::nchwToNhwcKernel", "cudnn::nhwcToNchwKernel"), "stem", "NHWC"),
    "no_tensor_cores": (kernels("head", *["ampere_sgemm_128x64_nn"] * 2), "head", "mixed precision"),
    "misaligned_gemm": (kernels("head", *["cutlass_80_tensorop_s1688gemm_64x64_tn_align1"] * 2), "head", "of 8"),
    "small_grid": (kernels("scan", "my_kernel", "my_kernel", blocks=2), "scan", "blocks"),
    "exposed_communication": (kernels("gradients", ALL_REDUCE, ALL_REDUCE), "gradients", "Overlap"),
}


def test_a_healthy_run_has_no_finding(box):
    report = report_on(box, training())
    assert (report["verdict"]["bound"], report["verdict"]["trusted"]) == ("compute", True)
    assert (report["findings"], warnings(report)) == ([], "")
    assert "Nothing" in box.text("report", "trace.json", "--section", "findings")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_with_its_place_and_fix(box, name):
    extra, place, fix = FAULTS[name]
    report = report_on(box, training(extra))
    savings = [finding["saves_at_most_ns"] for finding in report["findings"]]
    assert savings == sorted(savings, reverse=True) and savings[0] <= report["steady"]["devices"][0]["span_ns"]
    (finding,) = [finding for finding in report["findings"][:2] if finding["id"] == name]
    assert place in finding["place"] and fix in finding["fix"]
    assert all(finding[part] in finding["text"] for part in ("evidence", "place", "fix"))


def test_a_saving_is_the_time_that_the_fault_takes(box):
    (finding,) = report_on(box, training(slow_loader))["findings"]
    assert finding["saves_at_most_ns"] == 6 * 3_000_000


def test_copies_and_collectives_that_overlap_compute_are_no_finding(box):
    def overlapped(trace, _):
        trace.copy("HtoD", 1500, 10_000_000, pinned=True, blocking=False, stream=8)
        trace.kernel(ALL_REDUCE, 1500, stream=9)
        trace.kernel("small", 1500, blocks=1, stream=10)
    assert report_on(box, training(overlapped))["findings"] == []


def test_a_blocking_read_is_a_sync_too(box):
    (finding,) = [row for row in report_on(box, training(read_after_each))["findings"] if row["id"] == "needless_syncs"]
    assert "cudaMemcpy in aten::item" in finding["place"]


def test_a_wait_in_a_profile_of_one_step_is_no_cold_start(box):
    def extra(trace, _):
        trace.kernel(ADD, 10)
        with trace.range("tokenize"):
            trace.host(30_000)
    assert [finding["id"] for finding in report_on(box, training(extra, steps=1))["findings"]] == ["host_stall"]


def test_copies_before_a_loop_count(box):
    trace = Trace()
    trace.copy("HtoD", 50_000, 500_000_000)
    for _ in range(50):
        trace.kernel("relax", 100)
    assert report_on(box, trace)["findings"][0]["id"] == "pageable_copies"


def test_gpus_that_wait_for_each_other_are_not_a_sampled_trace(box):
    trace = Trace()
    for _ in trace.steps(6):
        for device in (0, 1):
            trace.kernel(GEMM, 5000)
            trace.events[-1]["args"]["device"] = device
        trace.sync()
    assert report_on(box, trace)["verdict"]["trusted"]


def test_allocation_before_the_first_step_is_no_finding(box):
    trace = Trace()
    trace.kernel(GEMM, 10)
    trace.call("cudaMalloc", 4000)
    for _ in trace.steps(6):
        trace.layers()
        trace.sync()
    assert report_on(box, trace)["findings"] == []


def test_a_cold_run_says_where_its_start_up_ends(box):
    trace = Trace()
    for name in ("first", "second"):
        trace.kernel(name, 10)
        trace.call("cuModuleLoadData", 50_000)
    trace.kernel("third", 10)
    trace.layers(3)
    (finding,) = report_on(box, trace)["findings"]
    assert finding["id"] == "warm_up"
    assert report_on(box, trace, *finding["fix"].rstrip(".").split()[-2:])["findings"] == []


def test_the_rank_that_the_others_wait_for_is_named(box):
    def rank(number):
        def extra(trace, _):
            trace.kernel("indexSelectLargeIndex", 2000 if number == 2 else 100)
            trace.kernel(ALL_REDUCE, 100 if number == 2 else 2000)
        return training(extra, rank=number).write(box.folder / f"rank{number}.json")
    report = box.json("report", *map(rank, range(4)))
    (finding,) = [finding for finding in report["findings"] if finding["id"] == "late_rank"]
    assert (finding["place"], finding["saves_at_most_ns"]) == ("rank 2", 6 * 1_900_000)
    assert "indexing" in finding["evidence"]


def test_a_brick_with_much_of_the_memory_is_named(box):
    steps = " ".join(f"push:b{i} malloc:m{i}:{size << 20} launch:k pop" for i, size in enumerate([2] * 9 + [8]))
    (finding,) = [finding for finding in box.profile(f"init {steps} sync")["findings"]
                  if finding["id"] == "large_brick_memory"]
    assert finding["place"] == "b9" and "31%" in finding["evidence"]


def test_idle_time_before_launched_work_is_not_blamed_on_the_host(box):
    report = report_on(box, training(lambda trace, _: trace.kernel(GEMM, 10, delay=5000)))
    assert (report["verdict"]["bound"], report["verdict"]["trusted"]) == ("host", False)
    assert "sampled or incomplete" in warnings(report) and report["findings"] == []
    text = box.text("report", "trace.json")
    assert text.index("WARNING") < text.index("VERDICT")


def test_a_few_kernels_are_too_little_to_judge(box):
    trace = Trace()
    for _ in trace.steps(1):
        trace.kernel(ADD, 2)
        trace.host(500)
        trace.kernel(ADD, 2)
        trace.host(1_000_000)
    report = report_on(box, trace)
    assert "spans only 506 us, in steps of 1.00 s" in warnings(report)
    assert not report["verdict"]["trusted"] and "too little" in warnings(report) and report["findings"] == []


def test_a_trace_that_breaks_off_makes_the_verdict_untrusted(box):
    trace = training()
    trace.events.append({"ph": "X", "cat": "kernel", "name": "cut"})
    path = trace.write(box.folder / "trace.json")
    path.write_text(path.read_text()[:-20])
    report = box.json("report", path)
    assert not report["verdict"]["trusted"] and warnings(report)


@pytest.mark.parametrize("name, share, expected", [
    ("rms_norm_kernel", 14, True), ("rms_norm_kernel", 16, False), ("reshape_and_cache_kernel", 19, True),
    ("reshape_and_cache_kernel", 21, False), ("mystery", 19, True), ("mystery", 21, False),
    ("top_p_sampling_kernel", 60, True)])
def test_a_hotspot_is_expected_up_to_its_limit(box, name, share, expected):
    trace = Trace()
    trace.kernel(name, share * 100)
    trace.kernel(GEMM, (100 - share) * 100)
    hotspots = {spot["name"]: spot for spot in report_on(box, trace)["hotspots"]}
    assert (hotspots[name]["expected"], hotspots[GEMM]["expected"]) == (expected, True)
    assert hotspots[name]["explanation"] in " ".join(box.text("report", "trace.json", "--section", "hotspots").split())


def test_launch_overhead_is_an_unexpected_hotspot(box):
    trace = Trace()
    for _ in range(100):
        trace.kernel(GEMM, 1)
    (spot,) = [spot for spot in report_on(box, trace)["hotspots"] if spot["scope"] == "launch"]
    assert (spot["expected"], spot["count"], spot["gpu_ns"]) == (False, 100, 99 * 2000)


def ids_of(report):
    return [finding["id"] for finding in report["findings"]]


def test_blocks_smaller_than_a_warp_are_found_and_the_verdict_names_the_kernel(box):
    trace = Trace()
    for _ in range(12):
        trace.call("cudaLaunchKernel")
        trace.work("kernel", "update_rows", 1000, grid=[1024, 1024, 1], block=[4, 2, 1])
    report = report_on(box, trace)
    assert (ids_of(report), report["findings"][0]["saves_at_most_ns"]) == (["small_blocks"], 9_000_000)
    assert "One kernel, update_rows, takes 100%" in report["verdict"]["text"]


def test_a_pinned_pipeline_of_chunks_is_bound_by_its_link(box):
    trace = Trace()
    link_free_at = 0
    for chunk in range(16):
        stream = chunk % 4
        trace.free_at[stream] = max(trace.free_at.get(stream, 0), link_free_at)
        trace.copy("HtoD", 1000, 10_000_000, pinned=True, blocking=False, stream=stream)
        link_free_at = trace.free_at[stream]
        trace.kernel(ADD, 200, stream=stream)
        trace.copy("DtoH", 900, 10_000_000, pinned=True, blocking=False, stream=stream)
    (finding,) = report_on(box, trace)["findings"]
    assert finding["id"] == "exposed_copies" and finding["fix"].startswith("Move fewer bytes")


@pytest.mark.parametrize("namespace, is_pytorch", [("at::native::", True), ("", False)])
def test_a_fusion_keeps_one_kernel_and_only_pytorch_is_told_of_pytorch(box, namespace, is_pytorch):
    def extra(trace, _):
        for duration in (300, 500, 400):
            trace.kernel(namespace + ADD, duration)
    (finding,) = report_on(box, training(extra))["findings"]
    assert (finding["saves_at_most_ns"], "torch" in finding["fix"]) == (6 * 700_000, is_pytorch)


def test_a_second_gpus_wait_at_the_start_of_a_chosen_step_has_its_cause(box):
    trace = Trace()
    for _ in trace.steps(4):
        for device in (0, 1):
            with trace.range(f"stage{device}"):
                for _ in range(20):
                    trace.rank = device
                    trace.call("cudaLaunchKernel")
                    trace.events[-1]["pid"] = 100
                    trace.work("kernel", GEMM, 900, stream=7 + device)
                    trace.rank = 0
                    trace.host(996)
    idle = report_on(box, trace, "--step", "2")["idle"]
    in_stage0 = sum(row["ns"] for row in idle if row["path"][-1:] == ["stage0"])
    # GPU 1 waits for all of stage0, and GPU 0 for a tenth of it.
    assert in_stage0 == pytest.approx(22_000_000, rel=0.01)


def test_a_range_with_little_of_a_findings_time_is_not_its_place(box):
    def chain(trace, _):
        for name in [ADD, MUL] * 5:
            trace.kernel(name, 200)
        with trace.range("cub::DeviceScan"):
            trace.kernel(ADD, 2)
    (finding,) = report_on(box, training(chain))["findings"]
    assert finding["id"] == "unfused_elementwise" and finding["place"].startswith("vectorized_elementwise_kernel")
