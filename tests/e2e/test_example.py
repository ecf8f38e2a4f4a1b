"""examples/decode.cu, built by nvcc and unmodified, through every way of loading brick."""

import collections
import subprocess

import pytest

import run_format
from conftest import BRICKCTL, BUILD, DECODE, LIBRARY, assert_clean, kernels_by_brick

TOKENS, LAYERS = 20, 3
COMMAND = (DECODE, "--tokens", TOKENS, "--layers", LAYERS)
LAYER = {"RmsNorm": ("rmsnorm", 2), "QkvProjection": ("gemv<false>", 1), "Rope": ("rope", 1),
         "KVCache": ("append_kv_cache", 1), "Attention": ("attention", 1),
         "OutputProjection": ("gemv<true>", 1), "GateProjection": ("gemv<false>", 1),
         "UpProjection": ("gemv<false>", 1), "SwiGLU": ("swiglu", 1),
         "DownProjection": ("gemv<true>", 1)}
STEP = {"Embedding": "embed", "RmsNorm": "rmsnorm", "LmHead": "gemv<false>",
        "Sampling": "sample_argmax"}
BY_NAME = {"CUDA_INJECTION64_PATH": "libbrick.so", "LD_LIBRARY_PATH": f"{BUILD}/sim:{BUILD}/lib"}


def assert_is_the_example(report, processes=1):
    steps = TOKENS * processes
    expected = {("step", brick): {kernel: steps} for brick, kernel in STEP.items()}
    for layer in range(LAYERS):
        for brick, (kernel, calls) in LAYER.items():
            expected["step", f"layer_{layer}", brick] = {kernel: calls * steps}
    assert kernels_by_brick(report) == expected
    assert_clean(report)
    totals = report["totals"]
    assert totals["kernel_count"] == totals["launch_count"] == steps * (11 * LAYERS + 4)
    assert totals["sync_count"] == steps
    assert totals["memcpy_count"] == steps + processes * (3 + 5 * LAYERS)
    assert len(report["processes"]) == processes


@pytest.mark.parametrize("variables", [BY_NAME, {"LD_PRELOAD": LIBRARY}], ids=["injected", "preloaded"])
def test_the_run_is_ready_when_the_program_exits(box, variables):
    plain = box.run(*COMMAND)
    assert box.files() == []
    profiled = box.run(*COMMAND, **variables)
    assert (profiled.returncode, profiled.stdout, profiled.stderr) == (0, plain.stdout, "")
    report = box.report()
    assert_is_the_example(report)
    assert [device["name"] for device in report["devices"]] == ["Simulated GPU"]
    assert {row["name"] for row in report["categories"]} == {
        "attention", "ffn", "norm", "embedding", "sampling", "kv_cache", "transfer"}
    assert sum(row["percent"] for row in report["kinds"]) == pytest.approx(100)


@pytest.mark.parametrize("sim", [
    "version=18", "version=22", "version=24", "version=26", "version=28", "version=130000",
    "version=130101", "version=130200", "launch_as_505", "nested_own_id", "reverse_records",
    "devices_only_on_dump", "first_correlation=4294966296", "clock_offset_ns=-1000000000000000000"])
def test_every_cupti_gives_the_same_run(box, sim):
    assert box.run(*COMMAND, sim=sim, **BY_NAME).stderr == ""
    report = box.report()
    assert_is_the_example(report)
    assert report["devices"][0]["name"] == "Simulated GPU"


def test_a_graph_gives_the_same_bricks_as_eager_launches(box):
    def tree(*flags):
        assert box.run(*COMMAND, *flags, **BY_NAME).stderr == ""
        report = box.report()
        assert_clean(report)
        bricks = {tuple(b["path"]): (b["count"], b["category"]) for b in report["bricks"] if b["kernels"]}
        return sorted(b["path"] for b in report["bricks"]), bricks, kernels_by_brick(report)

    assert tree() == tree("--graph")
    assert box.report()["totals"]["launch_count"] == TOKENS
    (stream,) = run_format.read(box.folder / "run.pb")
    assert {work.node_path for work in stream.works if "rope" in work.name} == {
        (f"layer_{layer}", "Rope") for layer in range(LAYERS)}


@pytest.mark.parametrize("own_devices", [False, True])
def test_four_processes_share_one_run(box, own_devices):
    ranks = [box.start(*COMMAND, sim=f"first_uuid={rank * own_devices},kernel_ns=500000",
                       RANK=rank, **BY_NAME) for rank in range(4)]
    assert [rank.wait() for rank in ranks] == [0] * 4
    assert box.files() == ["run.pb"]
    report = box.report()
    # Simulated GPUs that wait for a core start their work late.
    report["quality"]["warnings"] = [text for text in report["quality"]["warnings"] if "looks sampled" not in text]
    assert_is_the_example(report, processes=4)
    assert sorted(process["rank"] for process in report["processes"]) == [0, 1, 2, 3]
    assert sorted(device["id"] for device in report["devices"]) == [0, 1, 2, 3][:4 if own_devices else 1]


def test_python_decodes_the_events_from_the_schemas_and_the_manual(box):
    box.run(*COMMAND, **BY_NAME)
    report = box.report()
    (stream,) = run_format.read(box.folder / "run.pb")
    assert stream.process.command == b"decode"
    assert stream.process.devices[0].sm_count == 132
    assert stream.progress.state == stream.progress.STATE_EXITED
    assert stream.progress.realtime_ns > stream.process.start_ns > stream.progress.monotonic_ns > 0

    calls = {call.correlation: call for call in stream.calls}
    gpu_ns = collections.Counter()
    for work in stream.works:
        assert calls[work.correlation].start_ns <= work.start_ns
        gpu_ns[calls[work.correlation].path] += work.end_ns - work.start_ns
    assert gpu_ns == {tuple(b["path"]): b["self_gpu_ns"] for b in report["bricks"] if b["self_gpu_ns"]}
    assert collections.Counter(r.path for r in stream.ranges) == {
        tuple(brick["path"]): brick["count"] for brick in report["bricks"]}
    assert {calls[sync.correlation].name for sync in stream.syncs} == {"cudaStreamSynchronize"}

    allocated = [event for event in stream.memory if event.operation == 1]
    assert {e.address for e in allocated} == {e.address for e in stream.memory if e.operation == 2}
    assert sum(e.bytes for e in allocated) == report["devices"][0]["memory"]["peak_bytes"] + 4

    attention = [work.shape for work in stream.works if "attention" in work.name]
    assert (list(attention[0].grid), list(attention[0].block)) == ([4, 1, 1], [256, 1, 1])
    assert {shape.shared_bytes for shape in attention} == {4 * TOKENS}


def test_protoc_decodes_the_file(box):
    box.run(*COMMAND, **BY_NAME)
    with open(box.folder / "run.pb", "rb") as run:
        text = subprocess.check_output(["protoc", "--experimental_allow_proto3_optional",
                                        f"-I{run_format.PROTO}", "--decode=brick.v1.Run", "run.proto"],
                                       stdin=run)
    assert b'command: "decode"' in text


def test_the_text_report_fits_and_names_the_work(box):
    box.run(*COMMAND, **BY_NAME)
    text = box.run(BRICKCTL, "report").stdout
    assert max(len(line) for line in text.splitlines()) <= 100
    for expected in ("740 kernels", "Simulated GPU", "HOTSPOTS", "QkvProjection", "gemv<false>"):
        assert expected in text
