"""--python and `import brick`, as far as they need no PyTorch."""

import json
import sys
import textwrap

import pytest

from conftest import BRICKCTL, BUILD, assert_clean, warnings
from made_up import GEMM, Trace, report_on

ANNOTATED = """
import array, brick

@brick.Brick("decorated")
def work():
    with brick.Layer(3), brick.Brick("Rope", elements=8, flops=24, bytes=64):
        brick.log("floats", array.array("f", [3, 4]))

brick.set_position(7)
work()
try:
    with brick.Brick("failing"):
        raise ValueError
except ValueError:
    brick.count("tokens", 5), brick.count("tokens", -2), brick.count("tokens")
brick.mark("checked", "all is well", tensor=memoryview(array.array("q", [6, 0, 8, 0]))[::2])
with brick.Span("request", "waiting") as span:
    span.set_text("served")
    span.log("bytes", memoryview(bytes([1, 2, 2, 4, 0, 0])).cast("B", (2, 3)))
with brick.Pause(), brick.Brick("unseen"):
    brick.count("tokens")
print(brick.enabled())
"""
LAUNCHES = """
import ctypes
driver, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
driver.cuInit(0)
driver.cuModuleGetFunction(ctypes.byref(kernel), None, b"k")
driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
driver.cuCtxSynchronize()
"""


def python(box, code, *flags, **variables):
    (box.folder / "program.py").write_text(textwrap.dedent(code))
    return box.run(BRICKCTL, "run", *flags, "--", sys.executable, "-B", "program.py", **variables)


def write(box, path, text):
    (box.folder / path).parent.mkdir(exist_ok=True, parents=True)
    (box.folder / path).write_text(text)


def test_the_module_gives_all_that_the_header_does(box):
    assert python(box, ANNOTATED, "--python").stdout == "True\n"
    report = box.report()
    assert_clean(report)
    assert {tuple(brick["path"]) for brick in report["bricks"]} == {
        ("decorated",), ("decorated", "layer_3"), ("decorated", "layer_3", "Rope"), ("failing",), ("request",)}
    assert [(row["name"], row["total"]) for row in report["counters"]] == [("tokens", 4)]
    assert {row["name"]: row["last_text"] for row in report["markers"]} == {
        "(capture resumed)": None, "checked": "all is well", "request": "served"}
    (rope,) = [node for node in box.json("tree")["nodes"] if node["name"] == "Rope"]
    assert rope["elements"] == 8
    assert [(t["name"], t["position"], t["shape"], t["l2"]) for t in box.json("compare", "run.pb")["tensors"]] == [
        ("floats", 7, [2], 5), ("checked", 7, [2], 10), ("bytes", 7, [2, 3], 5)]


@pytest.mark.parametrize("tool", [None, "missing.so", "libm.so.6"])
def test_it_does_nothing_with_no_profiler(box, tool):
    result = box.run(sys.executable, "-B", "-c", ANNOTATED, PYTHONPATH=BUILD / "python", NVTX_INJECTION64_PATH=tool)
    assert (result.stdout, result.stderr, box.files()) == ("False\n", "", [])


def test_the_programs_own_modules_are_not_hidden(box):
    write(box, "site/sitecustomize.py", "print('customized')\nOWN = True")
    write(box, "site/brick.py", "OWN = True")
    result = python(box, "import brick, sitecustomize; print(brick.OWN, sitecustomize.OWN)", "--python",
                    PYTHONPATH=box.folder / "site")
    assert result.stdout == "customized\nTrue True\n"


def test_nothing_heavy_is_loaded_before_torch(box):
    code = "import sys; print(*sys.modules)"
    added = set(python(box, code, "--python").stdout.split()) - set(python(box, code).stdout.split())
    assert {"_brick._startup"} <= added <= {"_brick", "_brick._startup", "__future__", "sitecustomize"}


def test_a_torch_that_cannot_be_traced_costs_one_line(box):
    write(box, "torch/__init__.py", "VALUE = 3")
    code = "import importlib.util; importlib.util.find_spec('torch'); import torch; print(torch.VALUE)"
    result = python(box, code, BRICK_PYTHON="on")
    assert (result.returncode, result.stdout, result.stderr.count("brick: PyTorch is not traced")) == (0, "3\n", 1)


def test_a_python_program_with_no_ranges_is_told_of_the_flag(box):
    assert "add --python" in python(box, "pass").stderr
    python(box, LAUNCHES)
    assert "brickctl run --python" in warnings(box.report())
    python(box, "import brick\nbrick.begin('own')" + LAUNCHES + "brick.end()", "--python")
    assert "--python" not in warnings(box.report())
    assert "--python" not in warnings(box.profile("launch:k sync"))


@pytest.mark.parametrize("flags, variables, word", [
    (["--python=all"], {}, "--python"), ([], {"BRICK_PYTHON": "yes"}, "--python"),
    (["--python=ops", "--tensors", "mlp"], {}, "--tensors")])
def test_bad_settings_are_refused(box, flags, variables, word):
    result = python(box, "print('ran')", *flags, **variables)
    assert (result.returncode, result.stdout, word in result.stderr) == (2, "", True)


def test_the_flag_takes_no_word_of_the_command(box):
    result = box.run(BRICKCTL, "run", "--python", "printenv", "BRICK_PYTHON", BRICK_PYTHON="off")
    assert result.stdout == "on\n"


def module_of(path):
    return lambda batch: str({"Module": path, "TrainableParams": {"weight": [8, 8]}, "Inputs": [[batch, 8]]})


MEGATRON = "megatron.core.transformer.transformer_layer._forward_mlp.mlp"


@pytest.mark.parametrize("step, inner, steps, part", [
    (lambda n: f"execute_context_{n % 2}({n * 9})_generation_{n}({n})", module_of("model.layers.1.mlp"),
     ["execute_context_generation"], "model.layers.1.mlp"),
    (lambda n: "gpu_model_runner: forward", module_of("model.layers.1.mlp"),
     ["gpu_model_runner: forward"], "model.layers.1.mlp"),
    (lambda n: f"step[DECODE bs={n}]" if n else "step[EXTEND bs=2 toks=512]", module_of("model.model.layers.1.mlp"),
     ["step[DECODE]", "step[EXTEND]"], "model.model.layers.1.mlp"),
    (lambda n: f"[Executor] _forward_step {n}: 0 ctx reqs, 0 ctx tokens, {n} gen reqs", lambda n: "mlp",
     ["[Executor] _forward_step"], "mlp"),
    (lambda n: f"[Executor] _forward_step: {n} ctx reqs, 3 gen reqs", lambda n: "mlp",
     ["[Executor] _forward_step"], "mlp"),
    (lambda n: "megatron.training.training.train_step", lambda n: MEGATRON,
     ["megatron.training.training.train_step"], MEGATRON),
], ids=["vllm", "vllm_scopes", "sglang", "tensorrt_llm", "older_tensorrt_llm", "megatron"])
def test_the_ranges_of_frameworks_fold(box, step, inner, steps, part):
    trace = Trace()
    for number in range(5):
        with trace.range(step(number)):
            trace.host(1)  # Ranges with the same start and end would not say which is inside.
            with trace.range(inner(number)):
                trace.kernel(GEMM, 100)
                trace.sync()
        trace.host(1)
    report = report_on(box, trace)
    assert (report["steps"]["count"], report["steps"]["source"]) == (5, "ranges"), json.dumps(report["steps"])
    assert sorted((brick["path"], brick["category"]) for brick in report["bricks"] if brick["kernels"]) == [
        ([name, part], "ffn") for name in steps]
