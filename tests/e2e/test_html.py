"""The file that brickctl report --html writes. tests/browser opens it."""

import base64
import gzip
import os
import re
import signal

import pytest

import made_up
from conftest import BRICKCTL


@pytest.fixture(autouse=True)
def trace(box):
    return made_up.training().write(box.folder / "trace.json")


def test_a_file_and_stdout_get_the_same_page(box):
    assert "the whole run" in box.text("report", "trace.json", "--html", "out.html")
    assert box.text("report", "trace.json", "--html", "-") == (box.folder / "out.html").read_text()
    assert box.files() == ["out.html", "trace.json"]


def test_it_may_stand_in_a_folder_of_traces(box):
    for _ in range(2):
        result = box.run(BRICKCTL, "report", ".", "--html", "out.html")
        assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("steps, words", [("2:4", "steps 2 to 4 ("), ("4:", "steps 4 to 5 ("), ("3:3", "step 3 (")])
def test_it_says_which_steps_it_has(box, steps, words):
    assert f"the events of {words}" in box.text("report", "trace.json", "--steps", steps, "--html", "out.html")


def test_it_does_not_say_where_its_inputs_were(box, trace):
    other = made_up.training(rank=1).write(box.folder / "other.json")
    page = box.text("report", trace, other, "--html", "-")
    summary = gzip.decompress(base64.b64decode(re.search('id="summary-data">([^<]*)', page)[1])).decode()
    assert "trace.json, other.json" in summary and box.folder.name not in summary


def test_a_run_with_too_many_events_and_no_steps_is_cut(box):
    box.profile("names:500:40 sync")
    text = box.text("report", "--html", "out.html", "--max-events", 100)
    assert "the start of the run" in text and "cut short" in text


@pytest.mark.parametrize("arguments, text", [
    ("trace.json --html trace.json", "is the input"), ("trace.json other.json --html hard", "is the input"),
    (". --html trace.json", "inside the input"), ("trace.json --html absent/out.html", "absent/out.html"),
    ("absent --html out.html", "absent"), ("trace.json --html out.html --json", "--json"),
    ("trace.json --max-events 500", "--html"), ("trace.json --html out.html --max-events 0", "--max-events"),
    ("trace.json --html out.html --from 100s", "nothing happens"), ("trace.json --html /dev/full", "No space")])
def test_bad_usage_gets_one_line_and_no_file(box, trace, arguments, text):
    os.link(made_up.training(rank=1).write(box.folder / "other.json"), box.folder / "hard")
    content = trace.read_bytes()
    result = box.run(BRICKCTL, "report", *arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert text in line
    assert box.files() == ["hard", "other.json", "trace.json"] and trace.read_bytes() == content


def test_being_killed_midway_leaves_the_older_page(box):
    (box.folder / "out.html").write_text("older")
    result = box.run("sh", "-c", f"ulimit -c 0; ulimit -f 100; exec {BRICKCTL} report trace.json --html out.html")
    assert result.returncode == -signal.SIGXFSZ
    assert box.files() == ["out.html", "trace.json"] and (box.folder / "out.html").read_text() == "older"
