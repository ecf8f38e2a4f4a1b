"""`brickctl source` leads from a kernel to the lines that define and launch it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import run_format
from conftest import BRICKCTL, DECODE, ROOT, line_of, nvcc

EXAMPLE = ROOT / "examples/decode.cu"


def lines(site):
    return [frame["line"] for frame in site["stack"]]


def calls_with_stacks(box):
    (stream,) = run_format.read(box.folder / "run.pb")
    return [call.path for call in stream.calls if call.stack and "Launch" in call.name]


@pytest.mark.parametrize("flags, sim", [((), ""), (("--graph",), ""), ((), "nested_own_id"),
                                        ((), "silent_nested_launch"), (("--graph",), "cloned_before_created")])
def test_the_example_leads_to_its_own_lines(box, flags, sim):
    box.decode(*flags, sim=sim)
    kernel = box.source("swiglu")
    assert (kernel["definition"]["file"], kernel["definition"]["line"]) == (
        str(EXAMPLE), line_of("void swiglu(", EXAMPLE))
    (site,) = kernel["sites"]
    assert [brick["path"] for brick in site["bricks"]] == [["step", f"layer_{i}", "SwiGLU"] for i in range(2)]
    assert {frame["file"] for frame in site["stack"]} == {str(EXAMPLE)}
    launch = line_of("swiglu<<<", EXAMPLE)
    assert lines(site)[:4] == [launch, line_of("    launch();", EXAMPLE), launch,
                               line_of("FeedForward(layers_[i])", EXAMPLE)]
    assert lines(site)[-1] == line_of("model.Capture()" if flags else "model.Step(", EXAMPLE)
    assert site["stack"][-1]["function"] == "main" and any(frame["inlined"] for frame in site["stack"])
    assert [line["number"] for line in site["stack"][0]["source"]] == [*range(launch - 3, launch + 4)]


def test_a_template_has_a_site_for_each_of_its_callers(box):
    box.decode()
    assert len(box.json("source", "gemv")["kernels"]) == 2
    sites = box.source("gemv<true>")["sites"]
    assert {tuple(lines(site)[:2]) for site in sites} == {
        (line_of("gemv<kResidual><<<", EXAMPLE), line_of(f'Brick("{name}"', EXAMPLE))
        for name in ("OutputProjection", "DownProjection")}


def test_the_text_needs_no_other_file(box):
    source = Path(shutil.copy(EXAMPLE, box.folder))
    program = nvcc(source, box.folder / "decode", "-g", "-lineinfo", "-cudart", "shared")
    box.decode(program=program)
    source.unlink()
    program.unlink()
    text = box.text("source", "rope", "--ptx")
    for statement in ("void rope(", "rope<<<"):
        assert f"> {line_of(statement, EXAMPLE):5} | " in text and statement in text
    after_source = text[text.index(f"// decode.cu:{line_of('const float a = ', EXAMPLE)}: const float a = "):]
    assert "ld.global.f32" in after_source[:after_source.index("\n//")]
    assert max(map(len, text[:text.index("\nPTX\n")].splitlines())) <= 100


def test_source_off_keeps_places_and_no_text(box):
    box.run(BRICKCTL, "run", "--source", "off", "--", DECODE, "--tokens", 1)
    (stream,) = run_format.read(box.folder / "run.pb")
    assert not stream.details.sources
    assert lines(box.source("rope")["sites"][0])[0] == line_of("rope<<<", EXAMPLE)


def test_stripped_code_shows_its_module_and_offset(box):
    subprocess.run(["strip", DECODE, "-o", box.folder / "bare"], check=True)
    box.decode(program=box.folder / "bare")
    stack = box.source("rope")["sites"][0]["stack"]
    assert {(frame["module"], frame["function"], frame["line"]) for frame in stack} == {
        (str(box.folder / "bare"), None, None)}
    found = subprocess.check_output(["addr2line", "-e", DECODE, *(hex(frame["offset"] - 1) for frame in stack), "-i"])
    assert f"decode.cu:{line_of('rope<<<', EXAMPLE)}" in found.decode()
    assert f"bare+{stack[0]['offset']:#x}" in box.text("source", "rope")


STEPS = " ".join(f"push:{step} push:layer_0 launch:a launch:a launch:b pop push:layer_1 launch:a pop pop"
                 for step in ("step_1", "step_2", "step_3"))


@pytest.mark.parametrize("mode, count", [(None, 12), ("all", 12), ("off", 0)])
def test_every_launch_has_its_stack(box, mode, count):
    box.profile(f"{STEPS} sync", BRICK_STACKS=mode)
    assert len(calls_with_stacks(box)) == count
    assert ("no launch stack" in box.text("source", "a")) == (mode == "off")


def event(category, name, start, duration, **arguments):
    return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": duration,
            "args": arguments}


@pytest.mark.parametrize("frames", [
    [event("python_function", "train.py(3): <module>", 0, 100), event("python_function", "gone.py(1): f", 1, 4),
     event("python_function", "model (v2).py(40): forward", 5, 50)],
    [event("Operator", "aten::mm", 6, 40, **{"Call stack": "model (v2).py(40): forward;train.py(3): <module>"})]])
def test_python_frames_of_a_pytorch_trace_are_stacks(box, frames):
    events = [event("cuda_runtime", "cudaLaunchKernel", 10, 5, correlation=1), *frames,
              event("kernel", "gemm", 20, 5, correlation=1, device=0, stream=7)]
    (box.folder / "trace.json").write_text(json.dumps({"traceEvents": events}))
    box.text("import", "trace.json")
    for arguments in (["gemm"], ["gemm", "trace.json"], ["trace.json", "gemm"]):
        (site,) = box.source(*arguments)["sites"]
        assert [(frame["function"], frame["file"], frame["line"], frame["python"]) for frame in site["stack"]] == [
            ("forward", "model (v2).py", 40, True), ("<module>", "train.py", 3, True)]


def test_a_name_that_matches_nothing_gets_suggestions(box):
    digest = box.decode()["kernels"][0]["ptx_hash"]
    assert box.source(digest[:8])["summary"]["ptx_hash"] == digest
    assert box.source("ARGMAX")["summary"]["short_name"] == "sample_argmax"
    result = box.run(BRICKCTL, "source", "softmax")
    assert (result.returncode, result.stdout) == (2, "") and "gemv<false>" in result.stderr
