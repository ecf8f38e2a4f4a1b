"""--help and its examples, --version, the man page and the completion, and one vocabulary in all of them."""

import gzip
import json
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from conftest import BRICKCTL, BUILD, DECODE, ROOT, Sandbox, nvcc, wait_until

COMMANDS = "run top start stop reset serve doctor report whatif tree source roofline ptx dataflow compare diff check " \
           "import export".split()
TRACE = {"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 10, "dur": 2}]}
SCALE = """extern "C" __global__ void scale(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}"""


def help_of(*command: str) -> str:
    return subprocess.run([BRICKCTL, *command, "--help"], capture_output=True, text=True, check=True).stdout


def flags_of(command: str) -> dict[str, str]:
    """Each spelling, with its placeholder."""
    rows = re.findall(r"^  (-[-\w]+(?:, -[-\w]+)*)(?: (\S+))?(?:  |$)", help_of(command), re.MULTILINE)
    return {name: placeholder for names, placeholder in rows for name in names.split(", ")}


def example_of(*command: str) -> str:
    (example,) = re.findall(r"^Example: (.*)$", help_of(*command), re.MULTILINE)
    assert example.startswith(" ".join(["brickctl", *command]) + " ")
    return str(example)


def shell(box: Sandbox, line: str) -> None:
    result = box.run("bash", "-o", "pipefail", "-c", line, PATH=f"{BRICKCTL.parent}:/usr/bin:/bin",
                     sim="kernel_ns=1000000")
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    assert result.stdout + result.stderr or re.search(" -o | > ", line)


def complete(*words: str) -> list[str]:
    script = f'source "{BUILD}/share/brickctl.bash"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _brickctl; ' \
             'echo "${COMPREPLY[@]}"'
    result = subprocess.run(["bash", "-c", script, "bash", "brickctl", *words], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_the_help_and_the_manual_list_every_command() -> None:
    assert re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE) == COMMANDS
    assert re.findall(r"^\| \[?`(\w+)`", (ROOT / "docs/commands.md").read_text(), re.MULTILINE) == COMMANDS
    assert max(len(line) for command in COMMANDS for line in help_of(command).splitlines()) <= 100


def test_the_examples_on_files_work(box: Sandbox) -> None:
    (box.folder / "app").symlink_to(DECODE)
    (box.folder / "runs").mkdir()
    (box.folder / "scale.cu").write_text(SCALE)
    nvcc(box.folder / "scale.cu", box.folder / "scale.ptx", "-ptx")
    (box.folder / "trace.json.gz").write_bytes(gzip.compress(json.dumps(TRACE).encode()))
    shell(box, example_of())
    for command in ("run", "doctor", "ptx", "import"):
        shell(box, example_of(command))
    shell(box, f"brickctl run -o cpu.pb -- {BUILD}/examples/decode_cpu --tokens 2")
    shell(box, "brickctl run --dataflow -- ./app --tokens 40 --layers 2")
    for original, copy in (("cpu.pb", "gpu.pb"), ("run.pb", "main.pb"), ("run.pb", "branch.pb")):
        shutil.copy(box.folder / original, box.folder / copy)
    for command in ("report", "whatif", "tree", "source", "roofline", "dataflow", "compare", "diff", "check", "export"):
        shell(box, example_of(command))
    assert {"before.pb", "roofline.svg", "layer.svg"} <= set(box.files())


def test_the_examples_on_a_running_program_work(box: Sandbox) -> None:
    host = box.start_host("launch:k sync flush wait")
    box.report_when(lambda report: report["kernels"])
    for command in ("top", "stop", "start", "reset"):
        shell(box, example_of(command).replace("4242", str(host.pid)))
    box.finish(host)


def test_the_example_of_serve_works(box: Sandbox) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    server = box.start(BRICKCTL, *example_of("serve").replace("7007", port).split()[1:])
    wait_until(lambda: server.poll() is not None or "runs" in box.files())
    box.host("launch:k sync", BRICK_COLLECTOR=f"127.0.0.1:{port}")
    assert box.report("runs/run.pb")["totals"]["kernel_count"] == 1


def test_a_flag_takes_the_same_kind_of_value_in_every_command() -> None:
    placeholders = defaultdict(set)
    for command in COMMANDS:
        for name, placeholder in flags_of(command).items():
            placeholders[name].add(placeholder)
    # Released meanings, which docs/commands.md explains.
    assert {name for name, values in placeholders.items() if len(values) > 1} == {
        "--device", "--format", "--kernel", "--ptx"}
    assert [command for command in COMMANDS if "--json" not in flags_of(command)] == ["serve"]


@pytest.mark.parametrize("new, old", [("--step-name", "--step"), ("--category-rules", "--rules")])
def test_the_common_spelling_works_wherever_the_other_does(new: str, old: str) -> None:
    commands = [command for command in COMMANDS if old in flags_of(command)]
    assert len(commands) >= 4 and [command for command in commands if new not in flags_of(command)] == []


def test_every_variable_of_run_is_in_the_table_of_settings() -> None:
    documented = "".join((ROOT / "docs" / page).read_text() for page in ("capture.md", "collector.md"))
    variables = re.findall(r"\[(BRICK_\w+)", help_of("run"))
    assert len(variables) > 20 and [name for name in variables if f"`{name}`" not in documented] == []


def test_the_man_page_is_sound_and_has_every_flag_and_example() -> None:
    result = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", BUILD / "share/brickctl.1"],
                            capture_output=True, text=True, check=True)
    assert result.stderr == ""
    sections = re.split(r"^   brickctl (\w+) .*$", result.stdout, flags=re.MULTILINE)[1:]
    assert sections[::2] == COMMANDS
    for command, section in zip(sections[::2], sections[1::2]):
        assert set(flags_of(command)) - set(re.findall(r"-[-\w]+", section)) == {"-h", "--help"}
        assert example_of(command) in section


