"""Calls brickctl, which does all analysis, and imports the optional packages that hold its results."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple


class Error(Exception):
    """Its text is one line for the user."""


def need(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(f"this needs {package}: pip install {package}") from error


def find() -> str:
    """The one that came with this module, in a build or in an installation. Else the one on PATH."""
    beside = [str(folder / "bin") for folder in Path(__file__).resolve().parents[2:5:2]]
    found = shutil.which("brickctl", path=os.pathsep.join([*beside, *os.get_exec_path()]))
    if found is None:
        raise Error("brickctl is not on PATH")
    return os.path.abspath(found)


class Output(NamedTuple):
    stdout: bytes
    warnings: list[str]


def call(brickctl: str, command: str, path: str, *flags: str) -> Output:
    done = subprocess.run([brickctl, command, *flags, "--", path], stdin=subprocess.DEVNULL, capture_output=True,
                          check=False)
    lines = [line.removeprefix("brickctl: ") for line in done.stderr.decode(errors="replace").splitlines() if line]
    if done.returncode != 0:
        raise Error(lines[-1] if lines else f"brickctl ended with status {done.returncode}")
    return Output(done.stdout, lines)
