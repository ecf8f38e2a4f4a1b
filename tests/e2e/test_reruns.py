"""Predictions against real reruns: each program runs on the simulated GPU with its fault, and mended."""

import sys

import pytest

from conftest import BRICKCTL, ROOT, line_of, nvcc

sys.path.insert(0, str(ROOT / "tests/gpu"))
from gpu_check.parts.predictions import PAIRS, TOLERANCE  # noqa: E402

# The simulated GPU runs in real time, so a busy machine can spoil a run.
ATTEMPTS = 4
PLANTED = ROOT.parent / "shared/cases/planted.cu"


def record(box, pair, program, name, *flags):
    ranks = " ".join(f"RANK={rank} SIM_GPU=$SIM_GPU,first_uuid={rank} {program} {' '.join(flags)} &"
                     for rank in range(pair.ranks))
    result = box.run(BRICKCTL, "run", "-o", name, "--", "sh", "-c", ranks + " wait",
                     sim=f"ranks={pair.ranks},meeting={name}.meeting")
    assert result.returncode == 0, result.stderr
    return name


def outcome(box, pair, program, attempt):
    faulty = record(box, pair, program, f"faulty{attempt}.pb")
    mended_ns = box.report(record(box, pair, program, f"mended{attempt}.pb", "--mended"))["steady"]["p50_ns"]
    return box.json("whatif", faulty, *pair.change.split()), mended_ns, box.report(faulty)


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)
def test_the_prediction_is_what_the_mended_program_takes(box, pair):
    program = nvcc(ROOT / f"tests/gpu/faults/{pair.name}.cu", box.folder / pair.name, "-cudart=shared", "-std=c++17",
                   f"-I{ROOT}/tests/gpu")
    for attempt in range(ATTEMPTS):
        result, mended_ns, report = outcome(box, pair, program, attempt)
        if result["predicted_step_ns"] == pytest.approx(mended_ns, rel=TOLERANCE):
            break
    print(pair.name, result["step_ns"], result["predicted_step_ns"], mended_ns)
    assert result["predicted_step_ns"] == pytest.approx(mended_ns, rel=TOLERANCE), result["no_prediction"]
    # A prediction of no change would not have passed.
    assert result["step_ns"] > (1 + TOLERANCE) * mended_ns
    flag, finding = pair.change.split()
    if flag == "--fix":
        first = report["findings"][0]
        assert (first["id"], first["predicted_step_ns"]) == (finding, result["predicted_step_ns"])
        assert len(first["ranks"]) == pair.ranks - 1


@pytest.mark.skipif(not PLANTED.exists(), reason="it needs the shared cases")
def test_six_planted_faults_are_named_with_their_lines_and_none_once_mended(box):
    faults = {"uncoalesced": "// Uncoalesced", "bank_conflicts": "// A 32-way", "steady_allocation": "// An allocation",
              "pageable_copies": "// A pageable", "needless_syncs": "// A sync", "small_grid": "// Two blocks"}

    def found(program, sim):
        assert box.run(program, sim=sim + ",launch_ns=15000", **box.injected({})).returncode == 0
        return {one["id"]: one["sites"][0]["line"] for one in box.report()["findings"] if one["id"] in faults}

    flags = ("-cudart=shared", "-lineinfo", "-g")
    planted = nvcc(PLANTED, box.folder / "planted", *flags)
    mended = nvcc(PLANTED, box.folder / "mended", "-DFIX", *flags)
    lines = {name: line_of(mark, PLANTED) for name, mark in faults.items()}
    times = "ns_of_scale=40000,ns_of_transpose=45000,ns_of_relax=220000"
    assert lines in (found(planted, times) for _ in range(ATTEMPTS))
    assert found(mended, "kernel_ns=20000") == {}
