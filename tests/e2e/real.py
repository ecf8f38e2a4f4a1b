"""Runs other people's programs on the simulated GPU, and holds brick's counts against the driver's own."""

import json

from conftest import BRICKCTL, LIBRARY, ROOT

WITH_REAL = ROOT / "scripts/with-real"
LOADERS = {"alone": [], "injected": ["env", f"CUDA_INJECTION64_PATH={LIBRARY}"],
           "preloaded": ["env", f"LD_PRELOAD={LIBRARY}"], "run": [BRICKCTL, "run", "--"],
           "python": [BRICKCTL, "run", "--python", "--"]}


def run(box, name, loader, *command, sim="", **variables):
    result = box.run(WITH_REAL, name, *LOADERS[loader], *command, sim=f"counts=counts.json,{sim}", HOME=box.folder,
                     **variables)
    assert result.returncode == 0 and "brick: " not in result.stderr, result.stderr
    return result


def drivers_counts(box):
    (line,) = (box.folder / "counts.json").read_text().splitlines()
    return json.loads(line)


def assert_exact(box, report):
    counts = drivers_counts(box)
    kernels = counts.pop("kernels")
    assert sorted(row["count"] for row in report["kernels"]) == sorted(kernels.values()) != []
    assert {key: report["totals"][key] for key in counts} == counts
    quality = report["quality"]
    assert quality["complete"] and not any(quality[key] for key in ("dropped", "untimed", "no_launch", "no_record"))


def assert_readable(box, terminal, kernel):
    """Each view names the kernel that takes the most time."""
    for view in (["report"], ["tree", "--depth", 99], ["roofline"]):
        assert kernel in box.text(*view), view
    terminal.top("run.pb")
    terminal.wait(kernel)
