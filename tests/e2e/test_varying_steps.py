"""Loops that no range marks, and whose iterations launch different kernels."""

import random

import pytest

from made_up import ADD, FLASH, GEMM, NORM, Trace, report_on

LAYERS = 6


def forward(trace, matmul, attention=FLASH, us=20, last="argmax_kernel"):
    trace.kernel("embedding_lookup", 5)
    for _ in range(LAYERS):
        for name in (NORM, matmul, "rotary_kernel", attention, matmul, ADD, NORM, matmul, "silu_kernel", matmul, ADD):
            trace.kernel(name, us)
    trace.kernel("gemv_head", 30)
    trace.kernel(last, 5)


def generate(trace, tokens, waits=True):
    """Attention changes its variant as the cache grows."""
    forward(trace, GEMM, us=200)
    for token in range(tokens):
        if waits:
            trace.sync()
        forward(trace, "gemv_kernel", f"flash_fwd_splitkv_kernel<{token * token % 7}>")
    trace.sync()


def classes(report):
    return {row["name"]: row["count"] for row in report["steps"]["classes"]}


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("requests, tokens", [(1, 4), (1, 40), (3, 10)])
def test_decode_after_a_prefill(box, requests, tokens, waits):
    trace = Trace()
    for _ in range(50):
        trace.copy("HtoD", 100, 1 << 20)
    for _ in range(requests):
        generate(trace, tokens, waits)
    report = report_on(box, trace)
    steps = report["steps"]
    assert (steps["count"], steps["layers"], steps["warm_up_count"]) == (requests * (tokens + 1), LAYERS, 0)
    assert classes(report) == {"prefill": requests, "decode": requests * tokens}
    assert steps["slowest"] is None


def test_an_engine_that_replays_a_graph_to_decode_has_its_prefills_as_steps(box):
    """As llama-bench: each kind of step has a stream and a warm-up of its own, and ends with a download."""
    trace = Trace()
    for step in range(4):
        for name in (NORM, GEMM, FLASH, GEMM) * LAYERS:
            trace.kernel(name, 200, stream=9)
        trace.call("cuModuleLoadData", 50_000 if step == 0 else 0)
        trace.copy("DtoH", 10, 1000, stream=9)
    trace.call("cudaMalloc", 30_000)
    for _ in range(30):
        trace.graph(*[(name, 50) for name in (NORM, "mul_mat_vec_q", FLASH, "mul_mat_vec_q") * LAYERS])
        trace.copy("DtoH", 10, 1000)
    report = report_on(box, trace)
    assert (report["steps"]["source"], classes(report)) == ("graphs", {"prefill": 4, "decode": 30})
    assert (report["steps"]["warm_up_count"], report["steady"]["first_step"]) == (2, 5)
    assert all(row["p99_ns"] < 5_000_000 for row in report["steps"]["classes"])
    assert "that time holds 3 steps of prefill" in " ".join(box.text("report", "trace.json").split())


def test_many_steps_on_matrices_among_decode_steps_may_be_batches(box):
    trace = Trace()
    for matmul in ["gemv_kernel"] * 10 + [GEMM] * 10 + ["gemv_kernel"] * 10:
        forward(trace, matmul)
        trace.sync()
    assert classes(report_on(box, trace)) == {"decode": 20, "prefill or batched decode": 10}


@pytest.mark.parametrize("every", [2, 5])
def test_work_that_only_some_steps_do_does_not_join_them(box, every):
    trace = Trace()
    for step in range(20):
        for name in ["flux", "limit", "advance", "boundary", "residual", *["statistics"] * (step % every == 0)]:
            trace.kernel(name, 100)
        trace.sync()
    assert report_on(box, trace)["steps"]["count"] == 20


@pytest.mark.parametrize("last", ["multi_tensor_apply_kernel<Lerp>", "guide"])
def test_a_step_that_runs_its_network_several_times_stays_one(box, last):
    trace = Trace()
    for _ in range(6):
        for _ in range(4):
            forward(trace, GEMM, last="scale")
        trace.kernel(last, 100)
        trace.sync()
    assert report_on(box, trace)["steps"]["count"] == 6


def test_a_few_iterations_after_a_long_set_up_and_a_search_for_algorithms(box):
    trace = Trace()
    for _ in range(320):
        trace.copy("HtoD", 20, 1 << 16)
    for step in range(5):
        for block in range(20):
            for trial in range(3 * (step == 0)):
                trace.kernel(f"sm80_xmma_fprop_trial_{trial}", 100)
            trace.kernel(f"sm80_xmma_fprop_{block % 7}", 100)
            trace.kernel("max_pool_kernel" if block == 0 else ADD, 10)
    assert report_on(box, trace)["steps"]["count"] == 5


