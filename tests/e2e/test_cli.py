"""brickctl's commands."""

import gzip
import json
import os
import pty
import signal

import pytest

from conftest import BRICKCTL, HOST, assert_clean, wait_until

TRACE = json.dumps({"schemaVersion": 1, "traceEvents": [
    {"ph": "X", "cat": "kernel", "name": "evil\u001b[2J", "pid": 0, "tid": 7, "ts": 10, "dur": 2.5}]})


def test_run_keeps_all_descendants_in_one_run_and_ends_with_the_report(box):
    script = f"{HOST} launch:a sync; mkdir sub; cd sub; {HOST} launch:b sync; exit 7"
    result = box.run(BRICKCTL, "run", "-o", "out-%p.pb", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (7, "done\ndone\n")
    assert "2 processes" in result.stderr and "KERNELS" in result.stderr
    run, _ = box.files()
    assert os.listdir(box.folder / "sub") == []
    report = box.report(run)
    assert_clean(report)
    assert {kernel["name"] for kernel in report["kernels"]} == {"a", "b"}


def test_descendants_stay_in_the_run_whatever_happens_in_between(box):
    script = f"""{HOST} launch:first sync wait
        XDG_RUNTIME_DIR=/ {HOST} launch:other_environment sync
        (while [ ! -e go ]; do sleep 0.01; done; {HOST} launch:background sync) >/dev/null 2>&1 &"""
    run = box.start(BRICKCTL, "run", "--", "sh", "-c", script)
    box.expect(run, b"waiting")
    box.signal("serve", signal.SIGKILL)
    assert "2 processes" in box.finish(run)
    (box.folder / "go").touch()
    assert_clean(box.report_when(lambda report: len(report["kernels"]) == 3 and report["quality"]["complete"]))
    assert box.files() == ["go", "run.pb"]


@pytest.mark.parametrize("running_at_the_end", [False, True])
def test_a_late_descendant_stays_out_of_the_next_run(box, running_at_the_end):
    wait = "while [ ! -e go ]; do sleep 0.01; done"
    late = f"({wait}) | {HOST} launch:late sync wait" if running_at_the_end else f"{wait}; {HOST} launch:late sync"
    box.run(BRICKCTL, "run", "--", "sh", "-c", f"{HOST} launch:first sync; ({late}; touch gone) >/dev/null 2>&1 &")
    second = box.start(BRICKCTL, "run", "--", HOST, "launch:second", "sync", "wait")
    box.expect(second, b"waiting")
    (box.folder / "go").touch()
    wait_until(lambda: "gone" in box.files())
    box.finish(second)
    runs = [sorted(k["name"] for k in box.report(f)["kernels"]) for f in box.files() if f.endswith(".pb")]
    assert sorted(runs) == [["first", "late"], ["second"]]


def test_a_descendant_may_name_an_output_of_its_own(box):
    box.run(BRICKCTL, "run", "--", "sh", "-c", f"{HOST} launch:a sync; BRICK_OUTPUT=own.pb {HOST} launch:b sync")
    assert [[k["name"] for k in box.report(file)["kernels"]] for file in box.files()] == [["b"], ["a"]]


def test_run_reports_on_a_program_that_dies_at_once(box):
    for _ in range(5):
        assert "1 range" in box.run(BRICKCTL, "run", "--", HOST, "push:a", "pop", "_exit:0").stderr


def test_run_starts_a_script_without_an_interpreter_line(box):
    (box.folder / "script").write_text('echo "$1"')
    assert box.run(BRICKCTL, "run", "--", "./script").returncode == 126
    assert box.files() == ["script"]
    (box.folder / "script").chmod(0o755)
    assert box.run(BRICKCTL, "run", "--", "./script", "word").stdout == "word\n"


def test_run_passes_its_settings_and_the_programs_own_flags(box):
    result = box.run(BRICKCTL, "run", "--json", "--on-full", "wait", "--buffer-mb", "2", "--cupti", "c/x.so",
                     "sh", "-c", 'echo "$BRICK_ON_FULL $BRICK_BUFFER_MB $BRICK_CUPTI $BRICK_OUTPUT $*"',
                     "sh", "-o", "--", "--json", "", BRICK_OUTPUT="from_variable.pb")
    assert result.stdout == f"wait 2 {box.folder}/c/x.so {box.folder}/from_variable.pb -o -- --json \n"
    assert json.loads(result.stderr)["processes"] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_run_passes_on_a_signal_and_still_reports(box, number):
    run = box.start(BRICKCTL, "run", "--", HOST, "launch:k", "sync", "flush", "wait")
    box.expect(run, b"waiting")
    run.send_signal(number)
    assert run.wait() == 128 + number
    errors = run.stderr.read().decode()
    assert "1 kernel" in errors and "killed" in errors


@pytest.mark.parametrize("from_terminal", [True, False])
def test_a_signal_to_the_whole_group_reaches_the_program_once(box, from_terminal):
    script = "trap 'echo caught >> log' INT; : > ready; until [ -e log ]; do :; done; sleep 0.5"
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(box.folder)
        os.execve(BRICKCTL, ["brickctl", "run", "--", "sh", "-c", script], box.environment())
    wait_until(lambda: "ready" in box.files())
    if from_terminal:
        os.write(terminal, b"\x03")
    else:
        os.killpg(pid, signal.SIGINT)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert (box.folder / "log").read_text() == "caught\n"


@pytest.mark.parametrize("command, variables, text", [
    (["true"], {}, "no process started CUDA or called NVTX"),
    (["true"], {}, "keeps CUDA_INJECTION64_PATH"),
    ([HOST, "init"], {}, "no kernel, copy or memset ran"),
    ([HOST, "launch:k"], {"sim": "subscribe_error=39"}, "another tool")])
def test_a_run_that_captured_nothing_says_why(box, command, variables, text):
    result = box.run(BRICKCTL, "run", "--", *command, **variables)
    assert result.returncode == 0 and text in " ".join(result.stderr.split())


@pytest.mark.parametrize("arguments, status, text", [
    (["run", "--", "no-such-program"], 127, "cannot run no-such-program"),
    (["run", "-o", "absent/run.pb", "--", "touch", "ran"], 2, "absent/run.pb"),
    (["run", "--collector", "unix:absent.sock", "--", "touch", "ran"], 2, "no collector answers"),
    (["run", "--on-full", "block", "--", "touch", "ran"], 2, "--on-full"),
    (["run"], 2, "command"),
    (["serve", "--listen", "nowhere"], 2, "HOST:PORT"),
    (["serve", "--listen", "unix:absent/x.sock"], 2, "cannot listen"),
    (["relay"], 2, "libbrick.so"),
    (["frobnicate"], 2, "frobnicate")])
def test_bad_usage_gets_one_line(box, arguments, status, text):
    result = box.run(BRICKCTL, *arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert len(result.stderr.splitlines()) == 1 and text in result.stderr
    assert "ran" not in box.files()


@pytest.mark.parametrize("command", ["report", "import"])
@pytest.mark.parametrize("content, text", [
    (None, "No such file"), ("folder", "folder"), (b"", "empty"), (gzip.compress(b""), "empty"),
    (b"hello", "neither"), (bytes(range(256)) * 99, "neither"), (b"SQLite format 3\0", "not a database"),
    (b"\x1f\x8bnot gzip", "unknown compression"), (b'{"name": "package"}', "not a PyTorch"),
    (b"[1, 2]", "not a PyTorch"), (b'{"traceEvents": [{"ph": "X", "cat": "v8"}]}', "not a PyTorch"),
    (b'{"a": }', "invalid"), (b"[" * 100000, "deeply")], ids=lambda value: repr(value)[:24])
def test_a_missing_empty_or_foreign_file_gets_one_line(box, command, content, text):
    (box.folder / "run.pb").write_text("older")
    if content == "folder":
        (box.folder / "input").mkdir()
    elif content is not None:
        (box.folder / "input").write_bytes(content)
    result = box.run(BRICKCTL, command, "input")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert "input" in line and text in line
    assert (box.folder / "run.pb").read_text() == "older"


def test_a_trace_is_recognised_by_content_in_a_file_gzip_or_pipe(box):
    (box.folder / "misleading.pb").write_text(TRACE)
    (box.folder / "trace.txt").write_bytes(gzip.compress(TRACE.encode()))
    direct = box.report("misleading.pb")
    assert direct["totals"]["kernel_ns"] == 2500
    assert direct["devices"][0]["name"] is None
    imported = box.run(BRICKCTL, "import", "trace.txt", "-o", "run.json", "--json")
    assert json.loads(imported.stdout)["totals"] == direct["totals"]
    assert box.report("trace.txt") == box.report("run.json") == direct
    for source in ("cat trace.txt", "cat run.json", "gzip -c run.json"):
        piped = box.run("sh", "-c", f"{source} | {BRICKCTL} report --json /dev/stdin")
        assert json.loads(piped.stdout) == direct
    assert "already a brick run" in box.run(BRICKCTL, "import", "run.json").stderr


def test_a_gzipped_trace_with_a_wrong_checksum_is_not_believed(box):
    packed = gzip.compress(TRACE.encode().ljust(1 << 20))
    (box.folder / "trace.gz").write_bytes(packed[:-8] + bytes(4) + packed[-4:])
    result = box.run(BRICKCTL, "report", "trace.gz")
    assert "incorrect data check" in " ".join((result.stdout + result.stderr).split())


def test_names_cannot_drive_the_terminal(box):
    (box.folder / "trace").write_text(TRACE)
    text = box.run(BRICKCTL, "report", "trace").stdout
    assert "evil?[2J" in text and "\x1b" not in text


def test_a_result_that_cannot_be_written_is_an_error(box):
    (box.folder / "trace").write_text(TRACE)
    result = box.run("sh", "-c", f"{BRICKCTL} report trace > /dev/full")
    assert result.returncode == 2 and "No space" in result.stderr
