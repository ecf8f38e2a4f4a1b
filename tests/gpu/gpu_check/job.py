"""A part of the check, and what it has to work with."""

from __future__ import annotations

import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping

from .machine import Machine
from .processes import Failure, Output, Processes


class Skip(Exception):
    """Ends a part that cannot go on here, through no fault of brick's."""


@dataclass(frozen=True)
class Program:
    name: str
    source: Path
    flags: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # Libraries that a toolkit may lack.


@dataclass(frozen=True)
class Part:
    name: str
    body: Callable[[Job], None]
    programs: tuple[Program, ...] = ()
    limit_s: float = 60
    alone: bool = False  # It measures time, or takes the whole GPU.
    needs_hardware: bool = False


@dataclass
class Line:
    status: str  # passed, failed, noted or skipped
    text: str


class Job:
    def __init__(self, machine: Machine, processes: Processes, folder: Path, deadline: float) -> None:
        folder.mkdir(parents=True)
        self.machine = machine
        self.folder = folder
        self.deadline = deadline
        self.lines: list[Line] = []
        self.figures: dict[str, object] = {}
        self.programs: dict[Program, Path] = {}
        self._processes = processes
        self._family = processes.new_family()

    def await_programs(self, builds: Mapping[Program, Future[Path]], latest: float) -> None:
        """The wait is not the part's own time."""
        start = time.monotonic()
        self.programs = {program: build.result() for program, build in builds.items()}
        self.deadline = min(self.deadline + time.monotonic() - start, latest)

    def attempt(self, *command: object, **variables: object) -> Output:
        if self._processes.is_interrupted or time.monotonic() > self.deadline:
            raise Failure("the check was interrupted" if self._processes.is_interrupted else "its time was up")
        return self._processes.run(command, {**self.machine.variables(), **variables}, self._family,
                                   self.folder / "log.txt", self.deadline)

    def run(self, what: str, *command: object, **variables: object) -> Output:
        """`what` names it, if it fails."""
        output = self.attempt(*command, **variables)
        if output.problem:
            raise Failure(f"{what} {output.complaint()}")
        return output

    def close(self) -> None:
        self._processes.end_family(self._family)

    def check(self, holds: bool, text: str) -> None:
        self.lines.append(Line("passed" if holds else "failed", text))

    def equal(self, what: str, found: object, expected: object) -> None:
        self.check(found == expected, f"{what}: {found}" + ("" if found == expected else f", and not {expected}"))

    def note(self, text: str) -> None:
        self.lines.append(Line("noted", text))

    def skip(self, text: str) -> None:
        self.lines.append(Line("skipped", text))
