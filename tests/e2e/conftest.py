"""Runs the built product as a user would, each test in a folder and with a collector of its own."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BRICK_BUILD", ROOT / "build"))
BRICKCTL = BUILD / "bin/brickctl"
LIBRARY = BUILD / "lib/libbrick.so"
HOST = BUILD / "sim/host"
DECODE = BUILD / "examples/decode"
DATA = ROOT / "tests/data"
NVCC = Path(os.environ.get("BRICK_NVCC", "/usr/local/cuda/bin/nvcc"))
TIMEOUT = 120
# scripts/check-aarch64 sets these.
EMULATOR = {name: value for name, value in os.environ.items() if name.startswith("QEMU_")}
if EMULATOR:
    EMULATOR["BRICK_SAMPLES"] = "off"  # qemu-user has no process_vm_readv.


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)
    return result


def nvcc(source, output, *flags):
    subprocess.run([NVCC, *flags, source, "-o", output], check=True)
    return output


def line_of(text, path):
    (number,) = [number for number, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line]
    return number


def kernels_by_name(report):
    return {kernel["short_name"]: kernel for kernel in report["kernels"]}


def kernels_by_brick(report):
    """{("outer", "inner"): {"kernel": count}}, for the bricks that have kernels of their own."""
    return {tuple(brick["path"]): {k["short_name"]: k["count"] for k in brick["kernels"]}
            for brick in report["bricks"] if brick["kernels"]}


def warnings(report):
    return "\n".join(report["quality"]["warnings"])


def issues(report):
    """{code: the figures that it invalidates}"""
    found = {}
    for issue in report["quality"]["issues"]:
        found.setdefault(issue["code"], set()).update(issue["invalidates"])
    return found


def data_warnings(report):
    """Most test programs are too short for their times to count, which says nothing about their capture."""
    return [text for text in report["quality"]["warnings"]
            if "too little to judge" not in text and "Profile it without logging" not in text]


def assert_clean(report, but_for=None):
    """With `but_for`, the report must have exactly one warning, which holds that text."""
    found = data_warnings(report)
    if but_for is not None:
        assert found and but_for in found.pop()
    counts = {key: value for key, value in report["quality"].items() if key != "issues"}
    assert {**counts, "warnings": found} == {
        "complete": True, "dropped": 0, "untimed": 0, "no_launch": 0, "no_record": 0, "before_launch": 0,
        "warnings": []}


def assert_flood_is_nested(report):
    """The host's flood launches kernel kN only inside outer > rN."""
    bricks = kernels_by_brick(report)
    assert bricks
    for path, kernels in bricks.items():
        assert [("outer", "r" + name[1:]) for name in kernels] == [path]


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        # A socket's path must be short.
        self.runtime = Path(tempfile.mkdtemp(prefix="brick-", dir="/tmp"))
        self.started = []

    def environment(self, sim="", **variables):
        base = {"PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": self.runtime, "SIM_GPU": sim,
                "LD_LIBRARY_PATH": BUILD / "sim", **EMULATOR, **variables}
        return {name: str(value) for name, value in base.items() if value is not None}

    def run(self, *command, **variables):
        return subprocess.run([str(word) for word in command], cwd=self.folder, text=True,
                              env=self.environment(**variables), stdin=subprocess.DEVNULL,
                              capture_output=True, timeout=TIMEOUT, check=False)

    def start(self, *command, **variables):
        process = subprocess.Popen([str(word) for word in command], cwd=self.folder, bufsize=0,
                                   env=self.environment(**variables), stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.started.append(process)
        return process

    @staticmethod
    def injected(variables):
        return {"CUDA_INJECTION64_PATH": LIBRARY, "NVTX_INJECTION64_PATH": LIBRARY, **variables}

    def host(self, steps, **variables):
        return self.run(HOST, *steps.split(), **self.injected(variables))

    def start_host(self, steps, **variables):
        """Returns once the host has reached its first `wait` step."""
        process = self.start(HOST, *steps.split(), **self.injected(variables))
        self.expect(process, b"waiting")
        return process

    @staticmethod
    def expect(process, line):
        assert select.select([process.stdout], [], [], TIMEOUT)[0]
        assert process.stdout.readline().strip() == line

    def resume(self, process):
        """Lets it go on to its next `wait` step."""
        process.stdin.write(b"\n")
        self.expect(process, b"waiting")

    @staticmethod
    def finish(process):
        """Lets it run to its end, and returns its stderr."""
        output, errors = process.communicate(timeout=TIMEOUT)
        assert (process.returncode, output.splitlines()[-1:]) == (0, [b"done"]), errors
        return errors.decode()

    def profile(self, steps, **variables):
        """The report on a host that must not have noticed anything."""
        result = self.host(steps, **variables)
        assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
        return self.report()

    def report(self, file="run.pb"):
        result = self.run(BRICKCTL, "report", file, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    def text(self, *arguments):
        result = self.run(BRICKCTL, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def check(self, *arguments):
        """The rules of `brickctl check`, whether they pass or not."""
        result = self.run(BRICKCTL, "check", *arguments, "--json")
        answer = json.loads(result.stdout)
        assert (result.returncode, result.stderr) == (0 if answer["passed"] else 1, "")
        assert answer["passed"] == all(rule["status"] != "fail" for rule in answer["rules"])
        return answer["rules"]

    def source(self, kernel, *flags):
        (found,) = self.json("source", kernel, *flags)["kernels"]
        return found

    def decode(self, *flags, program=DECODE, **variables):
        """The report on the example."""
        result = self.run(program, "--tokens", 3, "--layers", 2, *flags, **self.injected(variables))
        assert (result.returncode, result.stderr) == (0, "")
        return self.report()

    def report_when(self, condition, file="run.pb"):
        def attempt():
            result = self.run(BRICKCTL, "report", file, "--json")
            report = json.loads(result.stdout) if result.returncode == 0 else None
            return report if report and report["processes"] and condition(report) else None
        return wait_until(attempt)

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def helpers(self, subcommand=""):
        """The pids of this test's own relays and collectors."""
        pids = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry.joinpath("cmdline").read_bytes().find(f"brickctl\0{subcommand}".encode()) >= 0
                        and f"={self.runtime}\0".encode() in entry.joinpath("environ").read_bytes()):
                    pids.append(int(entry.name))
        return pids

    def signal(self, subcommand, number):
        (pid,) = wait_until(lambda: pids if len(pids := self.helpers(subcommand)) == 1 else None)
        os.kill(pid, number)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
        for pid in self.helpers("relay") + self.helpers("serve"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(self.runtime, ignore_errors=True)


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()
