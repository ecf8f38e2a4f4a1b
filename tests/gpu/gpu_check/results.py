"""Writes the results folder. The summary and the JSON are rewritten after each part, so a kill loses little."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
import tarfile
import threading
import time
from pathlib import Path

from .job import Job, Line
from .machine import Machine, describe

# Small enough to attach to a message. Runs are compressed already, so their sizes add up.
ARCHIVE_BYTES = 15 << 20
STATUSES = ("failed", "passed", "noted", "skipped")
WORDS = {"failed": "FAILED", "passed": "ok", "noted": "noted", "skipped": "skipped", "unfinished": "UNFINISHED"}


@dataclasses.dataclass
class Outcome:
    name: str
    simulated: bool
    status: str = "unfinished"
    seconds: float | None = None
    lines: list[Line] = dataclasses.field(default_factory=list)
    figures: dict[str, object] = dataclasses.field(default_factory=dict)

    def text(self) -> str:
        seconds = "" if self.seconds is None else f", {self.seconds:.1f} s"
        heading = f"{self.name}{' (simulated)' if self.simulated else ''}: {WORDS[self.status]}{seconds}\n"
        return heading + "".join(f"  {WORDS[line.status]:8}{line.text}\n" for line in self.lines)


class Results:
    def __init__(self, folder: Path, machine: Machine, names: list[str], all_parts: int, start: float) -> None:
        self._folder = folder
        self._machine = machine
        self._outcomes = {name: Outcome(name, machine.simulated) for name in names}
        self._left_out = all_parts - len(names)
        self._start = start
        self._unpacked: list[str] = []
        self._lock = threading.Lock()
        for name in ("logs.tar.gz", "runs.tar.gz"):
            (folder / name).unlink(missing_ok=True)
        self._write()
        _show(self._heading())

    def add(self, name: str, job: Job, seconds: float) -> None:
        lines = job.lines or [Line("failed", "it checked nothing")]
        status = min((line.status for line in lines), key=STATUSES.index)
        with self._lock:
            self._outcomes[name] = Outcome(name, self._machine.simulated, status, round(seconds, 1), lines, job.figures)
            self._write()
            _show(self._outcomes[name].text())

    def finish(self) -> bool:
        self._pack("logs.tar.gz", ["*.txt", "*.csv", "*.report.json"], 4 * ARCHIVE_BYTES)
        self._pack("runs.tar.gz", ["*.pb", "*.trace.json.gz"], ARCHIVE_BYTES)
        self._write()
        _show(self._verdict() + f"The results are in {self._folder}.")
        return self._passed()

    def _pack(self, name: str, patterns: list[str], room: int) -> None:
        """The smallest files go in first."""
        root = self._machine.scratch / "parts"
        files = [file for pattern in patterns for file in root.rglob(pattern)]
        with tarfile.open(self._folder / name, "w:gz", compresslevel=6) as archive:
            for file in sorted(files, key=lambda file: file.stat().st_size):
                room -= file.stat().st_size
                if room >= 0:
                    archive.add(file, file.relative_to(root))
                else:
                    self._unpacked.append(str(file.relative_to(root)))

    def _passed(self) -> bool:
        return not self._failed() and any(outcome.status != "skipped" for outcome in self._outcomes.values())

    def _failed(self) -> bool:
        return any(outcome.status in ("failed", "unfinished") for outcome in self._outcomes.values())

    def _heading(self) -> str:
        facts = "".join(f"{key:8}{value or 'unknown'}\n" for key, value in describe(self._machine).items())
        if not self._machine.simulated:
            return facts
        return (f"SIMULATED: {self._machine.simulated_because}, so this runs on brick's simulated GPU. Its answers "
                f"and times are\nmade up, and prove nothing about a real one.\n\n{facts}")

    def _verdict(self) -> str:
        counts = collections.Counter(outcome.status for outcome in self._outcomes.values())
        tally = [f"{counts[status]} {status}" for status in WORDS if counts[status]]
        tally += [f"{self._left_out} left out by --only"] if self._left_out else []
        where = "the simulated GPU, and not on hardware" if self._machine.simulated else self._machine.device["name"]
        word = "FAILED" if self._failed() else "PASSED" if counts["passed"] else "NOTHING WAS CHECKED"
        text = f"{word} on {where}. Parts: {', '.join(tally)}, in {time.monotonic() - self._start:.0f} s.\n"
        if failed := [name for name, outcome in self._outcomes.items() if outcome.status == "failed"]:
            text += f"Failed: {' '.join(failed)}\n"
        return text + (f"Too large for the archives: {' '.join(self._unpacked)}\n" if self._unpacked else "")

    def _write(self) -> None:
        outcomes = self._outcomes.values()
        summary = "\n".join([self._verdict(), self._heading(), *(outcome.text() for outcome in outcomes)])
        (self._folder / "summary.txt").write_text(summary, encoding="utf-8")
        (self._folder / "results.json").write_text(json.dumps(
            {"passed": self._passed(), "simulated": self._machine.simulated, "machine": describe(self._machine),
             "seconds": round(time.monotonic() - self._start, 1), "not_in_archives": self._unpacked,
             "parts": [dataclasses.asdict(outcome) for outcome in outcomes]}, indent=1) + "\n")


def _show(text: str) -> None:
    """The files matter more than a terminal that has gone."""
    with contextlib.suppress(OSError):
        print(text, flush=True)
