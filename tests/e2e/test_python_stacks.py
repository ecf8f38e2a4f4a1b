"""Python's frames in the stacks of calls and of samples, under plain injection, in each version."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import run_format
from conftest import LIBRARY, ROOT, line_of, warnings

HOSTS = ROOT / "tests/e2e/hosts"
# Debian's is stripped, and has the interpreter linked in.
PYTHONS = ["/usr/bin/python3", *os.environ.get("BRICK_PYTHONS", "").split()]


@pytest.fixture(params=PYTHONS, ids=lambda path: Path(path).parents[1].name)
def python(request):
    return request.param


def run(box, python, script, *arguments):
    result = box.run(python, "-B", "-W", "ignore", HOSTS / script, *arguments, CUDA_INJECTION64_PATH=LIBRARY)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def recorded(box):
    """The process, and its stacks by id."""
    (stream,) = run_format.read(box.folder / "run.pb")
    frames = {frame.id: frame for frame in stream.details.frames}
    return stream, {stack.id: [frames[one] for one in stack.frames] for stack in stream.details.stacks}


def python_frames(stack):
    return [[frame.function.decode(), frame.file.decode(), frame.line] for frame in stack if frame.python]


@pytest.mark.parametrize("arguments", [(), ("forked",)])
def test_each_call_has_the_stack_that_traceback_gives(box, python, arguments):
    expected = json.loads(run(box, python, "stacks.py", *arguments))
    stream, stacks = recorded(box)
    calls = {call.correlation: call for call in stream.calls}
    found = {str(work.bytes): stacks[calls[work.correlation].stack] for work in stream.works}
    assert {size: python_frames(stack) for size, stack in found.items()} == expected and len(found) > 25
    native = {Path(frame.object.decode()).name for stack in found.values() for frame in stack if not frame.python}
    assert native == {"libc.so.6"}
    # qsort's frames lie between the callback and its caller.
    (order,) = {"".join("p" if frame.python else "n" for frame in stack) for stack in found.values()
                if stack[1].line == line_of("compare = ", HOSTS / "stacks.py")}
    assert re.fullmatch("ppn+pp", order)


def test_an_interpreter_that_is_linked_into_a_program_of_another_name(box):
    program = shutil.copy(os.path.realpath("/usr/bin/python3"), box.folder / "solver")
    expected = json.loads(run(box, program, "stacks.py"))
    stream, stacks = recorded(box)
    first = stacks[next(call.stack for call in stream.calls if call.name == "cudaMemsetAsync")]
    assert len(first) == 3 and python_frames(first) == expected["1"]


def test_an_unknown_interpreter_gets_native_stacks_and_a_note(box):
    source = box.folder / "fake.c"
    source.write_text('const char* Py_GetVersion(void) { return "3.99.0 (main)"; }\n')
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", box.folder / "libfake.so"], check=True)
    report = box.profile("launch:k sync", LD_PRELOAD=box.folder / "libfake.so")
    assert "no Python frames" in warnings(report) and "3.99.0" in warnings(report) and report["quality"]["complete"]
    assert box.source("k")["sites"][0]["stack"][-1]["function"] == "main"


def stalled(box, python, way):
    spent_s = float(run(box, python, "stalls.py", way).split()[0])
    return box.report(), spent_s * 1e9


def state_ns(sites, state):
    return sum(one["ns"] for site in sites for one in site["states"] if one["name"] == state)


def test_a_slow_function_gets_its_idle_time(box, python):
    report, spent_ns = stalled(box, python, "running")
    sites = [site for site in report["host_sites"] if site["function"] in ("compute", "running")]
    assert sum(site["idle_ns"] for site in sites) == pytest.approx(spent_ns, rel=0.2)
    assert sum(site["idle_ns"] for site in report["host_sites"]) == pytest.approx(
        report["devices"][0]["idle_ns"], rel=0.02)
    (stall,) = [finding for finding in report["findings"] if finding["id"] == "host_stall"]
    assert stall["sites"][0]["source"] == "sum(range(200))" and "`sum(range(200))`" in stall["text"]


@pytest.mark.parametrize("way, state, advice", [("collect", "gc", "gc.freeze"), ("gil", "gil", "hold the GIL"),
                                                ("sleep", "sleep", "sleeps")])
def test_what_the_interpreter_does_is_told_apart(box, python, way, state, advice):
    report, spent_ns = stalled(box, python, way)
    first = report["host_sites"][0]
    assert (first["function"], first["line"]) == (way, line_of(f"# {way}", HOSTS / "stalls.py"))
    # On a busy machine, some of a running thread's time is spent without a core.
    assert state_ns([first], state) + state_ns([first], "no_core") == pytest.approx(spent_ns, rel=0.25)
    assert state_ns([first], state) > 0.2 * spent_ns
    assert way == "collect" or advice in box.text("report", "--section", "findings")


def test_another_threads_collection_is_not_this_ones(box, python):
    report, _ = stalled(box, python, "beside_a_collector")
    (site,) = [site for site in report["host_sites"] if site["line"] == line_of("# beside", HOSTS / "stalls.py")]
    assert state_ns([site], "gc") == 0 < state_ns([site], "running")
    assert "by your line, estimated from" in box.text("report") or report["steady"]["host_sample_count"] >= 400


@pytest.mark.parametrize("way", ["io", "lock"])
def test_waits_are_told_apart(box, way):
    report, spent_ns = stalled(box, PYTHONS[0], way)
    first = report["host_sites"][0]
    assert first["line"] == line_of(f"# {way}", HOSTS / "stalls.py")
    assert state_ns([first], way) == pytest.approx(spent_ns, rel=0.25)


def test_a_thread_without_a_core(box):
    report, spent_ns = stalled(box, PYTHONS[0], "no_core")
    assert state_ns(report["host_sites"], "no_core") > 0.5 * spent_ns
    assert "no core to run on" in box.text("report", "--section", "findings")


def test_thread_churn_harms_nothing_and_gives_no_wrong_frame(box, python):
    assert run(box, python, "churn.py", 2) == "done []\n"
    assert_made_frames_are_right(box)


def assert_made_frames_are_right(box):
    """churn.py puts its function `made_N` on lines N + 2 and N + 3 of `made_N.py`, and only its thread calls it."""
    stream, stacks = recorded(box)
    assert any(note.stack for note in stream.notes)
    for stack in stacks.values():
        made = [frame for frame in python_frames(stack) if frame[0].startswith("made_")]
        assert len({name for name, _, _ in made}) <= 1
        for name, file, line in made:
            assert file == f"{name}.py" and line - int(name[5:]) in (2, 3)
