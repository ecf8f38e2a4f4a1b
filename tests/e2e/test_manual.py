"""The manual's commands work as they are written, and its links lead somewhere.

An indented block is run, line by line. A fenced block is output or code, or says that it needs a GPU, a
cluster or a checkout. The last are run too.
"""

import contextlib
import gzip
import os
import re
import shlex
import shutil

import pytest
from conftest import BUILD, DECODE, LIBRARY, NVCC, ROOT
from fleet import make_job
from made_up import training
from tmux import Terminal

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TORCH = os.environ.get("BRICK_TORCH_PYTHON")
LAKE = os.environ.get("BRICK_LAKE_PYTHON")
# These build or install brick, so they cannot run inside this test.
RUN_ELSEWHERE = {
    "scripts/package": "scripts/check-packages",
    "pip install build/packages/brick-*.whl": "tests/packages/test_installs.py",
    "scripts/with-real llama build/bin/brickctl run -- llama-bench -m model.gguf -ngl 99": "tests/e2e/test_llama.py",
    "scripts/with-real torch build/bin/brickctl run --python -- python train.py": "scripts/test-real",
    "scripts/build": "scripts/demo",
    "scripts/demo": ".ci/run",
}
THE_CHECKS_THEMSELVES = {".ci/run", "scripts/test", "scripts/test -R hazards", "scripts/bench trace.json.gz"}
SCALE = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry scale(.param .u64 x) {
  .reg .b32 %r<4>; .reg .b64 %rd<5>; .reg .f32 %f<3>;
  ld.param.u64 %rd1, [x]; cvta.to.global.u64 %rd2, %rd1;
  mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x; mad.lo.s32 %r0, %r1, %r2, %r3;
  mul.wide.s32 %rd3, %r0, 4; add.s64 %rd4, %rd2, %rd3;
  ld.global.f32 %f1, [%rd4]; mul.f32 %f2, %f1, 0f40000000; st.global.f32 [%rd4], %f2;
  ret;
}
"""
KERNEL = "__global__ void k() {}\nint main() { k<<<1, 1>>>(); return cudaDeviceSynchronize(); }\n"
TRAIN = """
import torch
model = torch.nn.Linear(4, 4)
for _ in range(3):
    model(torch.ones(4))
"""


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def commands(page):
    """Those that are indented, and those in a table or a sentence that start the example."""
    text = re.sub(r"\\\n +", "", prose(page))
    return re.findall(r"^    (\S.*)", text, re.M) + re.findall(r"`([^`\n]* \./app)`", text)


@pytest.fixture
def installed(box):
    """The files that the manual's commands may name, and their environment."""
    shutil.copy(DECODE, box.folder / "app")
    shutil.copy(BUILD / "examples/decode_cpu", box.folder / "app_cpu")
    (box.folder / "train.py").write_text(TRAIN)
    (box.folder / "scale.ptx").write_text(SCALE)
    (box.folder / "trace.json.gz").write_bytes(gzip.compress(training().write(box.folder / "trace.json").read_bytes()))
    make_job(box.folder / "runs", "throttle", nodes=4)
    box.decode()
    return {"PATH": f"{BUILD}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": BUILD / "sim",
            "PYTHONPATH": BUILD / "python", "PYTHONDONTWRITEBYTECODE": 1}


def watch(box, line, installed):
    app = box.start("./app", "--tokens", 4096, sim="kernel_ns=4000000", BRICK_OUTPUT="none",
                    CUDA_INJECTION64_PATH=LIBRARY, **installed)
    with contextlib.closing(Terminal(box)) as terminal:
        terminal.type(f"PATH={shlex.quote(installed['PATH'])} {line}\n")
        terminal.wait(rf"app +pid {app.pid} .*LIVE")
    app.kill()


def run_line(box, line, installed):
    python = LAKE if "brick.lake" in line else TORCH if re.search(r"\bpython\b", line) else "/usr/bin/python3"
    if not python:
        pytest.skip(f"scripts/test fetches the Python that this needs: {line}")
    variables = {**installed, "PATH": f"{os.path.dirname(python)}:{installed['PATH']}"}
    if line.startswith("brickctl serve"):
        assert box.start("sh", "-c", f"exec 2>&1 {line}", **variables).stdout.readline().startswith(b"brick")
    elif line.partition("#")[0].strip() == "brickctl top":
        watch(box, "brickctl top", installed)
    else:
        def runs():
            return {(file, file.stat().st_mtime_ns) for file in box.folder.glob("*.pb")}

        before = runs()
        result = box.run("bash", "-eo", "pipefail", "-c", line, **variables)
        assert result.returncode == ("exits with 1" in line), f"{line}\n{result.stdout}{result.stderr}"
        if re.search(r"(PRELOAD|INJECTION64_PATH)=", line) and "BRICK_COLLECTOR" not in line:
            assert runs() != before, f"it recorded nothing: {line}"
        assert "cannot be preloaded" not in result.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_every_command_works(box, installed, page):
    for line in commands(page):
        command = line.partition("#")[0].strip()
        if command in RUN_ELSEWHERE:
            assert (ROOT / RUN_ELSEWHERE[command]).exists()
        elif command not in THE_CHECKS_THEMSELVES:
            run_line(box, line, installed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_command_that_is_not_run_says_what_it_needs(page):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh" or re.search(r"^(\$ )?brickctl [a-z]", block, re.M):
            assert re.match(r"# (Needs a (GPU|cluster)|From a checkout)", block), block


@pytest.mark.parametrize("block", [block for page in PAGES for block in re.findall(
    r"^```sh\n(# From a checkout.*?)^```", page.read_text(), re.M | re.S)], ids=lambda block: block.split()[-1])
def test_the_commands_for_a_checkout_work(box, installed, block):
    for name, target in {"build": BUILD, "proto": ROOT / "proto"}.items():
        (box.folder / name).symlink_to(target)
    (box.folder / "app.cu").write_text(KERNEL)
    sets_up = "export PATH" in block
    result = box.run("sh", "-ec", block + "brickctl run -- ./app" * sets_up, LD_LIBRARY_PATH=None, TMPDIR=box.folder,
                     PATH=f"{NVCC.parent}:/usr/bin:/bin")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "VERDICT" in result.stderr or "format_version: 1" in result.stdout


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
    assert len(PAGES[1:]) <= 20
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
