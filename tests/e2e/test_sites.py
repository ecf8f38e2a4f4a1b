"""Findings and idle time lead to the lines of native programs, and of imported traces."""

import contextlib
import subprocess

import pytest

import tmux
from conftest import ROOT, line_of, nvcc
from made_up import GEMM, Trace, report_on
from test_nsys import KIND, export

HOSTS = ROOT / "tests/e2e/hosts"
WAITS = HOSTS / "waits.cu"


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waits")
    subprocess.run(["cc", "-shared", "-fPIC", HOSTS / "mpi.c", "-o", folder / "libmpi.so"], check=True)
    return nvcc(WAITS, folder / "waits", "-g", "-cudart=shared", f"-L{folder}", "-lmpi", f"-Xlinker=-rpath={folder}")


def record(box, program, *arguments, sim="kernel_ns=100000", **variables):
    result = box.run(program, *arguments, sim=sim, **box.injected(variables))
    assert (result.returncode, result.stderr) == (0, "")
    return box.report()


def finding(report, name):
    (found,) = [one for one in report["findings"] if one["id"] == name]
    return found


def line(mark):
    return line_of(f"// {mark}", WAITS)


def test_two_calls_in_one_loop_are_two_sites_each_with_its_share(box, waits):
    syncs = finding(record(box, waits, "syncs"), "needless_syncs")
    frequent, rare = syncs["sites"]
    assert [(site["function"], site["file"], site["line"]) for site in syncs["sites"]] == [
        ("main", str(WAITS), line(mark)) for mark in ("frequent", "rare")]
    assert frequent["count"] == pytest.approx(3 * rare["count"], abs=3) and frequent["percent"] > rare["percent"]
    assert frequent["percent"] + rare["percent"] == pytest.approx(100)
    assert f"waits.cu:{line('rare')} in main" in syncs["text"]
    assert "| cudaMemcpy(&result, x + 1" in box.text("report")

    assert [(one["site"]["line"], one["site"]["count"]) for one in box.json("source", "cudaMemcpy")["lines"]] == [
        (line("frequent"), 90), (line("rare"), 30)]
    assert [one["site"] for one in box.json("source", "needless_syncs")["lines"]] == syncs["sites"]
    brick = box.json("source", "step")
    assert (brick["subject"], brick["lines"][0]["site"]["line"]) == ("brick", line("launch"))
    assert f"> {line('rare'):5} |" in box.text("source", "cudaMemcpy")


def test_a_blocked_thread_has_its_native_stack(box, waits):
    report = record(box, waits, "sleep")
    site = report["host_sites"][0]
    assert (site["function"], site["line"], site["states"][0]["name"]) == ("Nap(int)", line("nap"), "sleep")
    assert site["idle_ns"] == pytest.approx(report["devices"][0]["idle_ns"], rel=0.2)
    assert box.json("source", "host_stall")["lines"][0]["stack"][0]["line"] == line("nap")


def test_running_native_code_is_placed_only_before_the_next_launch(box, waits):
    report = record(box, waits, "spin")
    site = report["host_sites"][0]
    assert (site["line"], site["is_next_launch"]) == (line("launch"), True)
    assert {state["name"] for state in site["states"]} <= {"running", "no_core", "unknown"}
    assert f"on the way to waits.cu:{line('launch')} in main" in finding(report, "host_stall")["text"]


def test_a_wait_in_mpi(box, waits):
    stall = finding(record(box, waits, "mpi"), "host_stall")
    assert (stall["sites"][0]["line"], stall["sites"][0]["states"][0]["name"]) == (
        line_of("MPI_Sendrecv(1", WAITS), "mpi")
    assert "waits in MPI" in stall["fix"]


def test_the_slowest_step_names_its_line(box, waits):
    slowest = record(box, waits, "once")["steps"]["slowest"]
    assert (slowest["index"], slowest["sites"][0]["line"]) == (20, line("nap"))
    assert f"longer for {WAITS.name}:{line('nap')} in Nap (sleeping)" in " ".join(box.text("report").split())


def test_samples_can_be_switched_off(box, waits):
    site = record(box, waits, "sleep", BRICK_SAMPLES="off")["host_sites"][0]
    assert (site["line"], site["is_next_launch"], site["states"][0]["name"]) == (line("launch"), True, "unknown")
    assert record(box, waits, "once", BRICK_STACKS="off")["host_sites"] == []


def test_an_export_keeps_the_sites(box, waits):
    report = record(box, waits, "sleep")
    box.text("export", "run.pb", "--format", "chrome", "-o", "trace.json")
    assert box.report("trace.json")["host_sites"] == report["host_sites"] != []


