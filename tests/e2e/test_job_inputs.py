"""Folders, archives and files as users have them: each is read right, or refused by name."""

import bz2
import gzip
import json
import lzma
import shutil
import sqlite3
import tarfile
import zipfile

import pytest
import zstandard
from conftest import BRICKCTL, issues, warnings
from made_up import GEMM, Trace, training

KERNELS = 96  # Of `training`.
PACKERS = {"gz": gzip.compress, "zst": zstandard.compress, "xz": lzma.compress, "bz2": bz2.compress}


def write_rank(path, rank, world_size=None, later_us=0):
    trace = training(rank=rank)
    for event in trace.events:
        event["ts"] += later_us
    path.parent.mkdir(parents=True, exist_ok=True)
    document = json.loads(trace.write(path).read_text())
    document["distributedInfo"]["world_size"] = world_size
    path.write_text(json.dumps(document))
    return path


def ranks(report):
    return sorted(process["rank"] for process in report["processes"])


def refusal(box, *arguments):
    result = box.run(BRICKCTL, *arguments)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    return result.stderr


@pytest.mark.parametrize("inputs", [["runs"], ["runs/host.1.pb", "runs/host.pb"]])
def test_of_two_runs_of_one_job_the_newest_is_read(box, inputs):
    (box.folder / "runs").mkdir()
    for kernel in ("old", "new"):
        box.host(f"timed:{kernel}:2 " * 20 + "sync", BRICK_OUTPUT="runs/host.pb")
    report = box.json("report", *inputs)
    assert ([row["name"] for row in report["kernels"]], report["verdict"]["bound"]) == (["new"], "compute")
    assert "Left out runs/host.1.pb: recorded before the newest job" in warnings(report)
    assert report["quality"]["complete"] and issues(report)["left_out"] == set()


def test_ranks_whose_clocks_differ_are_one_job_and_a_stale_rank_is_not(box):
    for rank, seconds in enumerate((7200, 7203, 7195, 0)):
        write_rank(box.folder / f"job/rank{rank}.json", rank, world_size=4, later_us=seconds * 10**6)
    report = box.report("job")
    assert ranks(report) == [0, 1, 2]
    assert "Left out job/rank3.json" in warnings(report) and "Rank 3 of 4 is missing" in warnings(report)


def test_an_earlier_job_with_more_ranks_is_left_out_whole(box):
    for rank in range(3):
        write_rank(box.folder / f"logs/first/{rank}.pt.trace.json", rank)
    write_rank(box.folder / "logs/second/plugins/profile/0.pt.trace.json", 0, later_us=10**6)
    report = box.report("logs")
    assert ranks(report) == [0] and report["quality"]["issues"][0]["count"] == 3


@pytest.mark.parametrize("captured", [False, True])
def test_a_trace_counts_once_beside_its_import_its_copy_and_its_export(box, captured):
    (box.folder / "job").mkdir()
    if captured:
        box.host(f"flood:{KERNELS} sync", BRICK_OUTPUT="job/run.pb")
    else:
        box.text("import", write_rank(box.folder / "job/trace.json", 0), "-o", "job/run.pb")
    box.text("export", "job/run.pb", "--format", "chrome", "-o", "job/export.json")
    for file in list((box.folder / "job").iterdir()):
        file.with_name(file.name + ".gz").write_bytes(gzip.compress(file.read_bytes()))
    report = box.report("job")
    assert (report["totals"]["kernel_count"], len(report["processes"])) == (KERNELS, 1)
    (left_out,) = [issue for issue in report["quality"]["issues"] if issue["code"] == "left_out"]
    assert left_out["count"] == (3 if captured else 5) and "the same recording as job/run.pb" in left_out["text"]


