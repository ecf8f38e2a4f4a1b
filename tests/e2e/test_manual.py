"""The commands of the README and of Getting started work as they are written, and the manual's links lead somewhere."""

import contextlib
import os
import re
import shlex
import shutil

import pytest
from conftest import BUILD, DECODE, ROOT
from tmux import Terminal

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TORCH = os.environ.get("BRICK_TORCH_PYTHON")
TRAIN = """
import torch
model = torch.nn.Linear(4, 4)
for _ in range(3):
    model(torch.ones(4))
"""


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def commands(page):
    return [shlex.join(shlex.split(line, comments=True)) for line in re.findall(r"^    (\S.*)", prose(page), re.M)]


@pytest.fixture
def installed(box):
    shutil.copy(DECODE, box.folder / "app")
    (box.folder / "train.py").write_text(TRAIN)
    return {"PATH": f"{BUILD}/bin:{os.path.dirname(TORCH or '/usr/bin/')}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{BUILD}/lib:{BUILD}/sim"}


def watch(box, line, installed):
    app = box.start("./app", "--tokens", 4096, sim="kernel_ns=4000000", BRICK_OUTPUT="none",
                    CUDA_INJECTION64_PATH="libbrick.so", **installed)
    with contextlib.closing(Terminal(box)) as terminal:
        terminal.type(f"PATH={shlex.quote(installed['PATH'])} {line}\n")
        terminal.wait(rf"app +pid {app.pid} .*LIVE")
    app.kill()


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_every_command_works(box, installed, page):
    lines = commands(ROOT / page)
    assert len(lines) >= 9
    for line in lines:
        if line.startswith("scripts/"):
            # They build, so they cannot run inside a test.
            assert re.search(f"^{line}\\b", (ROOT / ".ci/run").read_text(), re.M)
        elif line == "brickctl top":
            watch(box, line, installed)
        elif TORCH or "python" not in line:
            result = box.run("sh", "-c", line, **installed)
            assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
            assert result.stdout or result.stderr or line.split()[-1] in box.files(), line


def test_getting_started_sets_up_its_own_commands(box):
    page = ROOT / "docs/getting-started.md"
    (setup,) = re.findall(r"^```\n(.*?)^```", page.read_text(), re.M | re.S)
    (box.folder / "build").symlink_to(BUILD)
    result = box.run("sh", "-ec", "\n".join([setup, *commands(page)[:2]]), LD_LIBRARY_PATH=None, TMPDIR=box.folder)
    assert result.returncode == 0 and "VERDICT" in result.stderr, result.stdout + result.stderr


def anchors(page):
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
