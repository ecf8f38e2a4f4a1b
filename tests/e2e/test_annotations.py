"""<brick/brick.h>, and other clients of what it sends."""

import json
import os
import subprocess

import pytest
from conftest import BRICKCTL, DATA, DECODE, LIBRARY, NVCC, assert_clean, nvcc, wait_until, warnings
from snippets import INCLUDE, build, record, tensors

WARNINGS = "-Wall -Wextra -Wpedantic -Werror -Wconversion -Wshadow -Wundef -Wcast-qual -O2".split()
EVERY_CALL = """
#include <brick/brick.h>
int use(const float* x) {
  const size_t shape[] = {2, 2};
  const brick_work work = {1, 2, 3, BRICK_F16};
  const brick_span span = brick_span_begin("span", "text");
  brick_begin("a"), brick_begin_id(BRICK_ROPE), brick_begin_layer(1), brick_begin_work("b", work);
  brick_begin_tile("c", BRICK_MICRO, work), brick_end(), brick_mark("m", "text"), brick_span_text(span, "t");
  brick_set_position(1), brick_count("tokens", 1), brick_pause(), brick_resume(), brick_log_f32("x", x, 4);
  brick_log_device("x", x, BRICK_F32, 4, NULL), brick_span_end(span);
  brick_mark_tensor("m", NULL, brick_host_tensor("x", x, BRICK_F32, 2, shape));
  brick_span_tensor(span, brick_device_tensor("x", x, BRICK_F32, 2, shape, NULL));
#ifdef __cplusplus
  const brick::Brick a("a"), b(BRICK_LU, work);
  const brick::Layer layer(1);
  const brick::Tile tile("t", BRICK_MIDI, work);
  const brick::Pause pause;
  brick::Span("s").set_text("t");
#endif
  return brick_enabled();
}
"""


def bricks(report):
    return {tuple(brick["path"]): brick for brick in report["bricks"]}


