"""The report's breakdowns, filters, rules and formats."""

import contextlib
import csv
import fcntl
import os
import pty
import struct
import subprocess
import termios
import unicodedata

import pytest

from conftest import BRICKCTL
from made_up import FLASH, GEMM, NORM, Trace, report_on, training

HOSTILE = "=cmd|' /c calc'!A1 \x1b[2J\x9b <b>*x*</b>"


def model():
    trace = Trace()
    for _ in trace.steps(4):
        trace.copy("HtoD", 100, 1_000_000)
        trace.copy("DtoH", 50, 1_000_000, pinned=True, blocking=False, stream=8)
        for layer in range(3):
            with trace.range(f"layer_{layer}"):
                with trace.range("self_attn"):
                    trace.kernel(NORM, 20)
                    trace.kernel(FLASH, 200)
                with trace.range("mlp"):
                    trace.kernel(GEMM, 300)
        trace.call("cudaFree", 30)
        trace.sync()
    return trace


def on_terminal(box, columns, **variables):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    with subprocess.Popen([BRICKCTL, "report", "trace.json"], cwd=box.folder, stdout=follower,
                          env=box.environment(**variables)):
        os.close(follower)
        output = b""
        with contextlib.suppress(OSError):
            while part := os.read(leader, 4096):
                output += part
    os.close(leader)
    return output.decode()


def test_time_is_split_by_layer_stream_call_copy_and_sync(box):
    report = report_on(box, model())
    folded = {tuple(row["path"][1:]): (row["instances"], row["count"], row["gpu_ns"]) for row in report["layer_bricks"]}
    assert folded["layer_*", "mlp"] == (3, 12, 12 * 300_000)
    assert [(row["id"], row["gpu_ns"]) for row in report["streams"]] == [(7, 4 * 1_660_000), (8, 4 * 50_000)]
    assert {row["name"]: row["count"] for row in report["calls"]} == {
        "cudaLaunchKernel": 36, "cudaMemcpy": 4, "cudaMemcpyAsync": 4, "cudaFree": 4, "cudaDeviceSynchronize": 4}
    assert [(row["source"], row["destination"], row["gb_per_s"]) for row in report["copies"]] == [
        ("pageable", "device", 10), ("device", "pinned", 20)]
    assert {row["name"]: row["kind"] for row in report["syncs"]} == {
        "cudaDeviceSynchronize": "explicit", "cudaMemcpy": "implicit", "cudaFree": "implicit"}


@pytest.mark.parametrize("name, compiler, kind, ops", [
    ("triton_poi_fused__to_copy_add_mul_3", "Inductor", "pointwise", ["to_copy", "add", "mul"]),
    ("triton_per_fused_add_native_layer_norm_backward_12", "Inductor", "persistent reduction",
     ["add", "native_layer_norm_backward"]),
    ("nvfuser_inner_persistent_f1_c1_r0_g2", "nvFuser", "inner persistent", []),
    ("loop_add_multiply_fusion_7", "XLA", "loop", ["add", "multiply"])])
def test_a_fused_kernel_shows_what_its_name_tells(box, name, compiler, kind, ops):
    trace = Trace()
    trace.kernel(name, 10)
    trace.kernel("diffusion_kernel", 10)
    (fusion,) = report_on(box, trace)["fusions"]
    assert (fusion["compiler"], fusion["fusion"], fusion["ops"]) == (compiler, kind, ops)


@pytest.mark.parametrize("flags, kernels", [
    (["--steps", "1:2"], 18), (["--steps", "3"], 9), (["--steps", "1:"], 27), (["--brick", "MLP"], 12),
    (["--kernel", "flash"], 12), (["--min-us", "100"], 24), (["--to", "1.7ms"], 9), (["--from", "1.7ms"], 27),
    (["--brick", "attn", "--min-us", "100", "--steps", "0"], 3), (["--device", "0"], 36)])
def test_a_filter_chooses_the_work(box, flags, kernels):
    report = report_on(box, model(), *flags)
    assert report["totals"]["kernel_count"] == sum(kernel["count"] for kernel in report["kernels"]) == kernels
    assert sum(row["ns"] for row in report["idle"]) == report["devices"][0]["idle_ns"]


@pytest.mark.parametrize("flags", [[], ["--device", "0"], ["--steps", "0:"], ["--category-rules", "rules"]])
def test_a_kernel_is_chosen_by_the_short_name_that_tells_it_from_its_like(box, flags):
    names = [f"void at::native::vectorized_elementwise_kernel<{width}, at::native::MulFunctor<float>, "
             "std::array<char*, 3ul> >(int)" for width in (2, 4)]
    trace = Trace()
    for _ in trace.steps(3):
        for name in names:
            trace.kernel(name, 10)
    (box.folder / "rules").write_text("")
    short_names = [row["short_name"] for row in report_on(box, trace)["kernels"]]
    chosen = [report_on(box, trace, "--kernel", name, *flags)["totals"]["kernel_count"] for name in short_names]
    assert chosen == [3, 3]


