"""Finds the prebuilt files, nvcc, CUPTI and the GPU, and knows how to compile for them."""

from __future__ import annotations

import argparse
import os
import platform
import re
import shutil
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from .processes import Output, Processes

SOURCES = Path(__file__).resolve().parents[1]
SIMULATED_NAME = "Simulated GPU"
PREBUILT = ("bin/brickctl", "lib/libbrick.so", "lib/libobserver.so", "lib/libnull_client.so")
SETUP_LIMIT_S = 120


class CannotStart(Exception):
    pass


@dataclass
class Machine:
    dist: Path
    scratch: Path
    nvcc: Path
    nvcc_release: str = ""
    simulated_because: str = ""  # Empty on a real GPU.
    device: dict[str, str] = field(default_factory=dict)  # As programs/device.cu prints it.
    driver: str | None = None
    cupti: Path | None = None
    python: str | None = None
    ncu: str | None = None

    @property
    def simulated(self) -> bool:
        return bool(self.simulated_because)

    @property
    def toolkit(self) -> Path:
        return self.nvcc.resolve().parents[1]

    def library_folders(self) -> list[Path]:
        patterns = ("lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64", "lib/*-linux-gnu")
        return [folder for pattern in patterns for folder in sorted(self.toolkit.glob(pattern))]

    def toolkit_library(self, name: str) -> Path | None:
        return next((folder / name for folder in self.library_folders() if (folder / name).exists()), None)

    def variables(self) -> dict[str, object]:
        """For every command."""
        if not self.simulated:
            return {}
        return {"LD_LIBRARY_PATH": ":".join(filter(None, [str(self.dist / "sim"), os.environ.get("LD_LIBRARY_PATH")]))}

    def compile_command(self, source: Path, output: Path, flags: tuple[str, ...] = ()) -> list[object]:
        """The runtime is static, as nvcc's default is, but the simulated one is a shared library."""
        folders = [self.dist / "lib"]
        if runtime := self.toolkit_library("libcudart.so"):
            folders.append(runtime.parent)
        return [self.nvcc, "-std=c++17", "-O1", "-lineinfo", f"-I{SOURCES}", f"-I{SOURCES.parents[1]}",
                f"-I{self.dist / 'include'}", *([f"-arch=sm_{self.device['arch']}"] if self.device else []),
                *(["-cudart=shared"] if self.simulated and "-cudart=shared" not in flags else []),
                source, "-o", output, f"-L{self.dist / 'lib'}", *flags, "-ldl", "-Xlinker=--enable-new-dtags",
                *(f"-Xlinker=-rpath={folder}" for folder in folders)]


def wheel_cuptis() -> list[Path]:
    return sorted({file for site in sys.path if site.endswith("-packages")
                   for file in Path(site).glob("nvidia/*/lib/libcupti.so.1[23]")})


def find_machine(arguments: argparse.Namespace, processes: Processes, scratch: Path) -> Machine:
    dist = arguments.dist.resolve()
    for name in PREBUILT:
        if not (dist / name).exists():
            raise CannotStart(f"{dist / name} is missing. Run scripts/build, here or on another machine, and "
                              "bring build/dist")
    # nvcc's linker flags and LD_PRELOAD cannot hold such a path.
    if re.search(r"[^\w/.+-]", str(dist)):
        (scratch / "dist").symlink_to(dist)
        dist = scratch / "dist"
    machine = Machine(dist, scratch, _find_nvcc(arguments.nvcc))
    log = scratch / "parts/setup/log.txt"
    log.parent.mkdir(parents=True)
    family, deadline = processes.new_family(), time.monotonic() + SETUP_LIMIT_S

    def run(*command: object) -> Output:
        return processes.run(command, machine.variables(), family, log, deadline)

    release = re.search(r"release (\d+\.\d+)", run(machine.nvcc, "--version").stdout)
    machine.nvcc_release = release[1] if release else "unknown"
    _find_device(machine, arguments.simulated, run)
    machine.cupti = _find_cupti(machine)
    # Stand-ins for these work on the simulated GPU, so one that is named is always used.
    machine.python = _find_tool(arguments.python)
    machine.ncu = _find_tool(arguments.ncu)
    if not machine.simulated:
        machine.python = machine.python or sys.executable
        machine.ncu = machine.ncu or shutil.which("ncu") or shutil.which(str(machine.toolkit / "bin/ncu"))
        query = run("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
        machine.driver = None if query.problem else query.stdout.partition("\n")[0].strip()
    return machine


def describe(machine: Machine) -> dict[str, object]:
    return {"gpu": machine.device["name"], "arch": "sm_" + machine.device["arch"], "driver": machine.driver,
            "nvcc": machine.nvcc_release, "cupti": str(machine.cupti.resolve()) if machine.cupti else None,
            "python": platform.python_version(), "system": platform.platform()}


def _find_tool(named: str | None) -> str | None:
    if named is None:
        return None
    if found := shutil.which(named):
        return os.path.abspath(found)  # Resolving a link would leave its virtual environment.
    raise CannotStart(f"{named} is no program")


def _find_nvcc(named: str | None) -> Path:
    places = [os.environ.get("CUDA_HOME", "/nonexistent") + "/bin/nvcc", "nvcc", "/usr/local/cuda/bin/nvcc"]
    found = _find_tool(named or next(filter(shutil.which, places), None))
    if found is None:
        raise CannotStart("found no nvcc. Put it on PATH, or name it with --nvcc")
    return Path(found)


def _find_device(machine: Machine, wants_simulated: bool, run: Callable[..., Output]) -> None:
    def ask() -> Output:
        program = machine.scratch / "device"
        compiled = run(*machine.compile_command(SOURCES / "programs/device.cu", program))
        if compiled.problem:
            raise CannotStart(f"{machine.nvcc} {compiled.complaint()}")
        return run(program)

    if wants_simulated:
        machine.simulated_because = "--simulated was given"
    elif (answer := ask()).problem:
        if any(Path("/dev").glob("nvidia[0-9]*")) or "GPU 0" in run("nvidia-smi", "-L").stdout:
            raise CannotStart(f"this machine has a GPU, but a program from {machine.nvcc} {answer.complaint()}")
        machine.simulated_because = "no GPU was found"
    if machine.simulated:
        if not (machine.dist / "sim").is_dir() or not machine.nvcc_release.startswith("13."):
            raise CannotStart(f"{machine.simulated_because}, and the simulated one needs {machine.dist / 'sim'} "
                              "and nvcc 13")
        if (answer := ask()).problem:
            raise CannotStart(f"{machine.simulated_because}, and on the simulated one a program {answer.complaint()}")
    machine.device = {key: answer.values(key)[0] for key in ("name", "arch", "sm_count", "l2_bytes")}
    if machine.device["name"] == SIMULATED_NAME and not machine.simulated:
        machine.simulated_because = "the library path leads to the simulated GPU"


def _find_cupti(machine: Machine) -> Path | None:
    if machine.simulated:
        return machine.dist / "sim/libcupti.so.13"
    if os.environ.get("BRICK_CUPTI"):
        return Path(os.environ["BRICK_CUPTI"])
    # CUPTI 13 needs a driver that a machine with nvcc 12 may lack.
    names = ["libcupti.so.12"] if machine.nvcc_release.startswith("12.") else ["libcupti.so.13", "libcupti.so.12"]
    folders = [*machine.library_folders(), *(file.parent for file in wheel_cuptis()),
               *map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))),
               *Path("/usr/lib").glob("*-linux-gnu")]
    return next((folder / name for name in names for folder in folders if (folder / name).exists()), None)
