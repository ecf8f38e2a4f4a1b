"""brickctl export."""

import gzip
import json
import os
import pty
import re
import signal
import subprocess

import pytest

import made_up
import test_nsys
from conftest import BRICKCTL, HOST, ROOT, kernels_by_brick, warnings
from exports import (assert_chrome_agrees, assert_database_agrees, assert_profiles_agree, chrome, export, folded,
                     own_ns, pprof, sql, top, total)
from snippets import build, record
from test_traces import EXPECTED, TRACES

FORMATS = ["chrome", "pprof", "folded", "sqlite"]
NAMES = ["</script><img src=x onerror=alert(1)>", "'); DROP TABLE work; --", 'say "a", \\"b": {"ph"}, \\',
         "two\nlines\tand \x1b[2J", "é 名前 🧱 \u2028", "ends in a number 12", "x" * 3000]


def assert_all_agree(box, file="run.pb"):
    report = box.report(file)
    assert_profiles_agree(box, report, file)
    assert_database_agrees(box, report, file)
    events = assert_chrome_agrees(box, report, file)
    assert box.report("out.chrome") == report
    return events


def trace(box, **options):
    return made_up.training(**options).write(box.folder / "trace.json").name


def assert_refused(result, text):
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert text in line


@pytest.mark.parametrize("flags", [["--log"], ["--graph"]])
def test_the_example_is_the_same_in_every_format(box, flags):
    box.decode(*flags, BRICK_DATAFLOW="on")
    events = assert_all_agree(box)
    kernels = [event for event in events if event.get("cat") == "kernel"]
    assert {kernel["args"]["correlation"] for kernel in kernels} <= {e["id"] for e in events if e["ph"] == "s"}
    assert not any(kernel["name"].startswith("_Z") for kernel in kernels)
    for command in (["tree"], ["roofline"], ["dataflow"], ["compare"], ["source", "rmsnorm"]):
        assert box.json(*command, "out.chrome") == box.json(*command, "run.pb")
    box.text("import", "out.chrome", "-o", "again.pb")
    assert box.report("again.pb") == box.report()


def test_stacks_stand_between_bricks_and_kernels(box):
    report = box.decode()
    lines = folded(export(box, "folded", "--by", "stack"))
    assert sum(lines.values()) == total(report, "ns")
    kernel_ns = sum(ns for path, ns in lines.items() if "main" in path and not path[-1].startswith(("copy", "memset")))
    assert kernel_ns == report["totals"]["kernel_ns"]
    profile = export(box, "pprof")
    assert "decode.cu:" in pprof(profile, "-top", "-lines")
    (attention,) = [row for row in report["categories"] if row["name"] == "attention"]
    rows = top(profile, "-unit=ns", "-tagfocus=category=attention")
    assert sum(own for own, _ in rows.values()) == attention["gpu_ns"]
    assert sql(export(box, "sqlite"), "SELECT count(DISTINCT kernel) FROM work JOIN frames USING (process, stack) "
                                      "WHERE function = 'main' AND file LIKE '%decode.cu'") == [
        (len(report["kernels"]),)]


@pytest.mark.parametrize("steps, sim", [
    ("push:a transfer copy_batch pop sync_every_way bad_launch orphan every_nvtx_call sync", "reverse_records"),
    ("start:a start:b launch:k end:a launch:k end:b requests:5 work:1:x:2 work:2:y:2 sync push:open", ""),
    ("malloc_async:a:1000 malloc_host:b:64 free_async:a device:1 launch:k timed:never_ends:100000", "devices=2"),
    ("push:a flood:100 sync flush launch:lost _exit:0", ""),
    ("push:no_cuda pop", "")])
def test_unusual_runs_are_too(box, steps, sim):
    box.run(BRICKCTL, "run", "--", HOST, *steps.split(), sim=sim)
    assert_all_agree(box)


def test_a_run_with_several_dictionaries_reads_back(box):
    report = box.profile("unique:70000 sync", sim="kernel_ns=1", BRICK_ON_FULL="wait")
    assert box.report(export(box, "chrome")) == report


def test_an_nsys_export_with_whole_graphs_is_too(box):
    assert_all_agree(box, test_nsys.export(box, test_nsys.tables()))