def test_packed_and_nested_ranks_are_read(box):
    files = [write_rank(box.folder / f"plain/{rank}.json", rank, world_size=8) for rank in range(8)]
    job = box.folder / "job/deep/er"
    job.mkdir(parents=True)
    for file, (suffix, pack) in zip(files, PACKERS.items()):
        (job / f"{file.name}.{suffix}").write_bytes(pack(file.read_bytes()))
    with zipfile.ZipFile(job / "two.zip", "w") as archive:
        archive.write(files[4], "traces/größe.json", zipfile.ZIP_DEFLATED)
        archive.writestr("5.json.gz", gzip.compress(files[5].read_bytes()))
        archive.writestr("__MACOSX/._5.json.gz", "resource fork")
    box.text("import", files[6], "-o", "6.pb")
    for name, mode, file in (("plain.tar", "w", box.folder / "6.pb"), ("packed.tar.gz", "w:gz", files[7])):
        with tarfile.open(job / name, mode) as archive:
            archive.add(file, file.name)
    report = box.report("job")
    assert (ranks(report), issues(report), report["quality"]["complete"]) == (list(range(8)), {}, True)
    assert ranks(box.report(job / "two.zip")) == [4, 5]
    for name in ("1.json.zst", "packed.tar.gz"):
        assert f"{KERNELS} kernels" in box.text("import", job / name, "-o", "imported.pb")
        assert GEMM in box.text("tree", job / name)
    assert "holds 2 traces" in refusal(box, "import", job / "two.zip")


def test_a_packed_bomb_is_refused(box):
    with zstandard.ZstdCompressor().stream_writer((box.folder / "bomb.zst").open("wb")) as packer:
        for _ in range(300):
            packer.write(b" " * (1 << 20))
    assert "250 times" in refusal(box, "report", "bomb.zst")


@pytest.mark.parametrize("suffix", ["json", "pb"])
def test_there_may_be_more_ranks_than_open_files(box, suffix):
    for rank in range(90):
        file = write_rank(box.folder / f"json/{rank}.json", rank, world_size=90)
        if suffix == "pb":
            (box.folder / "pb").mkdir(exist_ok=True)
            box.text("import", file, "-o", f"pb/{rank}.pb")
    report = json.loads(box.run("prlimit", "--nofile=32", BRICKCTL, "report", suffix, "--json").stdout)
    assert (ranks(report), report["totals"]["kernel_count"], issues(report)) == (list(range(90)), 90 * KERNELS, {})


@pytest.mark.parametrize("name, content", [
    ("2.json", b""), ("2.json.gz", b"\x1f\x8b\x08rubbish"), ("2.pb", bytes(99)), ("2.zip", b"PK\x03\x04 cut")])
def test_an_unreadable_rank_is_named_and_fails_the_gate(box, name, content):
    for rank in (0, 1, 3):
        write_rank(box.folder / f"job/{rank}.json", rank, world_size=6)
    (box.folder / "job" / name).write_bytes(content)
    report = box.report("job")
    assert f"cannot read job/{name}" in warnings(report) and "Ranks 2, 4 to 5 of 6 are missing" in warnings(report)
    assert not report["quality"]["complete"]
    assert f"job/{name}" in box.check("job", "--min-rate", 0)[0]["reason"]


def test_other_files_of_a_folder_cost_nothing(box):
    write_rank(box.folder / "job/0.json", 0)
    (box.folder / "job/config.json").write_text('{"layers": 4}')
    (box.folder / "job/train.log.gz").write_bytes(gzip.compress(b"loss 3"))
    (box.folder / "job/loop").symlink_to(box.folder / "job")
    assert issues(box.report("job")) == {"left_out": set()}
    assert box.check("job", "--min-rate", 0)[0]["status"] == "pass"


def test_a_captured_job_knows_its_size(box):
    (box.folder / "runs").mkdir()
    for rank in (0, 2):
        box.host("flood:70 sync", BRICK_OUTPUT=f"runs/{rank}.pb", RANK=rank, WORLD_SIZE=3)
    assert "Rank 1 of 3 is missing" in warnings(box.report("runs"))
    assert "missing_ranks" not in issues(box.report("runs/0.pb"))


def test_an_nvprof_file_is_refused_by_name(box):
    database = sqlite3.connect(box.folder / "job.nvvp")
    database.executescript("CREATE TABLE StringTable(value); CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end);"
                           "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1, 2);")
    database.close()
    assert "nvprof" in refusal(box, "report", "job.nvvp")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le"])
def test_utf_16_is_refused_by_name(box, encoding):
    text = training().write(box.folder / "trace.json").read_text()
    (box.folder / "wide.json").write_text(text, encoding=encoding)
    (box.folder / "rules").write_text("min-rate 1\n", encoding=encoding)
    for arguments in ("report wide.json", "check trace.json --rules rules", "report trace.json --category-rules rules"):
        assert "UTF-16" in refusal(box, *arguments.split())


