"""Sectors and bank conflicts, counted from PTX, and the findings about the inside of a kernel."""

import subprocess

import pytest

from conftest import BRICKCTL, BUILD, DATA, ROOT, line_of, nvcc

KERNELS = DATA / "ptx/requests.cu"
WASTEFUL = ROOT / "tests/e2e/hosts/wasteful.cu"
INSIDE = {"uncoalesced", "bank_conflicts", "register_spills", "low_occupancy"}


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    return nvcc(KERNELS, tmp_path_factory.mktemp("ptx") / "requests.ptx", "-ptx", "-arch=sm_80", "-lineinfo")


def count(box, file, kernel, *arguments, grid="64", block="256"):
    return box.json("ptx", file, "--kernel", kernel, "--grid", grid, "--block", block,
                    *(word for argument in arguments for word in ("--arg", argument)))


def figures(counts, instruction):
    return [row["sectors_per_request"] or row["bank_conflict_ways"] for row in counts["requests"]
            if row["instruction"].startswith(instruction)]


def test_loads_of_32_64_and_128_bits_plain_padded_and_swizzled(box):
    program = nvcc(ROOT / "tests/gpu/programs/requests.cu", box.folder / "requests", "-cudart=shared",
                   f"-I{ROOT}/tests/gpu")
    output = subprocess.check_output([program], env={"LD_LIBRARY_PATH": BUILD / "sim"}, text=True)
    expected = {name: [int(figure)] for _, name, _, figure in map(str.split, output.splitlines())}
    assert len(expected) > 20
    assert {name: figures(count(box, program, name, "ptr", "ptr"), f"ld.{name[:6]}") for name in expected} == expected


@pytest.mark.parametrize("length", [1, 7, 8, 1000, 1003])
def test_a_window_that_slides_through_a_sector_is_aligned_one_time_in_eight(box, ptx, length):
    counts = count(box, ptx, "sliding", "ptr", "ptr", length)
    loads = [row for row in counts["requests"] if row["instruction"].startswith("ld.")]
    assert sum(row["count"] for row in loads) == 512 * length and not counts["requests_sampled"]
    assert sum(row["count"] * row["sectors_per_request"] for row in loads) == pytest.approx(
        512 * (5 * length - (length + 7) // 8))


def test_rows_of_an_odd_width_and_a_last_warp_that_is_partly_idle(box, ptx):
    width, height = 100, 37
    sectors = [len({(row * width + x) // 8 for x in range(first, min(first + 32, width))})
               for row in range(height) for first in range(0, width, 32)]
    counts = count(box, ptx, "rows", "ptr", width, height, grid="4,5", block="32,8")
    (store,) = counts["requests"]
    assert (store["count"], store["line"]) == (len(sectors), line_of("// rows", KERNELS))
    assert counts["sectors_per_request"] == pytest.approx(sum(sectors) / len(sectors))
    assert counts["bank_conflict_ways"] is None


def test_addresses_from_data_are_unknown_and_the_rest_is_still_counted(box, ptx):
    counts = count(box, ptx, "gather", "ptr", "ptr", "ptr")
    assert (figures(counts, "ld."), figures(counts, "st."), counts["sectors_per_request"]) == ([4, None], [4], None)
    assert "unknown" in box.text("ptx", ptx, "--kernel", "gather", "--grid", 1, "--block", 32, *["--arg", "ptr"] * 3)


def test_a_loop_of_unknown_length_and_a_branch_on_data_are_unknown(box, ptx):
    counts = count(box, ptx, "ragged", "ptr", "ptr", "ptr")
    assert set(figures(counts, "st.")) == {None} and counts["sectors_per_request"] is None


def test_atomics_on_one_word_are_no_bank_conflict(box, ptx):
    counts = count(box, ptx, "tally", "ptr")
    assert figures(counts, ("atom.shared", "red.shared")) == [1]


def test_two_shared_arrays_follow_each_other_in_the_banks(box, ptx):
    assert figures(count(box, ptx, "two_arrays", "ptr", block="32"), "ld.shared") == [1]


@pytest.mark.parametrize("pitch, ways", [(64, 8), (72, 1)])
def test_ldmatrix_and_cp_async(box, ptx, pitch, ways):
    counts = count(box, ptx, "staged", "ptr", "ptr", pitch, block="32")
    assert (figures(counts, "ldmatrix"), figures(counts, "cp.async")) == ([ways], [ways, 16])


def test_an_intrinsic_has_the_line_that_calls_it(box, ptx):
    (load, _) = count(box, ptx, "intrinsic", "ptr", "ptr")["requests"]
    assert (load["file"], load["line"]) == (str(KERNELS), line_of("__ldg", KERNELS))


def record(box, *flags, sim=""):
    program = nvcc(WASTEFUL, box.folder / "wasteful", "-cudart=shared", "-lineinfo", "-g", "-arch=compute_90", *flags)
    assert box.run(BRICKCTL, "run", "--", program, sim=f"kernel_ns=60000,{sim}").returncode == 0
    report = box.json("report", "--peak-tflops", 60, "--peak-gbps", 3000)
    return {finding["id"]: finding for finding in report["findings"]}


def test_findings_name_the_kernels_own_lines(box):
    findings = record(box)
    assert INSIDE & findings.keys() == {"uncoalesced", "bank_conflicts"} and "below_roof" not in findings
    for name in ("uncoalesced", "bank_conflicts"):
        (site,) = findings[name]["sites"]
        assert (site["file"], site["line"]) == (str(WASTEFUL), line_of(f"// {name}", WASTEFUL))
        assert site["is_in_kernel"]
        assert findings[name]["predicted_step_ns"] < findings[name]["step_ns"]
        assert f"> {site['line']:5} |   const float value" in box.text("source", name)
    marked = [line for line in box.source("columns", "--ptx")["ptx"] if line["waste"]]
    assert [(line["text"].split()[0], line["waste"]) for line in marked] == [("ld.shared.f32", "32-way bank conflicts")]
    assert box.json("whatif", "--fix", "bank_conflicts")["predicted_step_ns"] < findings["bank_conflicts"]["step_ns"]


def test_the_mended_kernels_have_no_such_finding(box):
    assert not INSIDE & record(box, "-DMENDED").keys()


def test_waste_that_cannot_explain_a_kernels_time_is_no_finding(box):
    assert not INSIDE & record(box, sim="kernel_ns=20000000").keys()


def test_spills_and_low_occupancy(box):
    findings = record(box, "-DMENDED", sim="registers=255,local_bytes=400,kernel_ns=200000")
    assert "400 B of local memory" in findings["register_spills"]["evidence"]
    assert "each thread takes 255 registers" in findings["low_occupancy"]["evidence"]
    assert findings["low_occupancy"]["sites"][0]["function"] == "main"


@pytest.mark.parametrize("strided", [1, 8])
def test_waste_is_charged_only_to_the_launches_with_those_arguments(box, strided):
    program = nvcc(WASTEFUL.with_name("strides.cu"), box.folder / "strides", "-cudart=shared", "-arch=compute_90")
    assert box.run(BRICKCTL, "run", "--", program, strided, sim="kernel_ns=40000").returncode == 0
    report = box.report()
    shares = [one["saves_at_most_ns"] / report["totals"]["kernel_ns"] for one in report["findings"]
              if one["id"] == "uncoalesced"]
    assert shares == ([pytest.approx(8 / 20 * 7 / 8, rel=0.05)] if strided == 8 else [])
