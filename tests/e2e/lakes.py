"""Runs brick's Python module for results, in an environment that has its optional packages."""

import json
import os

from conftest import BUILD

QUESTIONS = ("costly-kernels", "idle-hours", "stragglers", "slower-kernels")
TOTALS = """SELECT (SELECT CAST(SUM(launches) AS BIGINT) FROM interval_kernels) AS kernel_count,
                   (SELECT CAST(SUM(gpu_ns) AS BIGINT) FROM interval_kernels) AS kernel_ns,
                   (SELECT CAST(SUM(idle_ns) AS BIGINT) FROM interval_idle) AS idle_ns,
                   CAST(SUM(compute_ns) AS BIGINT) AS compute_ns,
                   CAST(SUM(communication_ns) AS BIGINT) AS communication_ns,
                   CAST(SUM(transfer_ns) AS BIGINT) AS transfer_ns, (SELECT COUNT(*) FROM steps) AS steps
            FROM intervals"""


def totals_of(*reports):
    """What TOTALS must give."""
    totals = {key: sum(report["totals"][key] for report in reports) for key in ("kernel_count", "kernel_ns")}
    for key in ("idle_ns", "compute_ns", "communication_ns", "transfer_ns"):
        totals[key] = sum(device[key] for report in reports for device in report["devices"])
    return {**totals, "steps": sum((row["step_count"] or 0) - (report["steps"]["cut_short_ns"] is not None)
                                   for report in reports for row in report["processes"])}


class Lake:
    def __init__(self, box, python, name="lake", flags=(), **variables):
        self.box, self.python, self.name, self.flags = box, python, name, flags
        self.variables = {"PYTHONPATH": BUILD / "python", "PYTHONDONTWRITEBYTECODE": 1,
                          "PATH": f"{os.path.dirname(python)}:/usr/bin:/bin", **variables}

    def command(self, verb, *arguments):
        return self.python, "-m", "brick.lake", verb, self.name, *arguments, *self.flags

    def run(self, verb, *arguments):
        return self.box.run(*self.command(verb, *arguments), **self.variables)

    def text(self, verb, *arguments):
        result = self.run(verb, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def query(self, question):
        return json.loads(self.text("query", question, "--json"))

    def files(self):
        return {path: path.read_bytes() for path in (self.box.folder / self.name).glob("v1/[a-z]*/**/*")
                if path.is_file()}

    def evaluate(self, program):
        result = self.box.run(self.python, "-c", program, **self.variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