def test_pairs_of_begin_and_end_events_are_read(box):
    trace = training()
    for event in trace.events:
        if event["cat"] == "kernel":
            event["tid"] = 7
    expected = box.report(trace.write(box.folder / "trace.json"))
    halves = []
    for event in trace.events:
        start, duration = event["ts"], event.pop("dur")
        halves.append(((start, 1, -duration), {**event, "ph": "B"}))
        halves.append(((start + duration, 0, -start), {"ph": "E", "pid": event["pid"], "tid": event["tid"],
                                                       "ts": start + duration}))
    trace.events = [event for _, event in sorted(halves, key=lambda half: half[0])]
    assert box.report(trace.write(box.folder / "trace.json")) == expected


@pytest.mark.parametrize("category, invalid", [
    ("python_function", set()), ("cpu_op", {"bricks"}),
    ("kernel", {"completeness", "totals", "idle", "steps", "bricks", "memory", "verdict"})])
def test_an_event_beyond_repair_costs_only_the_figures_that_it_is_in(box, category, invalid):
    trace = Trace()
    trace.add(category, "BROKEN", 1000, 1)
    for _ in range(100):
        trace.host(50), trace.kernel(GEMM, 2)
    file = trace.write(box.folder / "trace.json")
    file.write_text(file.read_text().replace("BROKEN", '{"size": "big"}(7): build'))
    report = box.report(file)
    assert set().union(*issues(report).values()) == invalid and "1 of its events were skipped" in warnings(report)
    assert ("launch_bound" in [finding["id"] for finding in report["findings"]]) == (category != "kernel")


@pytest.mark.parametrize("rules", [
    "kernel fft gemm  # Not really.", 'kernel fft "h16816gemm"', "\ufeffkernel\tfft\t'^ampere|# \"x'\t# Both.\r\n"])
def test_category_rules_take_comments_and_quotes(box, rules):
    (box.folder / "rules").write_text(rules)
    report = box.json("report", training().write(box.folder / "trace.json"), "--category-rules", "rules")
    assert report["kinds"][0]["name"] == "fft"


def test_a_gates_rules_have_the_same_syntax(box):
    shutil.copy(training().write(box.folder / "trace.json"), box.folder / "old #1.json")
    (box.folder / "rules").write_text("\ufeffbaseline main='old #1.json' # Ours.\rmax-regression \"5%\"\r")
    assert [rule["status"] for rule in box.check("trace.json", "--rules", "rules")] == ["pass"]
    (box.folder / "rules").write_text("\nkernel fft 'gemm")
    for command, flag in (("check", "--rules"), ("report", "--category-rules")):
        assert "rules:2: a quote is not closed" in refusal(box, command, "trace.json", flag, "rules")


def test_a_newer_run_with_no_events_is_not_passed_over(box):
    (box.folder / "runs").mkdir()
    box.host("flood:70 sync", BRICK_OUTPUT="runs/job.pb")
    box.run(BRICKCTL, "run", "-o", "runs/job.pb", "--", "true")
    (rule,) = box.check("runs", "--max-syncs", 5)
    assert rule["status"] == "fail" and "runs/job.pb: it holds no events" in rule["reason"]


def test_a_packed_flight_recorder_is_read_whole(box):
    box.host("push:main flood:100000 sync pop", sim="launch_ns=2000", BRICK_KEEP_SIZE="4MB", BRICK_ON_FULL="wait")
    assert len(list(box.folder.glob("run.pb/events-*"))) > 1
    with tarfile.open(box.folder / "run.tgz", "w:gz") as archive:
        archive.add(box.folder / "run.pb", "run.pb")
    packed, plain = box.report("run.tgz"), box.report()
    assert (packed["totals"], packed["quality"]) == (plain["totals"], plain["quality"])


def test_a_log_with_a_value_in_each_line_is_only_left_out(box):
    write_rank(box.folder / "job/0.json", 0)
    (box.folder / "job/log.json").write_text('{"loss": 2}\n{"loss": 1}\n')
    assert issues(box.report("job")) == {"left_out": set()}


def test_a_job_that_lacks_a_rank_is_not_compared_with_one_that_has_it(box):
    for folder, present in (("whole", (0, 1)), ("part", (0,))):
        for rank in present:
            write_rank(box.folder / f"{folder}/{rank}.json", rank, world_size=2)
    (rule,) = box.check("part", "--baseline", "whole", "--max-regression", "5%")
    assert (rule["status"], rule["reason"]) == ("fail", "one run lacks ranks that the other has")
    assert box.json("diff", "whole", "part")["verdict"] == "unknown"
