"""Small C programs that use <brick/brick.h>, and no CUDA."""

import subprocess

from conftest import BRICKCTL, ROOT

INCLUDE = ROOT / "inject/include"
PRELUDE = """
#define _GNU_SOURCE
#include <brick/brick.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
"""


def build(box, body, before="", name="app"):
    source = box.folder / f"{name}.c"
    source.write_text(f"{PRELUDE}{before}\nint main(int argc, char** argv) {{\n{body}\nreturn 0;\n}}\n")
    subprocess.run(["gcc", "-std=c99", "-O1", "-I", INCLUDE, source, "-o", box.folder / name, "-lm"], check=True)
    return box.folder / name


def record(box, *command, output="run.pb", **variables):
    """With no CUDA libraries in reach."""
    result = box.run(*command, **box.injected({"BRICK_OUTPUT": output, "LD_LIBRARY_PATH": None, **variables}))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def tensors(box, file="run.pb"):
    return box.json("compare", file)["tensors"]


def compare(box, *arguments):
    return box.run(BRICKCTL, "compare", *arguments)
