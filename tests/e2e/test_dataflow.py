"""`brickctl dataflow`: the graph of a step, from the addresses that its work reads and writes."""

import functools
import json
import shutil
import subprocess
from collections import Counter

import pytest

from conftest import BRICKCTL, BUILD, DATA, DECODE, assert_clean, nvcc

ROW = 4096  # The bytes of most buffers in dataflow.cu.


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataflow")

    @functools.cache
    def built(code="compute_90"):
        return nvcc(DATA / "dataflow.cu", folder / code, "-cudart=shared", f"-gencode=arch=compute_90,code={code}",
                    f"-L{BUILD / 'sim'}", "-lcuda")
    return built


def record(box, *command):
    result = box.run(BRICKCTL, "run", "--dataflow", "--", *command)
    assert result.returncode == 0, result.stderr


def graph_of(box, program, name, *flags):
    record(box, program, name)
    return box.json("dataflow", *(flags or ["--whole-run"]))


def names(graph):
    """Each node's innermost brick, numbered if it comes again."""
    seen = Counter()
    found = []
    for node in graph["nodes"]:
        name = node["type"] if node["type"] in ("input", "output") else node["path"][-1]
        seen[name] += name != node["type"]
        found.append(name + (str(seen[name]) if seen[name] > 1 else ""))
    return found


def edges(graph):
    """The basis is left out where it is exact."""
    name = names(graph)
    return Counter((name[edge["from"]], name[edge["to"]], edge["bytes"], *{edge["basis"]} - {"exact"})
                   for edge in graph["edges"])


def by_name(graph):
    return dict(zip(names(graph), graph["nodes"]))


def layer(is_graph, tokens, position):
    """What examples/decode.cu implies. The cache's row is loaded, and in a graph so is its length."""
    vector, hidden, cache = 256 * 4, 768 * 4, tokens * 256 * 4
    past = cache if is_graph else (position + 1) * vector
    query = ("Rope", "Attention", vector, *["conditional"] * is_graph)
    return Counter([
        ("input", "RmsNorm", vector), ("input", "RmsNorm", vector),
        ("RmsNorm", "QkvProjection", vector), ("input", "QkvProjection", 768 * vector),
        ("QkvProjection", "Rope", 2 * vector), ("input", "Rope", 4),
        ("Rope", "KVCache", vector), ("QkvProjection", "KVCache", vector), ("input", "KVCache", 4),
        query, *[("input", "Attention", 4)] * is_graph,
        *[("KVCache", "Attention", past, "pointer")] * 2,
        *[("input", "Attention", past, "pointer" if is_graph else "conditional")] * 2,
        *[("KVCache", "output", cache if is_graph else past + vector, "pointer")] * 2,
        ("Attention", "OutputProjection", vector), ("input", "OutputProjection", vector),
        ("input", "OutputProjection", 256 * vector),
        ("OutputProjection", "RmsNorm2", vector), ("input", "RmsNorm2", vector),
        ("RmsNorm2", "GateProjection", vector), ("input", "GateProjection", 768 * vector),
        ("RmsNorm2", "UpProjection", vector), ("input", "UpProjection", 768 * vector),
        ("GateProjection", "SwiGLU", hidden), ("UpProjection", "SwiGLU", hidden),
        ("SwiGLU", "DownProjection", hidden), ("OutputProjection", "DownProjection", vector),
        ("input", "DownProjection", 256 * hidden), ("DownProjection", "output", vector)])


@pytest.mark.parametrize("flags", [[], ["--graph"]])
def test_a_layer_of_the_example_is_what_its_source_implies(box, flags):
    # Past the 64 sets of arguments that are kept by default.
    record(box, DECODE, "--tokens", 80, "--layers", 3, *flags)
    graph = box.json("dataflow", "--focus", "layer_1", "--step", 70)
    assert edges(graph) == layer(bool(flags), 80, 70)
    nodes = by_name(graph)
    assert {name for name in nodes if nodes[name]["in_place"]} == {"Rope", "OutputProjection", "SwiGLU",
                                                                   "DownProjection"}
    assert {(names(graph)[edge["from"]], edge["offset"]) for edge in graph["edges"]
            if edge["to"] == nodes["KVCache"]["id"]} == {("Rope", 1024), ("QkvProjection", 2048), ("input", 4)}
    assert {tuple(found["kernels"]) for found in graph["findings"]} == {("rmsnorm", "gemv<false>"),
                                                                        ("gemv<false>", "swiglu")}
    assert "addresses depend on loaded data" in nodes["KVCache"]["reason"]
    assert {(node["type"], node["outside"], *node["path"][1:]) for node in graph["nodes"] if node["outside"]} == {
        ("input", "gemv<true>", "layer_0", "DownProjection"), ("output", "rmsnorm", "layer_2", "RmsNorm"),
        ("output", "attention", "layer_1", "Attention")}


