"""Real traces against an independent reader's figures. They are not part of the project."""

import csv
import json
import os
import time
from pathlib import Path

import pytest

import run_format
from conftest import BRICKCTL, BUILD, ROOT

TRACES = Path(os.environ.get("BRICK_TRACES", ROOT.parent / "shared/traces"))
if not (TRACES / "expected.json").exists():
    pytestmark = pytest.mark.skip(f"no recorded traces in {TRACES}: set BRICK_TRACES")
    EXPECTED = {}
else:
    EXPECTED = json.loads((TRACES / "expected.json").read_text())
PYTORCH = [name for name in EXPECTED if EXPECTED[name]["format"] == "kineto-json"]


def assert_matches(report, expected):
    totals = report["totals"]
    assert totals["memcpy_bytes"] == expected["memcpy_bytes"]
    for work in ("kernel", "memcpy", "memset"):
        assert totals[f"{work}_count"] == expected[f"{work}_count"]
        assert totals[f"{work}_ns"] == expected[f"{work}_total_ns"]
    kernels = {k["name"]: (k["count"], k["total_ns"]) for k in report["kernels"]}
    assert len(kernels) == expected["distinct_kernels"]
    for top, reported in zip(expected["top_kernels"], report["kernels"]):
        assert kernels[top["name"]] == (top["count"], top["total_ns"])
        assert reported["total_ns"] == top["total_ns"]
    assert {str(d["id"]): (d["busy_ns"], d["span_ns"]) for d in report["devices"]} == {
        name: (d.get("busy_with_graphs_ns", d["busy_ns"]), d.get("span_with_graphs_ns", d["span_ns"]))
        for name, d in expected["devices"].items()}
    assert report["quality"]["complete"] and report["quality"]["dropped"] == 0


def gpu_times(path):
    (stream,) = run_format.read(path)
    return sorted((w.start_ns, w.end_ns, w.name, w.bytes, w.shape.device, w.shape.stream, w.shape.direction,
                   w.shape.source, list(w.shape.grid), w.shape.registers) for w in stream.works)


def without_host_times(report):
    return sorted((b["path"], b["count"], b["gpu_ns"], b["self_gpu_ns"]) for b in report["bricks"])


def agrees(value, diagnosis, key):
    return diagnosis[key] is None or value in [diagnosis[key], *diagnosis.get(f"{key}_also_ok", [])]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_totals_and_the_diagnosis_agree(box, name):
    report = box.report(TRACES / name)
    assert_matches(report, EXPECTED[name])
    diagnosis = EXPECTED[name]["diagnosis"]
    assert report["verdict"]["bound"] == diagnosis["bound"]
    if diagnosis["bound"] is None:
        return
    assert {part: sum(device["idle_ns" if part == "host" else f"{part}_ns"] for device in report["devices"])
            for part in diagnosis["shares_ns"]} == diagnosis["shares_ns"]
    assert diagnosis.get("bound_trusted", True) or not report["verdict"]["trusted"]
    assert agrees(report["steps"]["count"], diagnosis, "steps")
    assert agrees(report["steps"]["layers"], diagnosis, "layers")
    idle_ns = diagnosis["shares_ns"]["host"]
    assert sum(row["ns"] for row in report["idle"]) == idle_ns
    if cause := diagnosis["idle_cause"]:
        assert sum(row["ns"] for row in report["idle"] if cause in [row["name"], *row["path"]]) >= 0.4 * idle_ns
    assert max(map(len, box.text("report", TRACES / name).splitlines())) <= 100


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name]["diagnosis"]["bound"]])
def test_a_trusted_trace_replays_as_it_was_recorded(box, name):
    result = box.json("whatif", TRACES / name)
    if box.report(TRACES / name)["verdict"]["trusted"]:
        assert result["predicted_step_ns"] == pytest.approx(result["step_ns"], rel=0.02)
    assert sum(part["ns"] for part in result["critical_path"]) == result["step_ns"]


