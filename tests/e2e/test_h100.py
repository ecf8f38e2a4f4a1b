"""Runs that `scripts/gpu-check` recorded on an H100 80GB HBM3, with CUDA 13.0, of the programs in tests/gpu."""

import pytest

from conftest import DATA

RUNS = DATA / "h100"


@pytest.mark.parametrize("program, fault", [
    ("host_stall", "host_stall"), ("reads_each_value", "needless_syncs"), ("round_trips", "ping_pong_copies"),
    ("scratch_allocations", "steady_allocation"), ("slow_loader", "input_pipeline"),
    ("small_launches", "launch_bound"), ("unfused_chain", "unfused_elementwise")])
def test_the_first_finding_is_the_fault_and_predicts_the_mended_step(box, program, fault):
    faulty, mended = (box.json("report", RUNS / f"{program}.{state}.pb") for state in ("faulty", "mended"))
    assert faulty["verdict"]["trusted"] and mended["verdict"]["trusted"]
    assert (faulty["findings"][0]["id"], mended["findings"]) == (fault, [])
    assert faulty["findings"][0]["predicted_step_ns"] == pytest.approx(mended["steady"]["p50_ns"], rel=0.03)


def test_counts_from_ptx_equal_the_formulas_and_no_kernel_beats_its_roof(box):
    rows = {row["short_name"]: row for row in box.json("report", RUNS / "counted.pb")["intensity"]}
    elements = 1 << 26
    assert (rows["saxpy"]["flops"], rows["saxpy"]["macro_bytes"]) == (2 * elements, 12 * elements)
    assert (rows["polynomial"]["flops"], rows["polynomial"]["macro_bytes"]) == (64 * elements, 8 * elements)
    assert rows["saxpy"]["bound"] == "memory" and rows["saxpy"]["roof_percent"] > 75
    assert len(rows) == 4 and all(row["roof_percent"] < 100 for row in rows.values())