@pytest.mark.parametrize("flags", [[], ["--graph"]])
def test_a_whole_step_hands_its_token_to_the_host_and_to_the_next(box, flags):
    assert_clean(box.decode(*flags, BRICK_DATAFLOW="on", BRICK_ARGS="off"))
    graph = box.json("dataflow")
    assert (graph["step"], graph["step_count"], graph["warnings"]) == (1, 3, [])
    assert {edge[:3] for edge in edges(graph)} >= {("Sampling", "step", 4), ("step", "output", 4),
                                                   ("Sampling", "output", 4), ("LmHead", "Sampling", 8192)}
    assert {node["outside"] for node in graph["nodes"]} == {None, "embed", "rope", "attention"}


@pytest.mark.parametrize("flags", [[], ["--graph"]])
def test_logged_tensors_name_their_edges_and_add_none(box, flags):
    record(box, DECODE, "--tokens", 4, "--layers", 3, "--log", *flags)
    graph = box.json("dataflow", "--focus", "layer_1", "--step", 2)
    assert edges(graph) == layer(bool(flags), 4, 2)
    name = names(graph)
    assert {(name[edge["from"]], name[edge["to"]], edge["name"], edge["dtype"], *edge["shape"])
            for edge in graph["edges"] if edge["name"]} == {
        ("input", "RmsNorm", "layer_0.output", "f32", 256), ("input", "OutputProjection", "layer_0.output", "f32", 256),
        # It is logged after the rotation, so it is not what that reads.
        ("Rope", "KVCache", "layer_1.qkv", "f32", 768), ("QkvProjection", "KVCache", "layer_1.qkv", "f32", 768),
        ("Rope", "Attention", "layer_1.qkv", "f32", 768),
        ("Attention", "OutputProjection", "layer_1.attention", "f32", 256),
        ("SwiGLU", "DownProjection", "layer_1.hidden", "f32", 768),
        ("DownProjection", "output", "layer_1.output", "f32", 256)}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_it(box):
    record(box, DECODE, "--tokens", 3, "--layers", 2)
    graph = box.json("dataflow", "--focus", "layer_0")
    drawn = subprocess.run(["dot", "-Tsvg"], input=box.text("dataflow", "--focus", "layer_0", "--dot"), text=True,
                           capture_output=True, check=True)
    assert drawn.stderr == ""
    assert (drawn.stdout.count('class="node"'), drawn.stdout.count('class="edge"')) == (
        len(graph["nodes"]), len(graph["edges"]))


