"""The summary that a collector appends to a long run."""

import contextlib
import json

import pytest
from google.protobuf.message import DecodeError

import run_format
from conftest import BRICKCTL, BUILD, wait_until

KERNELS = 1_200_000


def record(box, launcher=(), kernels=KERNELS):
    result = box.run(*launcher, BUILD / "tests/launch_loop", kernels, sim="kernel_ns=200",
                     **box.injected({"BRICK_ON_FULL": "wait"}))
    assert result.returncode == 0, result.stderr


def answer(box, *words):
    result = box.run(BRICKCTL, *words, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def chunks_of(box, name):
    return run_format.schemas()[0].Run.FromString((box.folder / name).read_bytes()).chunks


def wait_for_the_profile(box, name):
    def is_there():
        with contextlib.suppress(DecodeError):
            return chunks_of(box, name)[-2].summary.profile
        return False
    wait_until(is_there)


def test_every_command_answers_as_it_does_from_the_events(box):
    record(box)
    wait_for_the_profile(box, "run.pb")
    stored = answer(box, "diff", "run.pb", "run.pb")
    chunks = chunks_of(box, "run.pb")
    kinds = [chunk.WhichOneof("content") for chunk in chunks]
    end = kinds.index("end")
    assert kinds[end:] == ["end", "summary", "summary", "end", "summary", "end"]
    data = (box.folder / "run.pb").read_bytes()
    extra = len(run_format.schemas()[0].Run(chunks=chunks[end + 1:]).SerializeToString())
    assert extra < len(data) / 10
    questions = [("report",), ("report", "--steps", "5000:5020"), ("report", "--from", "0.3", "--to", "0.31"),
                 ("diff", "run.pb", "run.pb", "--steps", "5000:5020"), ("tree", "--step", "5000"),
                 ("check", "run.pb", "--max-kernel-time", "kernel=1s", "--max-idle-share", "100%")]
    answers = [answer(box, *question) for question in questions]
    assert answers[0]["totals"]["kernel_count"] == KERNELS and answers[0]["steady"]

    (box.folder / "run.pb").write_bytes(data[:-extra])
    assert answer(box, "diff", "run.pb", "run.pb") == stored
    assert [answer(box, *question) for question in questions] == answers


@pytest.mark.parametrize("launcher", [(), (BRICKCTL, "run", "--")])
def test_the_next_program_gets_the_name_while_the_last_run_is_being_summarised(box, launcher):
    record(box, launcher=launcher)
    assert box.profile("launch:next sync")["totals"]["kernel_count"] == 1
    report = box.report("run.1.pb")
    assert (report["totals"]["kernel_count"], report["quality"]["complete"]) == (KERNELS, True)
    wait_for_the_profile(box, "run.1.pb")
    assert box.report()["totals"]["kernel_count"] == 1


def test_a_command_that_reads_a_large_runs_events_sees_their_damage(box):
    record(box, kernels=12_000_000)
    wait_for_the_profile(box, "run.pb")
    with (box.folder / "run.pb").open("r+b") as file:
        assert file.seek(0, 2) > 32 << 20
        file.seek(10 << 20)
        file.write(bytes(1 << 20))
    result = box.run(BRICKCTL, "export", "run.pb", "--format", "folded", "-o", "out")
    assert "is incomplete" in result.stderr
    # The summary was made before the damage.
    assert box.report()["totals"]["kernel_count"] == 12_000_000