def test_layers_that_wait_for_their_router_are_no_steps(box):
    trace = Trace()
    for layer in range(12):
        for name in (NORM, GEMM, FLASH, GEMM, "router_topk"):
            trace.kernel(name, 50)
        for _ in range(3 + layer * layer % 5):
            trace.sync()
            for name in ("index_kernel", GEMM, "silu_kernel", GEMM):
                trace.kernel(name, 50)
    assert report_on(box, trace)["steps"]["count"] is None


@pytest.mark.parametrize("seed", range(20))
def test_kernels_in_no_order_have_no_steps(box, seed):
    trace = Trace()
    choose = random.Random(seed).randrange
    for i in range(400):
        trace.kernel(f"k{choose(23)}", 50)
        if i % 10 == 0:
            trace.sync()
    assert report_on(box, trace)["steps"]["count"] is None


def test_a_first_step_that_lacks_some_of_the_others_kernels_counts(box):
    """SGD with momentum copies the gradients in its first step, and scales them in the later ones."""
    trace = Trace()
    for step in range(8):
        for name in (GEMM, "relu_kernel", GEMM, "sum_kernel", GEMM, GEMM, "threshold_kernel", GEMM):
            trace.kernel(name, 100)
        updates = ["multi_tensor_apply_kernel<Mul>", "multi_tensor_apply_kernel<Add>"]
        for name in ["clone"] * 4 if step == 0 else updates:
            trace.kernel(name, 10)
        trace.kernel("multi_tensor_apply_kernel<Add>", 10)
    assert report_on(box, trace)["steps"]["count"] == 8


@pytest.mark.parametrize("named", [False, True])
def test_batched_decode_is_known_by_its_ranges_or_its_small_lookup(box, named):
    trace = Trace()
    for token in [*range(10)] * 2:
        with trace.range(("decode" if token else "prefill") if named else "model"):
            trace.kernel("indexSelectSmallIndex" if token and not named else "gather_kernel", 5)
            for name in (NORM, GEMM, FLASH, GEMM) * LAYERS:
                trace.kernel(name, 20 if token else 200)
            trace.kernel("argmax_kernel", 5)
    assert classes(report_on(box, trace)) == {"prefill": 2, "decode": 18}


@pytest.mark.parametrize("step, extra, place, count", [
    (["update_h", "update_e"], ["download"], 2, 100),
    (["jacobi"], ["residual", "download"], 1, 100),
    (["kick", "force", "drift"], ["bin_atoms", "build_neighbors"], 1, 100),
    (["jacobi", "boundary"], ["advect", "divergence"], 0, 10)])
def test_work_once_in_ten_iterations_makes_them_one_step_only_if_it_encloses_them(box, step, extra, place, count):
    trace = Trace()
    for i in range(100):
        for name in step[:place] + extra * (i % 10 == (9 if "download" in extra else 0)) + step[place:]:
            trace.copy("DtoH", 5, 8) if name == "download" else trace.kernel(name, 100)
    assert report_on(box, trace)["steps"]["count"] == count


def block(trace, attentions=1):
    for name in (NORM, GEMM, FLASH, GEMM) * attentions + (NORM, GEMM, "gelu_kernel", GEMM):
        trace.kernel(name, 50)


@pytest.mark.parametrize("attentions, micro_batches, recomputes", [(2, 1, False), (1, 4, False), (1, 2, True)])
def test_layers_count_once_however_often_a_step_attends(box, attentions, micro_batches, recomputes):
    trace = Trace()
    for _ in trace.steps(3):
        for _ in range(micro_batches):
            for _ in range(LAYERS):
                block(trace, attentions)
            for _ in range(LAYERS):
                if recomputes:
                    block(trace)
                for name in (GEMM, "flash_bwd_kernel", GEMM) * (attentions):
                    trace.kernel(name, 50)
    assert report_on(box, trace)["steps"]["layers"] == LAYERS


def test_a_solvers_iterations_are_no_layers_and_a_slice_of_experts_has_no_steps(box):
    solver, experts = Trace(), Trace()
    for _ in solver.steps(4):
        for name in ("spmv", "dot_kernel", "axpy") * 20:
            solver.kernel(name, 50)
    for _ in range(15):
        block(experts)
        experts.copy("DtoH", 2, 64)
        experts.kernel("fused_moe_kernel", 300)
    assert (report_on(box, solver)["steps"]["layers"], report_on(box, experts)["steps"]["count"]) == (None, None)