@pytest.mark.skipif(not EXPECTED, reason=f"no recorded traces in {TRACES}: set BRICK_TRACES")
@pytest.mark.parametrize("name", ["bert_h100_shapes.json.gz", "resnet50_v100_oldschema.json.gz",
                                  "alexnet_a100_syncs.json.gz", "nsys_h100_2gpu_nvtx.sqlite"])
def test_real_traces_are_too(box, name):
    assert_all_agree(box, TRACES / name)


def test_without_its_own_records_the_chrome_export_is_a_pytorch_trace(box):
    report = box.decode()
    document = json.loads(export(box, "chrome").read_text())
    for event in document["traceEvents"]:
        event.get("args", {}).pop("brick", None)
    (box.folder / "plain.json").write_text(json.dumps(document))
    plain = box.report("plain.json")
    assert plain["processes"][0]["source"] == "kineto"
    assert (kernels_by_brick(plain), own_ns(plain)) == (kernels_by_brick(report), own_ns(report))
    # A PyTorch trace has no native stacks.
    if report["steps"]["slowest"]:
        report["steps"]["slowest"]["sites"] = []
    for key in ("copies", "categories", "steps"):
        assert plain[key] == report[key]
    assert [(d["name"], d["busy_ns"]) for d in plain["devices"]] == [
        (d["name"], d["busy_ns"]) for d in report["devices"]]


