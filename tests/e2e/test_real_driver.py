"""NVIDIA's own user-mode driver, with no kernel module. It injects brick, and then cuInit fails."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import BRICKCTL, LIBRARY, TIMEOUT, nvcc, warnings

DRIVER = os.environ.get("BRICK_REAL_DRIVER")
CUPTI = os.environ.get("BRICK_REAL_CUPTI")
NOBODY = 65534
SOURCE = """
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <cstdio>
int main() {
  auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"));
  std::printf("%d\\n", init(0));
  nvtxRangePushA("after");
  nvtxRangePop();
}"""

pytestmark = [pytest.mark.skipif(not (DRIVER and CUPTI), reason="scripts/test has not fetched NVIDIA's driver"),
              pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has the kernel module")]


@pytest.fixture(scope="module")
def folder():
    """With copies of all that is needed, as the checkout may be closed to other users."""
    with tempfile.TemporaryDirectory(prefix="brick-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        driver = Path(DRIVER, "libcuda.so.1").resolve()
        for source, copy in ((BRICKCTL, "bin/brickctl"), (LIBRARY, "lib/libbrick.so"), (CUPTI, "lib/libcupti.so.13"),
                             (driver, f"lib/{driver.name}")):
            (folder / copy).parent.mkdir(exist_ok=True)
            shutil.copy(source, folder / copy)
        (folder / "lib/libcuda.so.1").symlink_to(driver.name)
        (folder / "program.cc").write_text(SOURCE)
        nvcc(folder / "program.cc", folder / "program", "-cudart=none", "-ldl")
        yield folder


def run(folder, **variables):
    # For root, the driver would try to load the kernel module and make device files.
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    return subprocess.run([folder / "program"], cwd=folder, text=True, capture_output=True, timeout=TIMEOUT, **user,
                          env={"LD_LIBRARY_PATH": str(folder / "lib"), "XDG_RUNTIME_DIR": str(folder), **variables})


@pytest.mark.parametrize("variable", ["CUDA_INJECTION64_PATH", "LD_PRELOAD"])
def test_brick_is_injected_blames_the_missing_module_and_goes_on_with_nvtx(box, folder, variable):
    result = run(folder, **{variable: str(folder / "lib/libbrick.so")}, BRICK_OUTPUT=f"{variable}.pb")
    assert (result.returncode, result.stdout) == (0, run(folder).stdout)
    (line,) = result.stderr.splitlines()
    assert "kernel module" in line and "version" not in line
    report = box.report(folder / f"{variable}.pb")
    assert [brick["path"] for brick in report["bricks"]] == [["after"]] and "kernel module" in warnings(report)
