"""Many processes and machines in one run, and links that fail."""

import os
import socket

import pytest

import run_format
from collectors import Collector, Link, other_machine
from conftest import BRICKCTL, DECODE, HOST, assert_clean, assert_flood_is_nested, issues, wait_until, warnings

HOUR_NS = 3600 * 10**9


def kernels(count):
    return lambda report: report["totals"]["kernel_count"] == count


def assert_exactly(box, count, file="stored/run.pb"):
    report = box.report(file)
    assert_clean(report)
    assert report["totals"]["kernel_count"] == count
    assert_flood_is_nested(report)
    for stream in run_format.read(box.folder / file):
        assert stream.sequences == list(range(1, len(stream.sequences) + 1))
    return report


def test_64_processes_stream_into_one_run(box):
    collector = Collector(box)
    hosts = [box.start(HOST, "flood:700", "sync", "wait", f"flood:{700 + rank}", "sync", **box.injected(
        {"BRICK_COLLECTOR": collector.address, "BRICK_RUN": "job", "RANK": rank, "sim": f"first_uuid={rank}"}))
        for rank in range(64)]
    box.report_when(kernels(64 * 700), "stored/job.pb")
    for host in hosts:
        box.finish(host)
    box.report_when(lambda report: report["quality"]["complete"], "stored/job.pb")
    assert os.listdir(box.folder / "stored") == ["job.pb"]
    report = assert_exactly(box, 64 * 1400 + sum(range(64)), "stored/job.pb")
    assert sorted(process["rank"] for process in report["processes"]) == list(range(64))
    assert len(report["devices"]) == 64


def test_a_name_joins_processes_that_never_overlap_even_across_collectors(box):
    for step in ("a", "b"):
        collector = Collector(box)
        variables = {"BRICK_COLLECTOR": collector.address, "BRICK_RUN": "job-%q{JOB}", "JOB": 7}
        assert box.host(f"launch:{step} sync", **variables).stderr == ""
        assert box.run(BRICKCTL, "run", "--", HOST, f"launch:run_{step}", "sync", **variables).returncode == 0
        collector.kill()
    assert os.listdir(box.folder / "stored") == ["job-7.pb"]
    assert {kernel["name"] for kernel in box.report("stored/job-7.pb")["kernels"]} == {"a", "b", "run_a", "run_b"}


