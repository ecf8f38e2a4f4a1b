"""Runs commands until a deadline, and ends all that they leave behind."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

# With these, a profiler would be in the runs that are meant to have none.
INJECTION_VARIABLES = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")


class Failure(Exception):
    """Ends a part as failed."""


@dataclass
class Output:
    stdout: str
    stderr: str
    problem: str  # How it ended, unless that was with status 0.

    def values(self, key: str) -> list[str]:
        """What follows `key: ` on the lines of stdout that start so."""
        return [line[len(key) + 2:] for line in self.stdout.splitlines() if line.startswith(key + ": ")]

    def complaint(self) -> str:
        last_lines = (self.stderr.strip() or self.stdout.strip()).splitlines()[-3:]
        return ": ".join(filter(None, [self.problem, " | ".join(line.strip()[:300] for line in last_lines)]))


class Processes:
    """Each family of commands has a runtime folder. That gives it a collector of its own, and marks the
    processes that leave their group, as relays and collectors do."""

    def __init__(self, runtime: Path) -> None:
        self.runtime = runtime
        self.is_interrupted = False

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_family(self.runtime)

    def interrupt(self) -> None:
        self.is_interrupted = True

    def new_family(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self.runtime))

    def run(self, command: Sequence[object], variables: Mapping[str, object], family: Path, log: Path,
            deadline: float) -> Output:
        """It runs in the log's folder. Its output goes to files, since a pipe would wait for its descendants."""
        words = [str(word) for word in command]
        added = {name: str(value) for name, value in variables.items()}
        inherited = {name: value for name, value in os.environ.items() if name not in INJECTION_VARIABLES
                     and (not name.startswith("BRICK_") or name == "BRICK_CUPTI")}
        start = time.monotonic()
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                problem = self._wait(deadline, subprocess.Popen(
                    words, cwd=log.parent, env={**inherited, **added, "XDG_RUNTIME_DIR": str(family)},
                    stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True))
            except OSError as error:
                problem = f"could not be started: {error}"
            stdout.seek(0)
            stderr.seek(0)
            output = Output(stdout.read().decode(errors="replace"), stderr.read().decode(errors="replace"), problem)
        with log.open("a", encoding="utf-8") as file:
            settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in added.items())
            file.write(f"$ {settings} {shlex.join(words)}\n{_abridged(output.stdout)}{_abridged(output.stderr)}"
                       f"[{problem or 'exited with 0'} after {time.monotonic() - start:.1f} s]\n\n")
        return output

    def _wait(self, deadline: float, process: subprocess.Popen[bytes]) -> str:
        while (status := process.poll()) is None:
            if self.is_interrupted or time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
                # One that is stuck in the driver does not die.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
                return "was interrupted" if self.is_interrupted else "ran out of time"
            time.sleep(0.01)
        return "" if status == 0 else f"exited with {status}" if status > 0 else f"was ended by signal {-status}"

    @staticmethod
    def end_family(family: Path) -> None:
        mark = f"\0XDG_RUNTIME_DIR={family}".encode()
        # A relay may start a new collector before its own turn comes.
        for _ in range(20):
            found = False
            for entry in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if mark in b"\0" + (entry / "environ").read_bytes():
                        os.kill(int(entry.name), signal.SIGKILL)
                        found = True
            if not found:
                return
            time.sleep(0.02)


def _abridged(text: str, kept: int = 200_000) -> str:
    return text if len(text) <= 2 * kept else f"{text[:kept]}\n[...]\n{text[-kept:]}"