@pytest.mark.parametrize("name, expected", [
    ("pool", [("a", "c", ROW), ("b", "d", ROW), ("c", "d", ROW), ("d", "output", ROW)]),
    ("columns", [("first", "read_first", 4 << 20), ("first", "read_all", 4 << 20), ("second", "read_all", 4 << 20),
                 ("input", "read_all", 4 << 20), ("read_all", "output", 12 << 20)]),
    ("overwrites", [("all", "in_place", 40), ("middle", "in_place", 160), ("read_back", "output", ROW),
                    *[(writer, reader, size) for reader in ("read", "read_back")
                      for writer, size in (("in_place", 200), ("middle", 240), ("all", ROW - 440))]]),
    ("transfers", [("input", "up", 400), ("up", "scale", 400), ("clear", "scale", ROW - 400), ("scale", "across", 4000),
                   ("across", "down", 40), ("down", "output", 40)]),
    ("pitched", [("left", "cut", 80), ("right", "cut", 320), ("cut", "read", 400), ("read", "output", 400)]),
    ("data", [("table", "gather", ROW, "pointer"), ("index", "gather", ROW), ("index", "scatter", ROW),
              ("scatter", "read", ROW, "pointer"), ("gather", "read", ROW, "conditional"), ("index", "mask", ROW),
              ("mask", "read_masked", ROW, "conditional"), ("read", "read_masked", ROW, "conditional"),
              ("read_masked", "output", ROW)]),
    ("length", [("x", "dot", ROW, "pointer"), ("first_row", "dot", 512, "conditional"), ("input", "dot", 4),
                ("second_row", "output", 512), ("dot", "output", 512)]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_each_byte_comes_from_its_last_writer(box, program, name, expected):
    assert edges(graph_of(box, program(), name)) == Counter(expected)


def test_a_freed_address_has_no_writer(box, program):
    assert edges(graph_of(box, program(), "reuse")) == Counter([("input", "new", 256), ("new", "output", 256)])


def test_nodes_that_are_built_and_changed_by_hand(box, program):
    assert edges(graph_of(box, program(), "graph", "--step", 0)) == Counter([
        ("clear", "move", ROW), ("clear", "output", ROW), ("move", "output", ROW)])
    assert edges(box.json("dataflow", "--step", 1)) == Counter([
        ("input", "move", ROW), ("clear", "output", ROW), ("move", "output", ROW)])


def test_what_the_code_does_not_show_is_said(box, program):
    graph = graph_of(box, program(), "unseen")
    assert ("x", "spin", ROW, "pointer") in edges(graph)
    nodes = by_name(graph)
    assert "time allowed" in nodes["spin"]["reason"]
    assert "not among its arguments" in nodes["indirect"]["reason"] and "__device__" in nodes["indirect"]["reason"]


def test_without_ptx_the_direction_is_uncertain(box, program):
    graph = graph_of(box, program("sm_90"), "pool")
    assert {edge["basis"] for edge in graph["edges"]} == {"uncertain"}
    assert {edge[:3] for edge in edges(graph) if edge[0] != "input"} == {
        ("a", "c", ROW), ("b", "d", ROW), ("c", "d", ROW), ("d", "output", ROW)}
    assert all("no PTX" in node["reason"] for node in graph["nodes"] if node["type"] == "kernel")
    assert graph["findings"] == []
    assert "arrowhead=none" in box.text("dataflow", "--whole-run", "--dot")


def test_what_a_kernel_without_ptx_may_overwrite_is_uncertain(box):
    (box.folder / "app.cu").write_text("""
        __global__ void sum(float* x) { atomicAdd(x, 1); }
        int main() {
          float *x, host;
          cudaMalloc(&x, 4), cudaMemset(x, 0, 4);
          sum<<<1, 1>>>(x);
          cudaMemcpy(&host, x, 4, cudaMemcpyDeviceToHost);
        }""")
    record(box, nvcc(box.folder / "app.cu", box.folder / "app", "-cudart=shared",
                     "-gencode=arch=compute_90,code=sm_90"))
    text = box.text("dataflow", "--whole-run")
    assert text.count("<- 0 memset") == 2 and "conditional" not in text and "uncertain: a kernel has no PTX" in text


def test_a_chain_to_fuse_is_found_and_reported(box, program):
    graph = graph_of(box, program(), "chains", "--step", 2)
    (found,) = graph["findings"]
    (chain,) = found["chains"]
    assert [names(graph)[node] for node in chain["nodes"]] == ["first", "second", "third"]
    first, second, third = (graph["nodes"][node]["gpu_ns"] for node in chain["nodes"])
    assert (found["saves_bytes"], found["saves_ns"]) == (4 * ROW, pytest.approx(first / 2 + second + third / 3, abs=1))
    nodes = ", ".join(map(str, chain["nodes"]))
    assert f"Fusing scale -> scale -> add (nodes {nodes}) would save 16.4 kB" in box.text("dataflow")

    report = box.report()
    (reported,) = [finding for finding in report["findings"] if finding["id"] == found["id"]]
    # Whether the first step is warm-up depends on the machine's load.
    steps = report["steady"]["step_count"]
    saved = {4: "65.5 kB", 5: "81.9 kB"}[steps]
    assert "scale -> scale -> add" in reported["place"] and saved in reported["evidence"]
    assert reported["saves_at_most_ns"] >= steps * found["saves_ns"] and reported["predicted_step_ns"]
    assert box.run(BRICKCTL, "run", "--", program(), "chains").returncode == 0
    assert found["id"] not in [finding["id"] for finding in box.report()["findings"]]


def test_the_text(box, program):
    record(box, program(), "data")
    lines = [" ".join(line.split()) for line in box.text("dataflow", "--whole-run", "--focus", "gather").splitlines()]
    assert lines[0].startswith("WHOLE RUN, gather") and lines[1].startswith("0 gather gather")
    assert lines[2:5] == ["<- input A1 up to 4.10 kB pointer", "<- input A1+4096 4.10 kB",
                          "-> output A1+8192 up to 4.10 kB conditional"]
    assert lines[-1] == "gather: addresses depend on loaded data."


def test_a_process_can_be_chosen(box, program):
    record(box, "sh", "-c", f"{program()} pool; {program()} chains")
    first, second = sorted(box.report()["processes"], key=lambda process: process["step_count"] or 0)
    assert box.json("dataflow")["pid"] == second["pid"]
    assert names(box.json("dataflow", "--pid", first["pid"], "--whole-run"))[:4] == list("abcd")


@pytest.mark.parametrize("flags, message", [
    (["--step", 3], "steps 0 to 2"),
    (["--step", -1], "--step"),
    (["--step", 0, "--whole-run"], "excludes"),
    (["--step-name", "absent"], "no steps were found"),
    (["--focus", "absent"], "no brick or kernel"),
    (["--pid", 1], "no process 1"),
    (["--json", "--dot"], "excludes"),
    (["absent.pb"], "absent.pb"),
])
def test_bad_usage_is_one_line(box, flags, message):
    box.decode(BRICK_DATAFLOW="on")
    result = box.run(BRICKCTL, "dataflow", *flags)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_run_without_addresses_is_refused(box):
    box.decode()
    (box.folder / "trace.json").write_text(json.dumps({"traceEvents": [
        {"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 1, "pid": 0, "tid": 7, "args": {"stream": 7}}]}))
    for file in ("run.pb", "trace.json"):
        result = box.run(BRICKCTL, "dataflow", file)
        assert (result.returncode, result.stdout) == (2, "")
        assert "BRICK_DATAFLOW=on" in result.stderr