def test_an_edited_or_cut_chrome_export_gives_what_it_holds(box):
    text = export(box, "chrome", file=trace(box)).read_text()
    document = json.loads(text)
    kernels = [event for event in document["traceEvents"] if event.get("cat") == "kernel"]
    document["traceEvents"].remove(kernels[0])
    kernels[1]["args"]["brick"] = "work 0 1 - nonsense"
    (box.folder / "edited").write_text(json.dumps(document))
    report = box.report("edited")
    assert report["totals"]["kernel_count"] == len(kernels) - 2
    assert not report["quality"]["complete"] and "1 of its events were skipped" in warnings(report)
    (box.folder / "cut").write_text(text[:len(text) // 2])
    report = box.report("cut")
    assert 0 < report["totals"]["kernel_count"] < len(kernels)
    assert not report["quality"]["complete"] and "cut off" in warnings(report)


def test_a_damaged_run_stays_incomplete(box):
    box.profile("flood:20000 sync", BRICK_ON_FULL="wait")
    content = bytearray((box.folder / "run.pb").read_bytes())
    content[len(content) // 2] ^= 0xff
    (box.folder / "run.pb").write_bytes(content)
    report = box.report()
    assert "is incomplete" in box.run(BRICKCTL, "export", "--format", "chrome", "-o", "out.json").stderr
    again = box.report("out.json")
    assert again["totals"] == report["totals"] and not again["quality"]["complete"] and "damaged" in warnings(again)
    assert_database_agrees(box, report)


def test_a_flight_recorder_is_exported_but_not_written_into(box):
    report = box.profile("flood:60000 sync", BRICK_KEEP_SIZE="128K", BRICK_ON_FULL="wait")
    assert 0 < report["totals"]["kernel_count"] < 60000
    again = box.report(export(box, "chrome"))
    assert (again["totals"], again["bricks"]) == (report["totals"], report["bricks"])
    assert "flight recorder" in warnings(again)
    victim = next((box.folder / "run.pb").iterdir())
    assert_refused(box.run(BRICKCTL, "export", "--format", "chrome", "-o", victim), "inside the input")


def test_processes_stay_apart_and_one_can_be_chosen(box):
    box.run(BRICKCTL, "run", "--", "sh", "-c", f"RANK=0 {HOST} launch:a sync; RANK=1 {HOST} launch:b launch:b sync")
    events = assert_all_agree(box)
    assert len({event["id"] for event in events if event["ph"] == "f"}) == 3
    first, second = sorted(box.report()["processes"], key=lambda process: process["rank"])
    assert set(folded(export(box, "folded", "--by", "process"))) == {
        (f"host (rank 0, pid {first['pid']})", "a"), (f"host (rank 1, pid {second['pid']})", "b")}
    assert set(folded(export(box, "folded", "--by", "brick", "--pid", first["pid"]))) == {("a",)}
    one = export(box, "chrome", "--rank", 1)
    assert chrome(one)["distributedInfo"] == {"rank": 1}
    assert box.report(one)["processes"] == [second | {"peer_group": None}]


def test_any_name_survives_every_format(box):
    made = made_up.Trace(device=NAMES[0])
    for number, name in enumerate(NAMES, 1):
        with made.range(name):
            made.kernel(name, number)
    file = made.write(box.folder / "trace.json")
    report = box.report(file)
    assert {kernel["name"] for kernel in report["kernels"]} == set(NAMES)

    events = assert_chrome_agrees(box, report, file)
    assert [event["name"] for event in events if event.get("cat") == "kernel"] == NAMES
    ranges = [event for event in events if event.get("cat") == "user_annotation"]
    assert [", ".join(filter(None, [e["name"], e["args"].get("fields")])) for e in ranges] == NAMES
    assert box.report("out.chrome") == report

    database = assert_database_agrees(box, report, file)
    assert sql(database, "SELECT path FROM named_work ORDER BY start_ns") == [(name,) for name in NAMES]
    assert sql(database, "SELECT name FROM devices") == [(NAMES[0],)]

    text = pprof(export(box, "pprof", file=file), "-traces")
    assert all(f" {name}\n" in text for name in NAMES)

    lines = folded(export(box, "folded", file=file))
    assert {brick: ns for (brick, _), ns in lines.items()} == {
        re.sub("[\0-\x1f]", " ", name).replace(";", "\uff1b"): 1000 * number for number, name in enumerate(NAMES, 1)}


def test_bytes_that_are_no_text_are_replaced(box):
    name = os.fsdecode(b"bad\xff")
    box.profile(f"push:{name} launch:{name} pop sync")
    events = assert_all_agree(box)
    assert sum(event["name"] == "bad\ufffd" for event in events) == 2


def test_markers_texts_and_counters_are_exported(box):
    record(box, build(box, """
        brick_set_position(4), brick_begin("outer"), brick_mark("<b>", "it's \\"text\\"");
        brick_count("tokens", 3), brick_count("tokens", 2), brick_end();"""))
    events = assert_all_agree(box)
    assert [(e["cat"], e["name"], e["args"].get("text")) for e in events if e["ph"] == "i"] == [
        ("marker", "<b>", None), ("text", "<b>", 'it\'s "text"')]
    assert [(e["name"], e["args"]) for e in events if e["ph"] == "C"] == [
        ("tokens", {"total": 3}), ("tokens", {"total": 5})]
    database = box.folder / "out.sqlite"
    assert sql(database, "SELECT name, is_span, position, text FROM texts") == [("<b>", 0, 4, 'it\'s "text"')]
    assert sql(database, "SELECT counters.name, path, amount FROM counters JOIN bricks ON id = brick") == [
        ("tokens", "outer", 3), ("tokens", "outer", 2)]


def test_memory_is_exported(box):
    box.profile("push:load malloc:a:1000 pop malloc:b:200 free:a launch:k sync")
    events = chrome(export(box, "chrome"))["traceEvents"]
    assert [event["args"]["bytes"] for event in events if event["name"] == "GPU 0 memory"] == [1000, 1200, 200]
    assert sql(export(box, "sqlite"), "SELECT operation, kind, bytes, path FROM memory LEFT JOIN bricks ON id = brick "
                                      "ORDER BY time_ns") == [
        ("allocation", "device", 1000, "load"), ("allocation", "device", 200, None), ("release", "device", 1000, None)]


def test_the_manual_has_every_column_and_its_queries_work(box):
    database = export(box, "sqlite", file=trace(box))
    manual = (ROOT / "docs/inputs.md").read_text().split("## sqlite")[1]
    documented = {table: " ".join(re.findall("`(.*?)`", columns)).split()
                  for table, columns in re.findall(r"^\| `(\w+)` \|.*?\|(.*)\|$", manual, re.MULTILINE)}
    documented["named_work"] += documented["work"]
    assert documented == {table: [name for (name,) in sql(database, f"SELECT name FROM pragma_table_info('{table}')")]
                          for (table,) in sql(database, "SELECT name FROM sqlite_master")}
    by_brick, by_step, delays = [sql(database, query) for query in re.findall("SELECT.*;", manual)]
    assert by_brick[0] == ("ProfilerStep", made_up.GEMM, 48, 48 * 300_000)
    assert by_step == [(step, 4 * 200_000) for step in range(6)]
    assert len(delays) == 3
    assert sql(database, "SELECT count(*), count(duration_ns) FROM steps") == [(6, 6)]


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_gzip_and_stdout_get_the_same(box, form):
    file = trace(box)
    content = export(box, form, file=file).read_bytes()
    assert box.json("export", file, "--format", form, "-o", "out.gz") == {
        "output": "out.gz", "format": form, "bytes": (box.folder / "out.gz").stat().st_size}
    assert gzip.decompress((box.folder / "out.gz").read_bytes()) == (
        gzip.decompress(content) if form == "pprof" else content)
    box.run("sh", "-c", f"{BRICKCTL} export {file} --format {form} | cat > piped")
    assert (box.folder / "piped").read_bytes() == content
    assert box.files() == sorted([file, f"out.{form}", "out.gz", "piped"])
    assert_refused(box.run("sh", "-c", f"{BRICKCTL} export {file} --format {form} > /dev/full"), "No space")


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("trap, status", [("", -signal.SIGXFSZ), ("trap '' XFSZ;", 2)])
def test_an_export_that_fails_or_is_killed_midway_leaves_the_older_file(box, form, trap, status):
    box.profile("names:500:40 sync")
    (box.folder / "out").write_text("older")
    result = box.run("sh", "-c", f"ulimit -c 0; ulimit -f 1; {trap} exec {BRICKCTL} export --format {form} -o out",
                     TMPDIR=box.folder)
    assert result.returncode == status and len(result.stderr.splitlines()) == (status == 2)
    assert box.files() == ["out", "run.pb"] and (box.folder / "out").read_text() == "older"


@pytest.mark.parametrize("output", ["-o trace.json", "-o ./sub/../trace.json", "-o soft", "-o hard", ">> trace.json"])
def test_the_input_is_never_the_output(box, output):
    file = box.folder / trace(box)
    content = file.read_bytes()
    (box.folder / "sub").mkdir()
    (box.folder / "soft").symlink_to(file)
    os.link(file, box.folder / "hard")
    assert_refused(box.run("sh", "-c", f"{BRICKCTL} export trace.json --format chrome {output}"), "is the input")
    assert file.read_bytes() == content


@pytest.mark.parametrize("arguments, text", [
    ("trace.json", "--format"), ("trace.json --format xml", "xml"), ("absent --format chrome -o out", "absent"),
    ("busy-wal --format chrome -o out", "empty"), ("trace.json --format pprof -o absent/out", "absent/out"),
    ("trace.json --format chrome -o .", "directory"), ("trace.json --format sqlite -o busy", "in use"),
    ("trace.json --format chrome --by brick -o out", "--by"), ("trace.json --format folded --by line", "line"),
    ("trace.json --format folded --rank 9 -o out", "no such process"), ("trace.json --format folded --json", "--json")])
def test_bad_usage_gets_one_line_and_no_file(box, arguments, text):
    trace(box)
    (box.folder / "busy-wal").touch()
    assert_refused(box.run(BRICKCTL, "export", *arguments.split()), text)
    assert box.files() == ["busy-wal", "trace.json"]


def test_a_terminal_gets_no_binary_output(box):
    reader, terminal = pty.openpty()
    result = subprocess.run([BRICKCTL, "export", box.folder / trace(box), "--format", "sqlite"], stdout=terminal,
                            stderr=subprocess.PIPE, text=True, timeout=60, check=False)
    os.close(reader)
    os.close(terminal)
    assert result.returncode == 2 and "-o FILE" in result.stderr


def test_memory_does_not_grow_with_the_events(box):
    def peak_bytes(file, form):
        result = box.run("time", "-f", "%M", BRICKCTL, "export", file, "--format", form, "-o", "/dev/null")
        assert result.returncode == 0
        return int(result.stderr) * 1024

    # Both are long enough for several threads, and fill the buffer in which steps are searched for.
    few, many = 600_000, 1_200_000
    for launches in (few, many):
        box.host(f"flood:{launches} sync", sim="kernel_ns=1", BRICK_ON_FULL="wait", BRICK_OUTPUT=f"{launches}.pb")
    assert box.report(f"{many}.pb")["totals"]["kernel_count"] == many
    # A launch is a range, a call and a kernel. To hold only their times would take 48 bytes.
    for form in ("chrome", "pprof", "sqlite"):
        assert peak_bytes(f"{many}.pb", form) - peak_bytes(f"{few}.pb", form) < 48 * (many - few)
