"""Shapes from cuBLASLt's logger and NCCL's payloads, in a live process."""

import pytest

import run_format
from conftest import BRICKCTL, DATA, NVCC, nvcc, warnings

TOOLKIT = NVCC.resolve().parents[1]
FLOPS = 2 * 1000 * 300 * 512 * 2
OUTPUT_BYTES = 2 * 1000 * 300 * 2 * 4


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    if not any(TOOLKIT.glob("**/include/cublasLt.h")):
        pytest.skip("the toolkit has no cuBLAS")
    nvcc(DATA / "library_calls.cu", folder / "libcublasLt.so.13", "-DSTAND_IN", "-shared", "-Xcompiler=-fPIC",
         "-cudart=none", "-Xlinker=-soname=libcublasLt.so.13", "-x", "c++")
    nvcc(DATA / "library_calls.cu", folder / "program", "-cudart=shared", "-ldl")
    return folder


def real(name):
    return next(TOOLKIT.glob(f"lib*/{name}"), None) or pytest.skip(f"the toolkit has no {name}")


def profile(box, built, what, mode="eager", library=None, flags=("--roofline",), **variables):
    result = box.run(BRICKCTL, "run", *flags, "--", built / "program", library or built / "libcublasLt.so.13", what,
                     mode, **variables)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return box.report()


def gemm_of(report):
    (row,) = [row for row in report["intensity"] if row["name"].startswith("nvjet")]
    return row


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("order", ["before", "after", "rangeless"])
def test_a_logged_gemm_is_charged_once_to_its_main_kernel(box, built, order, mode):
    report = profile(box, built, order, mode)
    row = gemm_of(report)
    assert (row["basis"], row["count"], row["flops"], row["precision"]) == ("shapes", 3, FLOPS, "bf16")
    assert row["macro_bytes"] == 2 * 512 * (1000 + 300) * 2 + OUTPUT_BYTES
    assert row["midi_bytes"] == 2 * 512 * (5 * 1000 + 8 * 300) * 2 + OUTPUT_BYTES
    assert row["tile_efficiency_percent"] == pytest.approx(100 * 1000 * 300 / (1024 * 320))
    assert sum(row["count"] * (row["flops"] or 0) for row in report["intensity"]) == 3 * FLOPS
    assert [brick["path"] for brick in report["bricks"]] == [["cublasLtMatmul"]]


def test_the_logger_is_off_unless_asked_for_and_yields_to_the_users(box, built):
    assert gemm_of(profile(box, built, "before", flags=()))["basis"] != "shapes"
    report = profile(box, built, "before", CUBLASLT_LOG_LEVEL="0")
    assert gemm_of(report)["basis"] != "shapes" and "CUBLASLT_LOG_" in warnings(report)


def test_the_report_says_when_the_logger_would_help(box):
    (hint,) = box.profile("init launch:nvjet_tst_64x64 sync")["roofline"]["hints"]
    assert "--roofline" in hint and hint in " ".join(box.text("report").split())


def test_the_real_cublaslt_calls_back_prints_nothing_and_is_understood(box, built):
    report = profile(box, built, "heuristic", library=real("libcublasLt.so.13"))
    (stream,) = run_format.read(box.folder / "run.pb")
    assert ("cublasLtMatmulAlgoGetHeuristic, gemm = [96, 128, 64, 1], types = [R_16F, R_16F, R_16F], beta = 0",) in [
        row.path for row in stream.ranges]
    assert gemm_of(report)["basis"] != "shapes"


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_collectives_get_their_sizes_and_bandwidths(box, built, mode):
    rows = {row["name"]: row for row in profile(box, built, "collectives", mode, flags=())["collectives"]}
    assert {name: (row["ranks"], row["count"], row["bytes"]) for name, row in rows.items()} == {
        "allgather": (4, 3, 3 * 4000), "allreduce": (4, 3, 3 * 2000)}
    for name, factor in (("allgather", 0.75), ("allreduce", 1.5)):
        row = rows[name]
        assert row["algorithm_gb_per_s"] == pytest.approx(row["bytes"] / row["gpu_ns"])
        assert row["bus_gb_per_s"] == pytest.approx(factor * row["algorithm_gb_per_s"])


def test_a_split_communicator_does_not_get_its_parents_size(box, built):
    rows = {row["name"]: row for row in profile(box, built, "split", flags=())["collectives"]}
    assert {name: (row["ranks"], row["bytes"], row["bus_gb_per_s"]) for name, row in rows.items()} == {
        "allgather": (None, None, None), "allreduce": (None, 3 * 2000, None)}


def test_the_real_nccls_payload_is_read(box, built):
    (row,) = profile(box, built, "nothing", library=real("libnccl.so.2"), flags=(),
                     NCCL_CONF_FILE=box.folder / "absent")["collectives"]
    assert (row["name"], row["count"], row["bytes"], row["bus_gb_per_s"]) == ("allreduce", 3, 3 * 4000, None)
