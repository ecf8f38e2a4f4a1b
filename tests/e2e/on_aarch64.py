"""The aarch64 build under qemu-user, beside this machine's own. scripts/check-aarch64 prepares both, and runs this."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from conftest import BRICKCTL, BUILD, DATA, EMULATOR, LIBRARY, assert_clean
from test_traces import EXPECTED, TRACES

NATIVE = Path(os.environ["BRICK_NATIVE_BUILD"])
PAGE_BYTES = 65536
EXAMPLE = ["--tokens", "3", "--layers", "2"]


def test_the_emulated_machine_has_large_pages_and_signs_pointers():
    loader = Path(EMULATOR["QEMU_LD_PREFIX"]) / "lib/ld-linux-aarch64.so.1"
    lines = subprocess.run([loader, "--list-diagnostics"], capture_output=True, text=True, check=True).stdout.split()
    facts = dict(line.split("=", 1) for line in lines if "=" in line)
    has_pointer_authentication = 1 << 30
    assert int(facts["dl_pagesize"], 0) == PAGE_BYTES and int(facts["dl_hwcap"], 0) & has_pointer_authentication


@pytest.mark.parametrize("file", [BRICKCTL, LIBRARY], ids=lambda file: file.name)
def test_its_segments_can_be_mapped_with_large_pages(file):
    headers = subprocess.run(["readelf", "-lW", file], capture_output=True, text=True, check=True).stdout
    assert {int(line.split()[-1], 0) for line in headers.splitlines() if " LOAD " in line} == {PAGE_BYTES}


def test_the_unit_tests_pass():
    shards = len(os.sched_getaffinity(0))
    runs = [subprocess.Popen([BUILD / "tests/unit_tests", "--gtest_brief=1"],
                             env={**os.environ, "GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)})
            for shard in range(shards)]
    assert [run.wait() for run in runs] == [0] * shards


def assert_same(arm, native, where="report"):
    """Integers and texts are equal. Arm fuses a multiplication with an addition, which rounds once."""
    if isinstance(native, dict):
        assert arm.keys() == native.keys(), where
        for key in native:
            assert_same(arm[key], native[key], f"{where}.{key}")
    elif isinstance(native, list):
        assert len(arm) == len(native), where
        for index, pair in enumerate(zip(arm, native)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        assert arm == (pytest.approx(native) if isinstance(native, float) else native), where


def native_json(box, *arguments):
    result = box.run(NATIVE / "bin/brickctl", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("file", [DATA / "format_1/run.pb", *(TRACES / name for name in EXPECTED)],
                         ids=lambda file: file.name)
def test_both_builds_give_the_same_report(box, file):
    assert_same(box.json("report", file), native_json(box, "report", file))


def test_a_run_from_aarch64_is_read_alike_on_both(box):
    assert_clean(box.decode())
    assert_same(box.report(), native_json(box, "report", "run.pb"))


def test_stacks_with_signed_return_addresses_have_the_same_lines(box):
    def stacks(source):
        return sorted(([brick["path"] for brick in site["bricks"]],
                       [(frame["function"], frame["line"]) for frame in site["stack"]
                        if (frame["file"] or "").endswith("decode.cu")])
                      for kernel in source["kernels"] for site in kernel["sites"])

    box.decode()
    result = box.run(NATIVE / "bin/brickctl", "run", "-o", "native.pb", "--", NATIVE / "examples/decode", *EXAMPLE,
                     LD_LIBRARY_PATH=NATIVE / "sim", XDG_RUNTIME_DIR=box.folder)
    assert result.returncode == 0, result.stderr
    expected = stacks(native_json(box, "source", "gemv", "native.pb", "--all"))
    assert len(expected) > 5 and all(frames[-1][0] == "main" for _, frames in expected)
    assert stacks(box.json("source", "gemv", "--all")) == expected


def unpack_the_tarball(folder):
    (tarball,) = BUILD.glob("packages/*-linux-aarch64.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(folder)
    return next(folder.iterdir())


def install_the_wheel(folder):
    (wheel,) = BUILD.glob("packages/*-py3-none-manylinux_2_28_aarch64.whl")
    # pip takes only wheels whose name is for its own machine.
    any_machine = shutil.copy(wheel, folder.parent / wheel.name.replace("manylinux_2_28_aarch64", "any"))
    subprocess.run([BUILD.parent / ".toolkit/wheel/bin/pip", "install", "--quiet", "--no-index", f"--prefix={folder}",
                    any_machine], check=True)
    return folder


@pytest.mark.parametrize("install", [unpack_the_tarball, install_the_wheel])
def test_a_package_profiles_the_example_and_starts_on_glibc_2_28(box, install):
    brickctl = install(box.folder / "installed") / "bin/brickctl"
    # qemu-user cannot map a large page that reaches past the end of its file, as a stripped library's last does.
    small = {"QEMU_PAGESIZE": None}
    result = box.run(brickctl, "run", "--", BUILD / "examples/decode", *EXAMPLE, **small)
    assert result.returncode == 0 and "VERDICT" in result.stderr, result.stderr

    old = {"QEMU_LD_PREFIX": BUILD / "glibc-2.28", "LD_LIBRARY_PATH": None, **small}
    result = box.run(brickctl, "report", "--json", **old)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["totals"]["kernel_count"], report["steps"]["count"]) == (78, 3)
    checks = json.loads(box.run(brickctl, "doctor", "--json", **old).stdout)["checks"]
    passed = {check["name"] for check in checks if check["status"] == "ok"}
    assert {"library", "collector", "unwinder"} <= passed, checks
