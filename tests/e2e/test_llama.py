"""Unmodified llama.cpp, with a small model of random weights."""

import os
import re

import pytest

import gguf
import real
import tmux
from conftest import Sandbox

pytestmark = pytest.mark.skipif(not os.environ.get("BRICK_HAS_LLAMA"), reason="scripts/test has not fetched llama.cpp")
TOKENS = 32


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("models"))
    full = gguf.write_model(box.folder / "F16.gguf")
    real.run(box, "llama", "alone", "llama-quantize", full, "Q4_K_M.gguf", "Q4_K_M")
    yield box.folder
    box.close()


def bench(box, model, loader="injected", **variables):
    result = real.run(box, "llama", loader, "llama-bench", "-m", model, "-ngl", 99, "-p", 64, "-n", TOKENS, "-r", 2,
                      **variables)
    assert f"tg{TOKENS}" in result.stdout
    report = box.report()
    real.assert_exact(box, report)
    return report


@pytest.mark.parametrize("has_graphs", [True, False])
@pytest.mark.parametrize("model, matvec", [("F16", "mul_mat_vec_f"), ("Q4_K_M", "mul_mat_vec_q")])
def test_counts_are_exact_and_every_view_reads_the_run(box, models, model, matvec, has_graphs):
    report = bench(box, models / f"{model}.gguf", GGML_CUDA_DISABLE_GRAPHS=None if has_graphs else 1)
    assert any(row["name"] == "cudaGraphLaunch" for row in report["calls"]) == has_graphs
    # One more prefill and one more token warm up.
    assert {row["name"]: row["count"] for row in report["steps"]["classes"]} == {"prefill": 3, "decode": 2 * TOKENS + 1}
    assert report["steps"]["count"] == 2 * TOKENS + 4 and report["steps"]["warm_up_count"] <= 3
    assert report["steps"]["layers"] == gguf.LAYERS
    assert [row for row in report["failures"] if row["harm"] != "expected"] == []
    rows = [row for row in report["intensity"] if matvec in row["name"]]
    assert rows and all(row["basis"] == "ptx" and row["flops"] and row["macro_bytes"] for row in rows)
    # A matrix times a vector takes two operations a weight. One that counted no dp4a would have far fewer.
    weights = gguf.LAYERS * (4 * gguf.WIDTH + 3 * gguf.HIDDEN) * gguf.WIDTH
    assert 1 <= sum(row["flops"] * row["count"] for row in rows) / (2 * weights * 2 * TOKENS) < 4

    terminal = tmux.Terminal(box, 140, 40)
    try:
        real.assert_readable(box, terminal, re.sub("<.*", "", report["kernels"][0]["short_name"]))
    finally:
        terminal.close()


def test_run_gives_the_same(box, models):
    assert bench(box, models / "Q4_K_M.gguf", "run")["steps"]["source"] == "graphs"


@pytest.mark.parametrize("has_graphs", [True, False])
def test_a_duty_cycle_gives_the_shares_and_the_steps_of_a_full_run(box, models, has_graphs):
    def record(**variables):
        real.run(box, "llama", "injected", "llama-bench", "-m", models / "Q4_K_M.gguf", "-ngl", 99, "-p", 0, "-n", 250,
                 "-r", 8, sim="version=130401,kernel_ns=-1", GGML_CUDA_DISABLE_GRAPHS=None if has_graphs else 1,
                 **variables)
        report = box.report()
        all_ns = sum(row["exclusive_ns"] for row in report["kernels"])
        return report, {row["name"]: 100 * row["exclusive_ns"] / all_ns for row in report["kernels"]}

    full, full_shares = record()
    sampled, shares = record(BRICK_DUTY="20ms/200ms")
    assert sampled["totals"]["kernel_count"] < full["totals"]["kernel_count"] / 2
    assert {name: shares.get(name, 0) for name in full_shares} == pytest.approx(full_shares, abs=2)
    assert sampled["steps"]["count"] == pytest.approx(full["steps"]["count"], rel=0.02)
