"""`cmake --install` and the packages of this build. scripts/check-packages also installs them in whole systems."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import roots
from conftest import BUILD, DECODE, ROOT, Sandbox

FILES = {"bin/brickctl", "lib/libbrick.so", "include/brick/brick.h", "lib/cmake/brick/brickConfig.cmake",
         "lib/python3/dist-packages/brick/__init__.py", "lib/python3/dist-packages/brick/_torch/loop.py",
         "share/man/man1/brickctl.1", "share/bash-completion/completions/brickctl", "share/brick/proto/run.proto",
         "share/doc/brick/LICENSE", "share/doc/brick/copyright", "share/doc/brick/docs/install.md"}

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(brick 0.1 REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE brick::header)
add_custom_target(profile ALL COMMAND brick::brickctl run -o ../run.pb -- $<TARGET_FILE:app>
                  COMMAND test -f $<TARGET_FILE:brick::library>)
"""
PROGRAM = '#include <brick/brick.h>\nint main(void) { brick_begin("from_c"); brick_end(); return 0; }\n'


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("packages")
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It has moved since it was installed."""
    folder = tmp_path_factory.mktemp("prefix")
    said = output("cmake", "--install", BUILD, "--prefix", folder / "first place")
    assert f"add {folder}/first place/lib to LD_LIBRARY_PATH" in said
    assert f"add {folder}/first place/lib/python3/dist-packages to PYTHONPATH" in said
    return (folder / "first place").rename(folder / "second place")


def test_the_tarball_and_the_deb_hold_the_same_files_for_every_user(packages: Path, tmp_path: Path) -> None:
    (tarball,), (deb,) = packages.glob("*.tar.gz"), packages.glob("*.deb")
    with open(tmp_path / "deb.tar", "wb") as data:
        subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], stdout=data, check=True)
    listings = []
    for path, top in ((tarball, tarball.name.removesuffix(".tar.gz")), (tmp_path / "deb.tar", "./usr")):
        with tarfile.open(path) as archive:
            assert {member.mode for member in archive} == {0o644, 0o755}
            listings.append({member.name.removeprefix(top + "/") for member in archive if member.isfile()})
    assert listings[0] == listings[1] and FILES <= listings[0]
    assert output("dpkg-deb", "--field", deb, "Depends") == "libc6 (>= 2.28)\n"


def test_the_tarball_works_for_an_ordinary_user_with_only_glibc_2_28(packages: Path, tmp_path: Path) -> None:
    if not roots.can_enter() or not roots.OLD_GLIBC.exists():
        pytest.skip("it needs root, and the glibc that scripts/test fetches")
    root = roots.Root(tmp_path / "root", BUILD)
    root.add_old_glibc()
    (tarball,) = packages.glob("*.tar.gz")
    roots.check_tarball(root, tarball)


def test_the_bare_name_resolves_with_the_prefix_on_the_library_path(box: Sandbox, prefix: Path) -> None:
    report = box.decode(program=DECODE, CUDA_INJECTION64_PATH="libbrick.so", NVTX_INJECTION64_PATH=None,
                        LD_LIBRARY_PATH=f"{BUILD / 'sim'}:{prefix / 'lib'}")
    assert report["totals"]["kernel_count"] == roots.KERNEL_COUNT


def test_brickctl_prints_its_own_library(prefix: Path) -> None:
    assert output(prefix / "bin/brickctl", "--library") == f"{prefix}/lib/libbrick.so\n"


@pytest.mark.parametrize("flag, words", [
    ("-DCMAKE_FIND_ROOT_PATH=/nowhere;-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
     "apt-get install libgrpc++-dev libgrpc-dev"),
    ("-DBRICK_CUDA_ROOT=/nowhere", "cuda.h (of the package cuda-cudart-dev), cupti.h"),
    ("-DCMAKE_CXX_COMPILER=NOTFOUND", "apt-get install g++")])
def test_a_build_for_pip_names_the_packages_that_it_lacks(tmp_path: Path, flag: str, words: str) -> None:
    result = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DSKBUILD=2", *flag.split(";")],
                            capture_output=True, text=True, check=False)
    assert result.returncode != 0 and words in " ".join(result.stderr.split()), result.stderr


def test_a_cmake_project_finds_the_header_and_both_files(box: Sandbox, prefix: Path) -> None:
    (box.folder / "CMakeLists.txt").write_text(PROJECT)
    (box.folder / "app.c").write_text(PROGRAM)
    for command in (["-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"], ["--build", "out"]):
        result = box.run("cmake", *command, PATH=os.environ["PATH"])
        assert result.returncode == 0, result.stdout + result.stderr
    assert [brick["path"] for brick in box.report()["bricks"]] == [["from_c"]]


def test_the_installed_python_module_records(box: Sandbox, prefix: Path) -> None:
    result = box.run("python3", "-c", "import brick; brick.begin('from_python'); brick.end()",
                     PYTHONPATH=prefix / "lib/python3/dist-packages", NVTX_INJECTION64_PATH=prefix / "lib/libbrick.so")
    assert (result.returncode, result.stderr) == (0, "")
    assert [brick["path"] for brick in box.report()["bricks"]] == [["from_python"]]


def test_the_notices_cover_every_linked_archive(prefix: Path) -> None:
    notices = (prefix / "share/doc/brick/copyright").read_text()
    link = output("ninja", "-C", BUILD, "-t", "commands", "-s", "bin/brickctl")
    archives = set(re.findall(r"(?<=[ ,])/[^ ,]+\.a\b", link))
    assert len(archives) > 20
    owners = {line.split(": ")[0] for line in output("dpkg-query", "--search", *archives).splitlines()}
    sources = output("dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}\n", *owners).split()
    assert [source for source in sources if f"\n{source}\n" not in notices] == []
    assert "MISSING NOTICE" not in notices and "GNU LESSER GENERAL PUBLIC LICENSE" in notices


def test_an_archive_of_unknown_origin_is_marked_in_the_notices(tmp_path: Path) -> None:
    (tmp_path / "libown.a").touch()
    for header in ("cuda_occupancy.h", "cupti.h", "nvtx3/nvToolsExt.h"):
        (tmp_path / header).parent.mkdir(exist_ok=True)
        (tmp_path / header).write_text("/* A notice. */")
    output("cmake", f"-DFILES={tmp_path}/libown.a", f"-DCUDA_INCLUDES={tmp_path}", f"-DOUTPUT={tmp_path}/copyright",
           "-P", ROOT / "cmake/notices.cmake")
    assert f"\nMISSING NOTICE: {tmp_path}/libown.a\n" in (tmp_path / "copyright").read_text()


def test_the_version_follows_the_commit_and_is_unknown_outside_git(tmp_path: Path) -> None:
    source, generated = tmp_path / "source", tmp_path / "version.cc"

    def commit_in(folder: Path) -> str:
        output("cmake", f"-DROOT={folder}", "-DVERSION=1.2.3", f"-DOUTPUT={generated}", "-P",
               ROOT / "cmake/version.cmake")
        (value,) = re.findall(r"Commit\(\) \{ return (.*); \}", generated.read_text())
        return str(value)

    def git(*words: str) -> str:
        return output("git", "-C", source, "-c", "user.name=test", "-c", "user.email=", *words).strip()

    (source / "inside").mkdir(parents=True)
    (source / "file").touch()
    git("init", "--quiet")
    git("add", "file")
    for _ in range(2):
        git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--no-verify", "-m", "Change")
        assert commit_in(source) == f'"{git("rev-parse", "--short=12", "HEAD")}"'
    written_ns = generated.stat().st_mtime_ns
    commit_in(source)
    assert generated.stat().st_mtime_ns == written_ns
    (source / "file").write_text("changed")
    assert commit_in(source).endswith('-dirty"')
    assert commit_in(source / "inside") == "nullptr"
    shutil.rmtree(source / ".git")
    assert commit_in(source) == "nullptr"