def test_graphs_buy_what_they_bought_the_author_of_a_trace(box):
    first = box.report(TRACES / "mlp_eager.json.gz")["findings"][0]
    assert first["predicted_step_ns"] == pytest.approx(box.report(TRACES / "mlp_graph.json.gz")["steps"]["p50_ns"],
                                                       rel=0.05)


def test_kinds_agree_with_the_model_labelled_ones(box):
    kinds = {kernel["name"]: kernel["kind"] for name in EXPECTED for kernel in box.report(TRACES / name)["kernels"]}
    rows = [line.split("\t") for line in (TRACES / "kinds.tsv").read_text().splitlines()[1:]]
    scored = [(kinds[name] == kind, int(ns)) for kind, ns, name in rows if kind != "ambiguous"]
    assert sum(right for right, _ in scored) >= 0.95 * len(scored)
    assert sum(ns for right, ns in scored if right) >= 0.98 * sum(ns for _, ns in scored)


@pytest.mark.parametrize("model", ["bert", "qwen05b"])
@pytest.mark.parametrize("table, kind", [("GEMM", "matmul"), ("SDPA_fwd", "attention")])
def test_flops_and_bytes_agree_with_tracelens(box, model, table, kind):
    theirs = list(csv.DictReader((TRACES / f"tracelens/tracelens_{model}_{table}.csv").read_text().splitlines()))
    ours = [row for row in box.report(TRACES / f"{model}_h100_shapes.json.gz")["intensity"]
            if row["kind"] == kind and row["flops"]]
    for key, column, unit in (("flops", "GFLOPS_first", 1e9), ("macro_bytes", "Data Moved (MB)_first", 1 << 20)):
        assert sum(row[key] * row["count"] for row in ours) == pytest.approx(
            sum(float(row[column]) * unit * int(row["name_count"]) for row in theirs), rel=1e-6)


@pytest.mark.parametrize("name", PYTORCH)
def test_direct_imported_and_replayed_all_give_the_exact_figures(box, name):
    expected = EXPECTED[name]
    direct = box.report(TRACES / name)
    assert_matches(direct, expected)

    assert box.run(BRICKCTL, "import", TRACES / name, "-o", "imported.pb").returncode == 0
    assert box.report("imported.pb") == direct
    recorded = gpu_times(box.folder / "imported.pb")
    for device, figures in expected["devices"].items():
        assert min(row[0] for row in recorded if row[4] == int(device)) == figures["first_ns"]

    result = box.run(BUILD / "sim/replay", "--fast", TRACES / name, sim="reverse_records", **box.injected({}))
    assert (result.returncode, result.stderr) == (0, "")
    replayed = box.report()
    assert_matches(replayed, expected)
    assert without_host_times(replayed) == without_host_times(direct)
    assert replayed["categories"] == direct["categories"]
    assert replayed["totals"]["sync_count"] == direct["totals"]["sync_count"]
    played = gpu_times(box.folder / "run.pb")
    offset = played[0][0] - recorded[0][0] if played else 0
    assert [(start - offset, end - offset, *rest) for start, end, *rest in played] == recorded


def test_a_replay_at_the_recorded_pace_gives_them_too(box):
    name = min((name for name in PYTORCH if EXPECTED[name]["span_ns"] > 500_000_000),
               key=lambda name: EXPECTED[name]["span_ns"])
    start = time.monotonic_ns()
    assert box.run(BRICKCTL, "run", "--", BUILD / "sim/replay", TRACES / name).returncode == 0
    assert time.monotonic_ns() - start > EXPECTED[name]["span_ns"]
    assert_matches(box.report(), EXPECTED[name])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_trace_does_not_differ_from_its_import(box, name):
    box.text("import", TRACES / name, "-o", "run.pb")
    diff = box.json("diff", TRACES / name, "run.pb")
    assert diff["verdict"] == ("unknown" if "cupti_counters" in name else "unchanged")
    assert sum(row["time"]["after_ns"] for row in diff["kernels"]) == pytest.approx(diff["time"]["after_ns"])
    assert [row for row in diff["kernels"]
            if row["status"] not in ["same", "idle"] or row["changed"] or row["time"]["change_ns"]] == []
