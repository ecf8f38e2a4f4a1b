"""Ten minutes of threads and code that come and go, in all versions of Python at once."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from conftest import LIBRARY, Sandbox
from test_python_stacks import HOSTS, PYTHONS, assert_made_frames_are_right

SECONDS = int(os.environ.get("BRICK_SOAK_S", "600"))


def resident_mb(process):
    with open(f"/proc/{process.pid}/statm") as figures:
        return int(figures.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(folder, python):
    folder.mkdir()
    box = Sandbox(folder)
    try:
        process = box.start(python, "-B", HOSTS / "churn.py", SECONDS, CUDA_INJECTION64_PATH=LIBRARY)
        time.sleep(0.2 * SECONDS)
        early_mb = resident_mb(process)
        time.sleep(0.7 * SECONDS)
        late_mb = resident_mb(process)
        assert (*process.communicate(timeout=SECONDS), process.returncode) == (b"done []\n", b"", 0)
        # The ring has 32 MB, whose pages count once they have been used.
        assert late_mb < early_mb + 48
        assert box.report()["quality"]["dropped"] == 0
        assert_made_frames_are_right(box)
    finally:
        box.close()


def test_heavy_thread_churn_never_harms_the_host(tmp_path):
    with ThreadPoolExecutor(len(PYTHONS)) as pool:
        list(pool.map(soak, [tmp_path / str(i) for i in range(len(PYTHONS))], PYTHONS))
