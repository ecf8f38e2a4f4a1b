"""What torch.compile saves under --python loads without brick, and the other way round. It takes PyTorch 2.14."""

import os

import pytest

from conftest import BRICKCTL, DATA


def run(box, mode, action):
    start = [BRICKCTL, "run", f"--python={mode}", "--"] if mode else []
    result = box.run(*start, os.environ["BRICK_NEWEST_TORCH_PYTHON"], DATA / "torch/ahead_of_time.py", action, "saved",
                     OMP_NUM_THREADS=1, PYTHONDONTWRITEBYTECODE=1)
    assert (result.returncode, result.stdout) == (0, "True\n") and "brick: " not in result.stderr, result.stderr


@pytest.mark.parametrize("mode", ["on", "ops"])
def test_one_saved_under_brick_loads_without_it(box, mode):
    run(box, mode, "save")
    run(box, None, "load")


def test_one_saved_without_brick_loads_under_it(box):
    run(box, None, "save")
    for mode in ("on", "ops"):
        run(box, mode, "load")