def test_completion_offers_commands_flags_and_choices() -> None:
    assert [word for word in complete("") if word[0] != "-"] == COMMANDS
    for command in COMMANDS:
        assert complete(command, "-") == list(flags_of(command))
    assert complete("r") == ["run", "reset", "report", "roofline"]
    assert complete("export", "run.pb", "--format", "") == ["chrome", "pprof", "folded", "sqlite", "summaries"]
    assert complete("run", "--sync", "=", "l") == ["layer"]
    assert complete("run", "--", "./app", "--") == complete("report", "") == complete("report", "--top", "-") == []


def test_the_version_names_the_release_the_commit_and_the_format(box: Sandbox) -> None:
    (release,) = re.findall(r"project\(brick VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    diagnosis = json.loads(box.run(BRICKCTL, "doctor", "--json").stdout)
    assert box.text("--version") == f"brick {release} (commit {diagnosis['commit'] or 'unknown'}, format version 1)\n"
    if (ROOT / ".git").exists():
        head = box.run("git", "--git-dir", ROOT / ".git", "rev-parse", "--short=12", "HEAD").stdout.strip()
        assert diagnosis["commit"].removesuffix("-dirty") == head, "HEAD has moved since the build"


@pytest.mark.parametrize("arguments, text", [
    (["profile"], "'profile' is not a command: `brickctl --help` lists them"),
    (["./app"], "use `brickctl run -- ./app`"), (["old.pb"], "use `brickctl report old.pb`"),
    (["--verbose"], "(see `brickctl --help`)"), (["tree", "--verbose"], "(see `brickctl tree --help`)"),
    (["report"], "there is no run.pb here: name a file, or record one"), (["source", "k"], "no run.pb here"),
    (["report", "--top", "0"], "--top: needs a whole number from 1, not '0'"),
    (["run", "--sync", "all", "true"], "needs one of deferred, layer, immediate, not 'all'"),
    (["doctor", "--timeout", "soon"], "such as 90s")])
def test_an_error_says_what_to_do(box: Sandbox, arguments: list[str], text: str) -> None:
    Path(box.folder, "app").symlink_to(DECODE)
    Path(box.folder, "old.pb").touch()
    result = box.run(BRICKCTL, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1 and text in result.stderr