def compiled(box, command, text, suffix="c"):
    source = box.folder / f"source.{suffix}"
    source.write_text(text)
    result = subprocess.run([*command, "-I", INCLUDE, "-c", source, "-o", box.folder / "source.o"],
                            capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return box.folder / "source.o"


@pytest.mark.parametrize("disable", [[], ["-DBRICK_DISABLE"]])
@pytest.mark.parametrize("suffix, command", [
    ("c", ["gcc", "-std=c99", "-Wstrict-prototypes", *WARNINGS]),
    ("cc", ["g++", "-std=c++11", *WARNINGS]),
    ("cc", ["g++", "-std=c++17", "-Wold-style-cast", *WARNINGS]),
    ("cu", [NVCC, "-std=c++17", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"])])
def test_the_header_compiles_cleanly(box, suffix, command, disable):
    compiled(box, command + disable, EVERY_CALL, suffix)
    compiled(box, command + disable, "#include <brick/brick.h>\nint unused;\n", suffix)


def test_disabled_it_compiles_to_nothing(box):
    def code(text):
        return box.run("objdump", "-dt", compiled(box, ["g++", "-O2", "-DBRICK_DISABLE"], text, "cc")).stdout
    assert code(EVERY_CALL) == code("int use(const float*) { return 0; }")


def test_it_agrees_with_the_real_nvtx_headers(box):
    same = {"CORE": "CB_MODULE_CORE", "DOMAINS": "CB_MODULE_CORE2", "MODULES": "CB_MODULE_SIZE",
            "MARK": "CBID_CORE_MarkA", "START": "CBID_CORE_RangeStartA", "END": "CBID_CORE_RangeEnd",
            "PUSH": "CBID_CORE_RangePushA", "POP": "CBID_CORE_RangePop", "SIGNED": "PAYLOAD_TYPE_INT64",
            "UNSIGNED": "PAYLOAD_TYPE_UNSIGNED_INT64", "DOMAIN_MARK": "CBID_CORE2_DomainMarkEx",
            "DOMAIN_CREATE": "CBID_CORE2_DomainCreateA"}
    checks = [f"(int)BRICK_DETAIL_{ours} == (int)NVTX_{theirs}" for ours, theirs in same.items()]
    checks += [f"offsetof(brick_detail_event, {ours}) == offsetof(nvtxEventAttributes_t, {theirs})" for ours, theirs in
               [("payload_type", "payloadType"), ("payload", "payload"), ("message_type", "messageType"),
                ("message", "message")]]
    checks += ["sizeof(brick_detail_event) == sizeof(nvtxEventAttributes_t)",
               "ours->struct_size == theirs->struct_size", "version->version == NVTX_VERSION",
               "version->struct_size == sizeof(*version)"]
    checks += [f"size(ours, {module}) == size(theirs, {module})" for module in range(1, 7)]
    source = box.folder / "check.c"
    source.write_text("""#include <assert.h>
        #include <brick/brick.h>
        #include <nvtx3/nvToolsExt.h>
        unsigned size(const NvtxExportTableCallbacks* from, int module) {
          NvtxFunctionTable table;
          unsigned count = 0;
          assert(from->GetModuleFunctionTable(module, &table, &count) && table[count - 1] && !table[count]);
          return count;
        }
        int main(void) {
          const NvtxExportTableCallbacks* ours = brick_detail_export_table(NVTX_ETID_CALLBACKS);
          const NvtxExportTableCallbacks* theirs = NVTX_VERSIONED_IDENTIFIER(nvtxGetExportTable)(NVTX_ETID_CALLBACKS);
          const NvtxExportTableVersionInfo* version = brick_detail_export_table(NVTX_ETID_VERSIONINFO);
        """ + "".join(f"assert({check});\n" for check in checks) + "}")
    result = box.run(nvcc(source, box.folder / "check", "-I", INCLUDE, "-cudart=none"))
    assert (result.returncode, result.stderr) == (0, "")


def test_with_no_profiler_it_does_nothing(box):
    program = build(box, 'brick_log_f32("x", (float*)8, 9); brick_end(); printf("%d", brick_enabled());')
    for variables in [{}, {"NVTX_INJECTION64_PATH": "/no/such.so"}, {"CUDA_INJECTION64_PATH": "libother.so"}]:
        assert box.run(program, **variables).stdout == "0"
    assert box.files() == ["app", "app.c"]
    assert box.run(program, CUDA_INJECTION64_PATH=LIBRARY).stdout == "1"
    assert [row["name"] for row in tensors(box)] == ["x"]


def test_each_standard_brick_has_its_category(box):
    record(box, build(box, "for (int i = 0; i < BRICK_ID_COUNT; ++i) brick_begin_id(i), brick_end();"))
    names = {}
    for brick in box.report()["bricks"]:
        names.setdefault(brick["category"], set()).update(brick["path"])
    assert {category: " ".join(sorted(group)) for category, group in names.items()} == {
        "norm": "LayerNorm RmsNorm", "embedding": "Embedding LmHead", "sampling": "Sampling TopK TopP",
        "attention": "AttentionOutput AttentionScore AttentionSoftmax OutputProjection QkvProjection Rope",
        "ffn": "Activation DownProjection GateProjection SwiGLU UpProjection", "kv_cache": "KVCache",
        "sparse": "SpMM SpMV", "fft": "FFT", "solver": "LU QR SVD"}


def test_markers_spans_counters_and_positions(box):
    record(box, build(box, """
        brick_mark("plain", NULL);
        for (int position = 0; position < 50; ++position) {
          brick_set_position(position);
          brick_begin_layer(7);
          span = brick_span_begin("request", "queued");
          pthread_t thread;
          pthread_create(&thread, NULL, serve, NULL);
          pthread_join(thread, NULL);
          brick_span_end(span);
          brick_mark_tensor("sampled", "token name=42 \\xff", brick_host_tensor("p", &x, BRICK_F32, 0, NULL));
          brick_count("tokens out", 3);
          brick_end();
        }
        brick_count("debt", -5);
        brick_span_text((brick_span){77}, "lost");""", """
        brick_span span;
        const float x = 2;
        void* serve(void* none) {
          brick_span_text(span, "served");
          brick_span_tensor(span, brick_host_tensor("q", &x, BRICK_F32, 0, NULL));
          return none;
        }"""))
    report = box.report()
    assert_clean(report)
    assert {row["name"]: (row["is_span"], row["count"], row["last_text"], row["last_position"])
            for row in report["markers"]} == {
        "plain": (False, 1, None, None), "sampled": (False, 50, "token name=42 \ufffd", 49),
        "request": (True, 100, "served", None), "(a span that is not open)": (True, 1, "lost", 49)}
    tokens, debt = report["counters"]
    assert (tokens["name"], tokens["count"], tokens["total"]) == ("tokens out", 50, 150) and tokens["per_s"] > 0
    assert debt == {"name": "debt", "count": 1, "total": -5, "per_s": None}
    assert (report["totals"]["mark_count"], report["totals"]["tensor_count"]) == (51, 100)
    assert [(row["name"], row["marker"], row["path"], row["position"]) for row in tensors(box)] == [
        row for position in range(50)
        for row in [("q", "request", ["layer_7", "request"], None), ("p", "sampled", ["layer_7"], position)]]
    text = box.text("report")
    assert "tokens out" in text and "token name=42" in text and "100 logged" in text


def test_tiles_on_the_host_are_summed_in_host_time(box):
    record(box, build(box, """
        brick_begin_work("only elements", (brick_work){.elements = 7});
        brick_begin_tile("grid", BRICK_MACRO, (brick_work){64, 4000, 100});
        for (int i = 0; i < 4; ++i) brick_begin_tile("cell", BRICK_MICRO, (brick_work){i, 1000, 250 * i}), brick_end();
        brick_end(), brick_end();"""))
    report = box.report()
    assert {path: (brick["count"], brick["elements"]) for path, brick in bricks(report).items()} == {
        ("only elements",): (1, 7), ("only elements", "grid"): (1, 64), ("only elements", "grid", "cell"): (4, 6)}
    macro, midi, micro = report["roofline"]["tiles"]
    assert (macro["basis"], macro["samples"], macro["intensity"]) == ("declared", 1, 40)
    assert macro["mean_ns"] == bricks(report)["only elements", "grid"]["host_ns"]
    assert (midi["samples"], micro["samples"], micro["mean_bytes"]) == (0, 4, 375)
    assert "declared" in box.text("roofline") and "64 elements" in box.text("tree")


def test_the_live_view_adds_them_up(box):
    process = box.start(build(box, """
        for (int i = 0; i < 30; ++i) {
          brick_set_position(i), brick_begin_work("a", (brick_work){.elements = 5}), brick_count("tokens", 2);
          brick_mark("m", i < 29 ? "early" : "last"), brick_end(), usleep(100000);
        }
        getchar(), puts("done");"""), **box.injected({}))

    def whole():
        result = box.run(BRICKCTL, "top", "--once", "--json", "--window", "all")
        live = json.loads(result.stdout) if result.returncode == 0 else None
        return live if live and live["totals"]["range_count"] == 30 else None
    live = wait_until(whole)
    box.finish(process)
    assert live["markers"] == box.report()["markers"] and live["markers"][0]["last_text"] == "last"
    assert (live["counters"][0]["total"], live["bricks"][0]["elements"]) == (60, 150)


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return nvcc(DATA / "annotated.cu", tmp_path_factory.mktemp("cu") / "annotated", "-cudart=shared", "-I", INCLUDE)


@pytest.mark.parametrize("mode", ["direct", "graph"])
def test_declared_work_and_pauses_on_the_device(box, annotated, mode):
    result = box.run(annotated, mode, CUDA_INJECTION64_PATH=LIBRARY)
    assert (result.returncode, result.stdout, result.stderr) == (0, "0\n", "")
    report = box.report()
    assert [report["quality"][key] for key in ["dropped", "no_launch", "no_record"]] == [0, 0, 0]
    # Reading the tensors left no trace, and two of the five steps were paused.
    assert [report["totals"][key] for key in ["kernel_count", "memcpy_count", "sync_count"]] == [9, 1, 3]
    assert report["failures"] == []
    rows = {row["short_name"]: row for row in box.json("report", "--peak-tflops=1", "--peak-gbps=100")["intensity"]}
    assert {row["basis"] for row in rows.values()} == {"declared"}
    assert rows["scale"]["flops"] + rows["shift"]["flops"] == pytest.approx(6000)
    assert rows["scale"]["macro_intensity"] == pytest.approx(3) and rows["scale"]["bound"] is not None
    assert (rows["inner"]["midi_bytes"], rows["inner"]["macro_bytes"]) == (100, None)
    macro, midi, _ = report["roofline"]["tiles"]
    assert (macro["basis"], midi["basis"], midi["samples"], midi["intensity"]) == ("declared", "declared", 3, 8)
    assert midi["mean_ns"] == rows["inner"]["gpu_ns"] // 3
    rope = bricks(report)["step", "layer_0", "Rope"]
    assert (rope["elements"], rope["elements_per_s"]) == (300, pytest.approx(300e9 / rope["gpu_ns"]))
    assert {node["name"]: node["elements"] for node in box.json("tree", "--step", 1)["nodes"] if node["elements"]} == {
        "Rope": 100, "block": 10}
    assert "Rope  300 elements, " in box.text("tree")


def test_device_tensors_are_read_in_stream_order(box, annotated):
    box.run(annotated, CUDA_INJECTION64_PATH=LIBRARY)
    host, device, too_long, *stepped = tensors(box)
    assert {**device, "on_device": False, "occurrence": 0} == host and host["max"] == host["count"]
    assert "CUDA error 1" in too_long["skipped"]
    assert [(row["position"], row["skipped"] or row["head"][:3]) for row in stepped] == [
        (n, "capture was paused" if n in [1, 2] else [0, 0, 3]) for n in range(5)]


def test_a_stream_in_capture_is_not_read(box, annotated):
    box.run(annotated, "graph", CUDA_INJECTION64_PATH=LIBRARY)
    captured, other, legacy = tensors(box)[3:]
    assert captured["skipped"] == legacy["skipped"] == "its stream was being captured into a graph"
    assert (other["skipped"], other["head"]) == (None, [1, 2, 3, 4])
    assert "being captured" in box.text("compare")


def test_a_tensor_in_capture_is_no_occurrence(box, annotated):
    box.run(annotated, "graph", CUDA_INJECTION64_PATH=LIBRARY)
    assert [row["occurrence"] for row in tensors(box) if row["name"] == "x"] == [0, 1, 0]
    assert "But 5 tensors were not compared" in " ".join(box.text("compare", "run.pb", "run.pb").split())


def test_the_report_warns_that_reading_tensors_takes_time(box):
    for flags, is_warned in [(["--log"], True), ([], False)]:
        box.run(DECODE, "--tokens", 20, *flags, CUDA_INJECTION64_PATH=LIBRARY)
        assert ("Profile it without logging" in warnings(box.report())) == is_warned


def test_scoped_pauses_nest_and_leave_capture_as_it_was(box):
    source = box.folder / "app.cc"
    source.write_text("""#include <brick/brick.h>
        int main() {
          brick_mark("before", nullptr);
          { brick::Pause outer; { brick::Pause inner; } brick_mark("in the outer", nullptr); }
          brick_mark("between", nullptr);
          brick_pause();
          { brick::Pause again; }
          brick_mark("still paused", nullptr);
          brick_resume();
          brick_mark("after", nullptr);
        }""")
    subprocess.run(["g++", "-I", INCLUDE, source, "-o", box.folder / "app"], check=True)
    record(box, box.folder / "app")
    assert sorted(row["name"] for row in box.report()["markers"]) == [
        "(capture resumed)", "after", "before", "between"]


@pytest.mark.parametrize("mark, payload_type, warning", [
    ("count name=a", 3, "not an integer"), ("work flop=3", 0, "unknown field"), ("text span=x text=a", 0, "`span`")])
def test_a_doubtful_field_is_said(box, mark, payload_type, warning):
    record(box, build(box, f'brick_begin("a"), brick_detail_send("{mark}", {payload_type}, 1), brick_end();'))
    assert warning in warnings(box.report())


def test_malformed_marks_are_said_and_others_stay_markers(box):
    record(box, build(box, """
        const char* marks[] = {"position", "work flops=-1", "work level=huge", "count value=x", "tensor", "hello", "",
                               "tensor shape=2x name=a", "tensor dtype=u4 shape=1 name=b", "count value=0x10 name=c"};
        brick_begin("a");
        for (int i = 0; i < 10; ++i) brick_detail_send(marks[i], 0, 0);
        brick_end();"""))
    report = box.report()
    assert all(f"`{verb}` mark" in warnings(report) for verb in ["position", "work", "count"])
    assert sorted(row["name"] for row in report["markers"]) == ["", "hello"]
    assert [(row["name"], row["total"]) for row in report["counters"]] == [("c", 16)]
    assert [row["skipped"].split()[1] for row in tensors(box)] == ["shape", "shape", "dtype"]


@pytest.mark.skipif(not os.environ.get("BRICK_NVTX_PYTHON"), reason="there is no Python with the nvtx package")
def test_nvidias_python_package_is_a_client(box):
    (box.folder / "client.py").write_text("""
import array, nvtx

@nvtx.annotate("RmsNorm")
def normalize():
    nvtx.mark("work elements=12 flops=24 bytes=48", domain="brick")

x = array.array("f", [3, 4, 0, 0])
for position in range(3):
    nvtx.mark("position", payload=position, domain="brick")
    with nvtx.annotate("step"), nvtx.annotate("layer_0", domain="model", color="red"):
        normalize()
        span = nvtx.start_range("request")
        nvtx.mark("sampled é")
        nvtx.mark(f"text text=token {position}", domain="brick")
        nvtx.end_range(span)
        nvtx.mark("tensor dtype=f32 shape=2x2 name=x", payload=x.buffer_info()[0], domain="brick")
    nvtx.mark("count name=tokens", domain="brick")
""")
    result = box.run(BRICKCTL, "run", os.environ["BRICK_NVTX_PYTHON"], "client.py")
    assert result.returncode == 0, result.stderr
    report = box.report()
    assert_clean(report)
    assert {path: (brick["count"], brick["elements"]) for path, brick in bricks(report).items()} == {
        ("step",): (3, None), ("step", "layer_0"): (3, None), ("step", "layer_0", "RmsNorm"): (3, 36),
        ("step", "layer_0", "request"): (3, None)}
    assert report["markers"] == [
        {"name": "sampled é", "is_span": False, "count": 3, "last_text": "token 2", "last_position": 2}]
    assert report["counters"][0]["total"] == 3
    assert [(row["position"], row["shape"], row["l2"]) for row in tensors(box)] == [(n, [2, 2], 5) for n in range(3)]