@pytest.mark.parametrize("flags, text", [
    (["--steps", "9"], "steps 0 to 3"), (["--steps", "x"], "such as 2:5"), (["--device", "5"], "no GPU 5"),
    (["--from", "soon"], "such as 1.5s"), (["--from", "2", "--to", "1"], "after --from"),
    (["--section", "nothing"], "nothing"), (["--format", "xml"], "xml"), (["--rules", "absent"], "absent")])
def test_a_bad_option_is_a_usage_error(box, flags, text):
    result = box.run(BRICKCTL, "report", model().write(box.folder / "trace.json"), *flags)
    assert (result.returncode, result.stdout) == (2, "") and text in result.stderr


def test_files_and_folders_are_one_job_with_its_ranks_side_by_side(box):
    (box.folder / "job").mkdir()
    files = [training(rank=rank).write(box.folder / f"job/{rank}.json") for rank in range(3)]
    (box.folder / "job/config.json").write_text('{"lr": 1}')
    report = box.json("report", *files)
    assert [(row["rank"], row["step_count"]) for row in report["processes"]] == [(0, 6), (1, 6), (2, 6)]
    assert (len(report["devices"]), report["totals"]["kernel_count"], report["steps"]["count"]) == (3, 3 * 96, 6)
    assert box.json("report", "job")["totals"] == report["totals"]
    result = box.run(BRICKCTL, "report", "job")
    assert "Left out job/config.json" in result.stdout and "rank 2" in result.stdout
    assert box.json("report", "job", "--device", "1,2")["totals"]["kernel_count"] == 2 * 96


def test_a_users_rules_come_before_the_built_in_ones(box):
    trace = Trace()
    trace.kernel("advect_x", 30)
    trace.kernel(GEMM, 20)
    with trace.range("Multigrid"):
        trace.kernel("smooth", 10)
    (box.folder / "rules").write_text("\ufeff# Ours.\r\nkernel sparse ^ADVECT_\r\n\r\nkernel fft gemm\r\n"
                                      "brick solver multigrid\r\n")
    report = report_on(box, trace, "--rules", "rules")
    assert [kernel["kind"] for kernel in report["kernels"]] == ["sparse", "fft", "other"]
    assert [row["name"] for row in report["categories"]] == ["sparse", "fft", "solver"]
    for line, text in (("kernel magic x", "'magic' is none of"), ("kernel fft (", "error"), ("fft x", "a rule is")):
        (box.folder / "rules").write_text("\n" + line)
        result = box.run(BRICKCTL, "report", "trace.json", "--rules", "rules")
        assert result.returncode == 2 and "rules:2:" in result.stderr and text in result.stderr


def test_a_table_cut_by_top_still_adds_up(box):
    model().write(box.folder / "trace.json")
    title, *rows = box.text("report", "trace.json", "--section", "kernels", "--top", "1").splitlines()
    assert title.startswith("KERNELS") and rows[1].split()[:2] == ["2", "others"]
    assert sum(float(row.split()[-1].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.11)


def test_names_are_data_in_every_format(box):
    trace = Trace()
    for _ in trace.steps(3):
        with trace.range(HOSTILE):
            trace.host(2000)
            for _ in range(4):
                trace.kernel(HOSTILE, 1000, blocks=1)
                trace.sync()
    assert report_on(box, trace)["kernels"][0]["name"] == HOSTILE
    texts = {form: box.text("report", "trace.json", "--format", form) for form in ("text", "csv", "markdown")}
    assert not any(control in text for text in texts.values() for control in "\x1b\x9b")
    cells = [cell for row in csv.reader(texts["csv"].splitlines()) for cell in row if "calc" in cell]
    assert cells and not any(cell.startswith("=") for cell in cells)
    assert not any("<b>" in line for line in texts["markdown"].splitlines() if not line.startswith("    "))


def test_one_section_as_csv_is_one_table(box):
    report = report_on(box, model())
    rows = csv.DictReader(box.text("report", "trace.json", "--format", "csv", "--section", "kernels").splitlines())
    assert [(row["name"], int(row["total_ns"])) for row in rows] == [
        (kernel["name"], kernel["total_ns"]) for kernel in report["kernels"]]


def test_it_fits_the_terminal_and_is_coloured_only_there(box):
    model().write(box.folder / "trace.json")
    piped = box.text("report", "trace.json")
    assert "\x1b" not in piped and max(map(len, piped.splitlines())) == 100
    assert "\x1b[1m" in on_terminal(box, 100)
    for columns in (80, 120):
        plain = on_terminal(box, columns, NO_COLOR="1")
        assert "\x1b" not in plain and max(map(len, plain.splitlines())) == columns


def test_wide_characters_and_accents_keep_a_table_in_line(box):
    trace = Trace()
    for name in ["plain", "注意力" * 40, "cafe\u0301"]:
        trace.kernel(name, 100)
    text = box.text("report", trace.write(box.folder / "trace.json"), "--section", "kernels")
    rows = [line for line in text.splitlines() if line.startswith(("  plain", "  注", "  cafe"))]
    widths = {sum(2 if unicodedata.east_asian_width(c) == "W" else not unicodedata.combining(c) for c in row)
              for row in rows}
    assert len(rows) == 3 and len(widths) == 1