def test_tops_idle_tab_and_findings_have_the_lines(box, waits):
    record(box, waits, "sleep")
    with contextlib.closing(tmux.Terminal(box)) as terminal:
        terminal.top("run.pb")
        terminal.wait("advance")
        terminal.press("4")
        terminal.wait(f"waits.cu:{line('nap')} in Nap")
        terminal.press("8", "Down", "Enter")
        terminal.wait(f"Code +waits.cu:{line('nap')} in Nap")


def test_the_python_frames_of_a_pytorch_trace_fill_the_table(box):
    trace = Trace()

    def function(name):
        return trace.range(name, "python_function")

    with function("train.py(1): <module>"):
        for _ in trace.steps(40):
            with function("train.py(10): tokenize"), function("json/decoder.py(300): decode"):
                trace.host(3000)
            with function("train.py(20): log"):
                trace.host(1000)
            with function("train.py(30): forward"), function("torch/nn/functional.py(9): linear"):
                trace.kernel(GEMM, 500)
                trace.sync()
    report = report_on(box, trace)
    steps = report["steady"]["step_count"]
    tokenize, log = report["steady"]["host_sites"][:2]
    assert [(site["function"], site["file"], site["line"]) for site in (tokenize, log)] == [
        ("tokenize", "train.py", 10), ("log", "train.py", 20)]
    assert (tokenize["idle_ns"], log["idle_ns"]) == pytest.approx((steps * 3e6, steps * 1e6), rel=1 / steps)
    assert [site["function"] for site in finding(report, "host_stall")["sites"]] == ["tokenize", "log"]


def stalls_in(box, *functions):
    trace = Trace()
    for _ in trace.steps(20):
        with contextlib.ExitStack() as frames:
            for name in functions:
                frames.enter_context(trace.range(name, "python_function"))
            trace.host(3000)
        trace.kernel(GEMM, 500)
        trace.sync()
    return finding(report_on(box, trace), "host_stall")


@pytest.mark.parametrize("inner, advice", [("_get_data", "raise num_workers"), ("_next_data", "num_workers>0")])
def test_a_dataloader_with_no_range_is_known_by_its_frames(box, inner, advice):
    loader = "torch/utils/data/dataloader.py(700): "
    assert advice in stalls_in(box, "train.py(7): <module>", loader + "__next__", loader + inner)["fix"]


def sampled_export(box, step_ns, samples):
    """Eleven kernels that each take a tenth of a step. A sample is its time and a function's position in `strings`."""
    strings = ["", "solve", "cudaLaunchKernel", "assemble(Mesh&)", "/home/u/solver", "memcpy", "/usr/lib/libc.so.6",
               "main", "write_output()"]
    host, gpu = {"globalTid": 41 << 24 | 5}, {"globalPid": 41 << 24, "deviceId": 0, "contextId": 1, "streamId": 7}
    starts = [step * step_ns for step in range(11)]
    return export(box, {
        "StringIds": [{"id": i, "value": text} for i, text in enumerate(strings)],
        KIND + "RUNTIME": [{"start": start + 1, "end": start + 5000, "nameId": 2, "correlationId": i + 1, **host}
                           for i, start in enumerate(starts)],
        KIND + "KERNEL": [{"start": start + 6000, "end": start + step_ns // 10, "correlationId": i + 1,
                           "demangledName": 1, **gpu} for i, start in enumerate(starts)],
        "COMPOSITE_EVENTS": [{"id": i, "start": time, "cpuCycles": 1, **host} for i, (time, _) in enumerate(samples)],
        "SAMPLING_CALLCHAINS": [{"id": i, "stackDepth": depth, "symbol": symbol, "module": module}
                                for i, (_, own) in enumerate(samples)
                                for depth, (symbol, module) in enumerate([(5, 6), (own, 4), (7, 4)])]})


def test_the_samples_of_an_nsys_export_fill_the_table(box):
    # A gap's first six samples are in one function, and its last two in another.
    samples = [(step * 10_000_000 + (2 + i) * 1_000_000 - 500_000, 3 if i < 6 else 8)
               for step in range(10) for i in range(8)]
    report = box.report(sampled_export(box, 10_000_000, samples))
    assert [(site["function"], site["idle_ns"]) for site in report["host_sites"]] == [
        ("assemble(Mesh&)", pytest.approx(67.5e6, rel=0.01)), ("write_output()", pytest.approx(22.5e6, rel=0.01))]


def test_a_few_samples_do_not_decide_whose_the_short_gaps_are(box):
    samples = [(step * 500_000 + 250_000, 3) for step in (2, 5, 8)]
    assert box.report(sampled_export(box, 500_000, samples))["host_sites"] == []
