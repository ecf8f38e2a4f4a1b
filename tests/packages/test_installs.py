"""Each way to install brick, in a root of its own. scripts/check-packages prepares them, and runs this."""

import json
import os
import shutil
from pathlib import Path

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


def test_the_tarball_works_with_only_glibc() -> None:
    root = Root(WORK / "minimal", WORK / "example")
    root.add_glibc()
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
