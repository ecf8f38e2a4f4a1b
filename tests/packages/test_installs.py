"""Each way to install brick, in a root of its own. scripts/check-packages prepares them, and runs this."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from roots import EXAMPLE, Root, check_tarball

WORK = Path(os.environ["BRICK_CHECK_FOLDER"])
COMMIT = os.environ["BRICK_CHECK_COMMIT"]

MARKS = """
import brick
with brick.Brick("from_python"):
    pass
"""


def check_install(root: Root, prefix: str) -> None:
    assert f"(commit {COMMIT}," in root.text("brickctl", "--version")
    root.assert_injection_works("brickctl", "libbrick.so", "bare.pb")
    root.text("brickctl", "run", "--", *EXAMPLE, LD_LIBRARY_PATH="/app")
    root.assert_profiled("brickctl", "run.pb")
    injection = root.doctor("brickctl")["injection"]
    assert (injection["status"], injection["path"]) == ("ok", f"{prefix}/lib/libbrick.so")

    root.text("python3", "-c", MARKS, CUDA_INJECTION64_PATH="libbrick.so", BRICK_OUTPUT="python.pb")
    report = json.loads(root.text("brickctl", "report", "python.pb", "--json"))
    assert [brick["path"] for brick in report["bricks"]] == [["from_python"]]

    (root.folder / "work/CMakeLists.txt").write_text(
        'cmake_minimum_required(VERSION 3.22)\nproject(user NONE)\nfind_package(brick REQUIRED)\n'
        'get_target_property(found brick::library LOCATION)\nmessage(STATUS "${found}")\n')
    assert f"-- {prefix}/lib/libbrick.so\n" in root.text("cmake", "-B", "build", "-DCMAKE_MAKE_PROGRAM=true")


def test_the_checkout_and_its_build_are_gone() -> None:
    assert (WORK / "packages").exists() and not (WORK / "source").exists()


def test_the_tarball_works_with_only_glibc_2_28() -> None:
    root = Root(WORK / "minimal", WORK / "example")
    root.add_old_glibc()
    (tarball,) = WORK.glob("packages/*.tar.gz")
    check_tarball(root, tarball)


def test_the_deb_installs_works_and_is_removed() -> None:
    root = Root(WORK / "deb", WORK / "example")
    (deb,) = WORK.glob("packages/*.deb")
    shutil.copy(deb, root.folder / "tmp/brick.deb")
    root.text("dpkg", "--install", "/tmp/brick.deb", user=0)
    check_install(root, "/usr")
    root.text("python3", "-c", "import brick", user=0)
    root.text("dpkg", "--remove", "brick", user=0)
    assert list((root.folder / "usr").rglob("*brick*")) == []


def test_a_build_from_git_works_once_installed() -> None:
    check_install(Root(WORK / "installed", WORK / "example"), "/usr/local")


@pytest.mark.parametrize("folder", ["packages", "from-git"])
def test_a_wheel_works_in_a_plain_virtual_environment(folder: str) -> None:
    root = Root(WORK / f"venv-{folder}", WORK / "example")
    (wheel,) = WORK.glob(f"{folder}/*.whl")
    assert ("py3-none-manylinux_2_28_" in wheel.name) == (folder == "packages")
    shutil.copy(wheel, root.folder / "tmp")
    root.text("python3", "-m", "venv", "my venv")
    path = "/work/my venv/bin:/usr/bin:/bin"
    root.text("pip", "install", "--no-index", f"/tmp/{wheel.name}", PATH=path)
    brickctl, library = "/work/my venv/bin/brickctl", "/work/my venv/lib/libbrick.so"
    assert f"(commit {COMMIT}," in root.text(brickctl, "--version")
    assert root.text("brickctl", "--library", PATH=path) == library + "\n"
    root.assert_injection_works(brickctl, library, "injected.pb")
    root.text("brickctl", "run", "--", *EXAMPLE, LD_LIBRARY_PATH="/app", PATH=path)
    root.assert_profiled(brickctl, "run.pb")
    assert root.doctor(brickctl)["library"]["status"] == "ok"

    root.text("brickctl", "run", "-o", "python.pb", "--", "python", "-c", MARKS, PATH=path)
    read = "import brick; print(brick.read('python.pb').report['bricks'][0]['path'])"
    assert root.text("/work/my venv/bin/python", "-c", read) == "['from_python']\n"
    assert (root.folder / "work/my venv/include/brick/brick.h").exists()

    root.text("pip", "uninstall", "--yes", "brick", PATH=path)
    assert [file for file in (root.folder / "work/my venv").rglob("*brick*") if file.is_file()] == []


def test_pip_builds_the_same_files_from_git_and_from_a_checkout() -> None:
    def files(folder: str) -> set[str]:
        (wheel,) = WORK.glob(f"{folder}/*.whl")
        return {name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/") and "sboms" not in name}

    assert files("from-git") == files("packages")
    brickctl = WORK / "builder/bin/brickctl"
    result = subprocess.run([brickctl, "run", "--", WORK / "example/examples/decode", "--tokens", "3"], text=True,
                            env={"LD_LIBRARY_PATH": str(WORK / "example/sim"), "XDG_RUNTIME_DIR": str(WORK)},
                            cwd=WORK, capture_output=True, check=True)
    assert "144 kernels" in result.stderr
