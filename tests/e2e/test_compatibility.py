"""Runs that earlier releases wrote still give the same figures.

Each tests/data/format_N has a run and a flight recorder of that format, and the reports that its release printed. Never
record one again. Those of format 1 are from the simulated GPU: run.pb is `decode --tokens 4 --layers 2 --graph`, and
recorder.pb is `decode --tokens 4000 --layers 1 --graph` under `--keep-size 100K`.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from conftest import DATA, Sandbox

FIXTURES = sorted(DATA.glob("format_*"))
NAMES = [folder.name for folder in FIXTURES]
# A better analysis may judge an old run otherwise, so these keep only their keys and types.
JUDGEMENTS = {"verdict", "findings", "hotspots", "idle", "fusions", "intensity", "roofline", "warnings",
              "warm_up_count", "steady_mean_ns", "steady_cv", "category"}


def differences(old: Any, new: Any, path: str = "", judged: bool = False) -> Iterator[str]:
    """`new` may have more keys, and may know what was unknown."""
    if old is None or (judged and new is None):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{path}.{key}", judged or key in JUDGEMENTS)
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and (judged or len(old) == len(new)):
        for index, (before, after) in enumerate(zip(old, new)):
            yield from differences(before, after, f"{path}[{index}]", judged)
    elif type(old) is not type(new) or not (judged or new == (pytest.approx(old) if type(old) is float else old)):
        yield f"{path} was {old}, and is {new}"


def test_each_format_has_a_fixture(box: Sandbox) -> None:
    newest = int(box.text("--version").split()[-1].rstrip(")"))
    assert set(NAMES) == {f"format_{version}" for version in range(1, newest + 1)}


@pytest.mark.parametrize("folder", FIXTURES, ids=NAMES)
def test_the_report_keeps_its_keys_and_figures(box: Sandbox, folder: Path) -> None:
    assert list(differences(json.loads((folder / "report.json").read_text()), box.report(folder / "run.pb"))) == []


@pytest.mark.parametrize("folder", FIXTURES, ids=NAMES)
def test_a_flight_recorder_that_has_deleted_its_start_keeps_them_too(box: Sandbox, folder: Path) -> None:
    report = box.report(folder / "recorder.pb")
    assert list(differences(json.loads((folder / "recorder.json").read_text()), report)) == []
    assert 1000 < report["steps"]["count"] < 4000


@pytest.mark.parametrize("folder", FIXTURES, ids=NAMES)
def test_its_stacks_source_lines_and_code_are_read(box: Sandbox, folder: Path) -> None:
    text = box.text("source", "rmsnorm", folder / "run.pb", "--ptx")
    assert "rmsnorm<<<" in text and "decode.cu:" in text and "ld.global" in text
    rows = box.report(folder / "run.pb")["intensity"]
    assert [row["basis"] for row in rows if row["short_name"] == "gemv<false>"] == ["ptx"]


def test_only_additions_and_new_judgements_are_allowed() -> None:
    old = {"totals": {"count": 2}, "kernels": [{"ns": 5}], "verdict": {"bound": "host"}}
    assert list(differences(old, {**old, "totals": {"count": 2, "more": 1}, "verdict": {"bound": "compute"}})) == []
    changes: list[dict[str, Any]] = [{"totals": {"count": 3}}, {"totals": {}}, {"totals": None}, {"kernels": []},
                                     {"verdict": {}}, {"verdict": {"bound": 1}}]
    for change in changes:
        assert len(list(differences(old, {**old, **change}))) == 1