@pytest.mark.parametrize("name", ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"])
def test_the_rank_comes_from_the_launcher(box, name):
    assert box.profile("launch:k sync", **{"SLURM_PROCID": 9, name: 3})["processes"][0]["rank"] == 3


def test_hosts_keep_their_devices_and_their_clocks(box):
    collector = Collector(box)
    offsets = {"early": -HOUR_NS, "late": 2 * HOUR_NS}
    for host, offset_ns in offsets.items():
        with other_machine(collector, host, offset_ns) as address:
            assert box.host("flood:7 sync", BRICK_COLLECTOR=address, BRICK_RUN="job").stderr == ""
    box.host("flood:7 sync", BRICK_COLLECTOR=collector.address, BRICK_RUN="job")

    report = assert_exactly(box, 21, "stored/job.pb")
    assert sorted(device["host"] for device in report["devices"]) == sorted([*offsets, socket.gethostname()])
    assert len({device["uuid"] for device in report["devices"]}) == 1
    assert " on early " in box.text("report", "stored/job.pb")
    processes = {process["host"]: process for process in report["processes"]}
    assert processes[socket.gethostname()]["clock_offset_ns"] is None
    for host, offset_ns in offsets.items():
        assert abs(processes[host]["clock_offset_ns"] - offset_ns) <= processes[host]["clock_error_ns"] < HOUR_NS / 60


def test_a_collector_killed_and_restarted_loses_and_repeats_nothing(box):
    collector = Collector(box)
    hosts = [box.start_host("flood:7000 sync wait" + " flood:21000 sync wait" * 3, BRICK_RUN="job",
                            BRICK_COLLECTOR=collector.address, BRICK_ON_FULL="wait") for _ in range(3)]
    run = box.folder / "stored/job.pb"
    box.report_when(kernels(21000), run)
    for _ in range(3):
        size = run.stat().st_size
        for host in hosts:
            host.stdin.write(b"\n")
        wait_until(lambda: run.stat().st_size > size)
        collector.kill()
        with open(run, "ab") as file:
            file.write(b"\x0a\xff\x01\x09BRICKRUN, and half of a chunk")
        collector = Collector(box, listen=collector.address)
        for host in hosts:
            box.expect(host, b"waiting")
    box.report_when(kernels(210000), run)
    assert [box.finish(host) for host in hosts] == [""] * 3
    assert os.listdir(box.folder / "stored") == ["job.pb"]
    assert_exactly(box, 210000, run)


def test_a_restarted_collector_has_the_code_that_the_one_before_got(box):
    def sees_code():
        rows = box.json("top", "--collector", collector.address)["intensity"]
        return any(row["basis"] == "ptx" for row in rows)

    collector = Collector(box)
    box.start(DECODE, "--tokens", 4096,
              **box.injected({"sim": "kernel_ns=400000", "BRICK_COLLECTOR": collector.address}))
    wait_until(sees_code)
    collector.kill()
    collector = Collector(box, listen=collector.address)
    wait_until(sees_code)


@pytest.mark.parametrize("fault", ["cut", "deaf", "silent"])
def test_a_link_that_fails_and_returns_loses_and_repeats_nothing(box, fault):
    link = Link(Collector(box))
    host = box.start_host("flood:700 sync wait flood:7000 sync flush wait flood:700 sync", BRICK_COLLECTOR=link.address)
    box.report_when(kernels(700), "stored/run.pb")
    link.state = fault
    box.resume(host)
    # With no reset to tell it, the relay must notice by itself.
    wait_until(lambda: link.connections > 1)
    link.state = "up"
    box.report_when(kernels(7700), "stored/run.pb")
    assert box.finish(host) == ""
    assert_exactly(box, 8400)


def test_a_long_outage_drops_and_counts_and_then_resumes(box):
    link = Link(Collector(box))
    host = box.start_host("launch:before sync wait " + "unique:20000 sync sleep:100 " * 30 + "wait launch:after sync",
                          sim="kernel_ns=0", BRICK_COLLECTOR=link.address, BRICK_BUFFER_MB=1, BRICK_STACKS="off")
    box.report_when(kernels(1), "stored/run.pb")
    link.state = "cut"
    box.resume(host)
    link.state = "up"
    box.report_when(lambda report: report["quality"]["dropped"] > 0, "stored/run.pb")
    box.finish(host)
    report = box.report_when(lambda report: report["quality"]["complete"], "stored/run.pb")
    assert "dropped" in warnings(report)
    (stream,) = run_format.read(box.folder / "stored/run.pb")
    assert len(stream.works) + stream.progress.dropped_work == 600002
    assert (box.folder / "stored/run.pb").stat().st_size < 2 << 20
    assert stream.sequences == list(range(1, len(stream.sequences) + 1))


@pytest.mark.parametrize("fault", ["cut", "deaf"])
def test_what_is_unsent_at_exit_goes_into_a_local_run(box, fault):
    link = Link(Collector(box))
    host = box.start_host("flood:700 sync wait flood:70 sync", BRICK_COLLECTOR=link.address, BRICK_RUN="job")
    box.report_when(kernels(700), "stored/job.pb")
    link.state = fault
    (line,) = box.finish(host).splitlines()
    unsent = box.folder / f"job.unsent.{socket.gethostname()}.{host.pid}.pb"
    assert link.address in line and line.endswith(str(unsent))
    assert unsent.stat().st_mode & 0o077 == 0
    assert_flood_is_nested(box.report(unsent))
    # The collector closes its file only once it finds that the link is gone.
    wait_until(lambda: box.json("report", "stored/job.pb", unsent)["quality"]["complete"])
    both = box.json("report", "stored/job.pb", unsent)
    # A deaf collector has stored what it did not confirm.
    assert both["quality"]["complete"] and set(issues(both)) <= {"left_out"}
    assert (both["totals"]["kernel_count"], len(both["processes"])) == (770, 1)


def test_a_collector_that_can_write_no_more_says_so_and_so_does_the_process(box):
    collector = Collector(box, wrapper=("prlimit", "--fsize=20000"))
    host = box.start_host("flood:7 sync wait flood:70000 sync", BRICK_COLLECTOR=collector.address)
    box.report_when(kernels(7), "stored/run.pb")
    (line,) = box.finish(host).splitlines()
    assert "File too large" in collector.said(f"losing events of pid {host.pid} on ")
    report = box.report("stored/run.pb")
    assert f"File too large, so the run lacks {70007 - report['totals']['kernel_count']} GPU operations" in line
    assert "The file" not in warnings(report) and not report["quality"]["complete"]
