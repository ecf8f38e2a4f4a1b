"""Runs a program under brick or another CUPTI client, and reads what brick recorded."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from .job import Job
from .processes import Failure, Output

# The driver may run a graph's small copies and memsets as kernels of its own.
DRIVER_KERNEL = re.compile(r"(memcpy|memset)\d*(_post)?$")


@dataclass
class Work:
    category: str  # kernel, gpu_memcpy or gpu_memset
    name: str
    start_ns: int  # Since the epoch.
    duration_ns: int
    details: dict[str, Any]


def read_trace(trace: dict[str, Any]) -> list[Work]:
    """The GPU's work in a trace of torch.profiler's or of `brickctl export`, earliest first."""
    base_ns = int(trace.get("baseTimeNanoseconds", 0))
    work = [Work(event["cat"], event["name"], base_ns + round(1000 * event["ts"]), round(1000 * event["dur"]),
                 event.get("args", {}))
            for event in trace["traceEvents"]
            if event.get("ph") == "X" and event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    return sorted(work, key=lambda item: item.start_ns)


class Run:
    def __init__(self, job: Job, name: str, output: Output) -> None:
        self.job = job
        self.output = output
        self.file = job.folder / f"{name}.pb"
        if not self.file.exists():
            raise Failure(f"brick wrote no run: {output.complaint() or 'nothing was printed'}")
        self.report = self.ask("report", self.file)
        (job.folder / f"{name}.report.json").write_text(json.dumps(self.report, indent=1))

    def ask(self, *arguments: object) -> Any:
        brickctl = self.job.machine.dist / "bin/brickctl"
        return json.loads(self.job.run(f"brickctl {arguments[0]}", brickctl, *arguments, "--json").stdout)

    def trace(self) -> Any:
        trace = self.file.with_suffix(".json")
        self.ask("export", self.file, "--format", "chrome", "-o", trace)
        return json.loads(trace.read_bytes())

    def work(self) -> list[Work]:
        return read_trace(self.trace())

    def kernels_by_brick(self) -> dict[str, dict[str, int]]:
        return {"/".join(brick["path"]): {kernel["short_name"]: kernel["count"] for kernel in brick["kernels"]}
                for brick in self.report["bricks"] if brick["kernels"]}

    def warnings(self) -> str:
        return " ".join(self.report["quality"]["warnings"])

    def take_notices(self) -> str:
        """What brick said on stderr, which `check_whole` then no longer holds against the run."""
        notices = re.findall(r"(?m)^brick: (.*)$", self.output.stderr)
        self.output.stderr = re.sub(r"(?m)^brick: .*$", "", self.output.stderr)
        return " ".join(notices)

    def check_whole(self) -> None:
        quality = self.report["quality"]
        faults = [f"{key} is {quality[key]}" for key in ("dropped", "untimed", "no_launch", "no_record")
                  if quality[key]]
        faults += [] if quality["complete"] else ["it is not complete"]
        faults += [line for line in self.output.stderr.splitlines() if line.startswith("brick: ")]
        self.job.check(not faults, f"{self.file.name} is " + (
            f"not whole: {', '.join(faults)}. {self.warnings()}" if faults else "whole"))
        if quality["before_launch"]:
            self.job.note(f"{quality['before_launch']} operations are dated before their launch")


def client(job: Job, library: str) -> dict[str, object]:
    """The variables that inject one of the check's own clients."""
    if job.machine.cupti is None:
        raise Failure("found no libcupti in the toolkit or Python's wheels. Name one in BRICK_CUPTI")
    return {"CUDA_INJECTION64_PATH": job.machine.dist / "lib" / library, "GPU_CHECK_CUPTI": job.machine.cupti}


def cupti_for_compiled(job: Job) -> dict[str, object]:
    """A compiled program has no wheels, and nothing that leads brick to a toolkit in an unusual place."""
    cupti = job.machine.cupti
    is_usual = cupti is None or Path("/usr/local/cuda").resolve() in cupti.resolve().parents
    return {} if is_usual else {"BRICK_CUPTI": cupti}


def profile(job: Job, name: str, *command: object, flags: Sequence[str] = (), loaded_by: str | None = None,
            variables: dict[str, object] | None = None) -> Run:
    """Through `brickctl run`, or with only the library in the variable `loaded_by`."""
    machine, file = job.machine, job.folder / f"{name}.pb"
    variables = cupti_for_compiled(job) if variables is None else dict(variables)
    if loaded_by:
        variables.update({loaded_by: machine.dist / "lib/libbrick.so", "BRICK_OUTPUT": file})
    else:
        command = (machine.dist / "bin/brickctl", "run", "-o", file, *flags, "--", *command)
    output = job.attempt(*command, **variables)
    if output.problem:
        # The closing report follows the program's last words.
        output.stderr = re.split(rf"(?m)^.*{re.escape(file.name)} \| ", output.stderr)[0]
        raise Failure(f"under brick, the program {output.complaint()}")
    return Run(job, name, output)
