"""The relay and the collector: which file a process goes to, and what survives a failure."""

import fcntl
import os
import signal
import socket

import pytest

import run_format
from collectors import Collector
from conftest import (BRICKCTL, HOST, LIBRARY, assert_clean, assert_flood_is_nested, wait_until,
                      warnings)


def vanished(report):
    return report["processes"][0]["state"] == "vanished"


def test_programs_in_turn_get_a_run_each_and_older_files_are_renamed(box):
    for name in "abc":
        box.profile(f"launch:{name} sync")
    assert box.files() == ["run.1.pb", "run.2.pb", "run.pb"]
    assert [[k["name"] for k in box.report(file)["kernels"]] for file in box.files()] == [["a"], ["b"], ["c"]]


def test_processes_that_overlap_share_a_run_however_they_spell_it(box):
    (box.folder / "link").symlink_to(".")
    first = box.start_host("launch:a sync wait")
    box.report_when(lambda report: report["kernels"])
    box.host("launch:b sync", BRICK_OUTPUT="link/./run.pb")
    box.host("launch:apart sync", BRICK_OUTPUT="other.pb")
    box.finish(first)
    assert {kernel["name"] for kernel in box.report()["kernels"]} == {"a", "b"}
    assert box.files() == ["link", "other.pb", "run.pb"]


def test_a_process_that_overlapped_but_connects_late_joins_the_closed_run(box):
    late = box.start_host("sleep:30 wait launch:late sync")
    box.profile("launch:early sync")
    box.signal("serve", signal.SIGKILL)
    box.finish(late)
    assert box.files() == ["run.pb"]
    report = box.report()
    assert_clean(report)
    assert len(report["kernels"]) == 2


def test_a_shell_that_execs_its_last_program_does_not_join_the_run_before(box):
    box.run("sh", "-c", f"{HOST} sleep:50 launch:a sync; exec {HOST} launch:b sync", **box.injected({}))
    assert box.files() == ["run.1.pb", "run.pb"]


def test_a_program_started_after_a_crash_gets_a_run_of_its_own(box):
    for attempt in range(10):
        box.run("sh", "-c", f"{HOST} push:a _exit:0; {HOST} launch:b sync; :",
                BRICK_OUTPUT=f"{attempt}.pb", LD_PRELOAD=LIBRARY)
    wait_until(lambda: not box.helpers("relay"))
    assert [len(box.report(file)["processes"]) for file in box.files()] == [1] * 20


def test_each_job_has_its_own_umask_and_file_size_limit(box):
    box.run("bash", "-c", f"ulimit -f 1; {BRICKCTL} run -o limited.pb -- true")
    for mask in ("277", "002"):
        result = box.run("bash", "-c", f"umask {mask}; {HOST} flood:9000 sync", LD_PRELOAD=LIBRARY)
        assert result.stderr == ""
        assert (box.folder / "run.pb").stat().st_mode & 0o777 == 0o600 & ~int(mask, 8)


def test_the_output_name_expands(box):
    host = box.start_host("launch:k sync wait", BRICK_OUTPUT="r-%h-%p-%q{JOB}.pb", JOB="seven")
    box.finish(host)
    assert box.files() == [f"r-{socket.gethostname()}-{host.pid}-seven.pb"]


def test_output_none_stores_nothing(box):
    result = box.host("launch:k sync", BRICK_OUTPUT="none")
    assert (result.returncode, result.stderr, box.files()) == (0, "", [])


def test_a_locked_file_is_left_to_its_writer(box):
    with open(box.folder / "run.pb", "w") as locked:
        fcntl.flock(locked, fcntl.LOCK_EX)
        host = box.start_host("launch:k sync wait")
        box.finish(host)
    own = f"run.{socket.gethostname()}.{host.pid}.pb"
    assert box.files() == sorted(["run.pb", own])
    assert_clean(box.report(own))


@pytest.mark.parametrize("output, text", [
    ("absent/run.pb", "No such file"), ("/dev/null", "not a regular file"), ("%z", "%p, %h")])
def test_an_output_that_cannot_be_written_gets_one_line(box, output, text):
    result = box.host("flood:10 sync sleep:300 flood:10 sync", BRICK_OUTPUT=output)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert len(result.stderr.splitlines()) == 1 and text in result.stderr


def test_the_self_started_collector_is_private_and_leaves_when_idle(box):
    box.profile("launch:k sync")
    assert (box.runtime / "brick").stat().st_mode & 0o777 == 0o700
    (name,) = [path.name for path in box.runtime.glob("brick/*.sock")]
    assert name.startswith(f"collector-v1-{os.stat('/proc/self/ns/mnt').st_ino}-")
    assert box.helpers("serve")
    wait_until(lambda: not box.helpers())
    assert_clean(box.profile("launch:again sync"))


def test_without_a_runtime_folder_the_socket_is_in_the_temp_folder(box):
    assert_clean(box.profile("launch:k sync", XDG_RUNTIME_DIR=None, TMPDIR=box.runtime))
    assert list(box.runtime.glob(f"brick-{os.getuid()}/*.sock"))


@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:{runtime}/named.sock"])
def test_a_named_collector_stores_only_under_its_folder(box, address):
    address = Collector(box, listen=address.format(runtime=box.runtime)).address
    for output in (box.folder / "absolute.pb", "../escape.pb"):
        assert box.host("launch:k sync", BRICK_COLLECTOR=address, BRICK_OUTPUT=output).stderr == ""
    assert box.files() == ["stored"]
    assert sorted(os.listdir(box.folder / "stored")) == ["absolute.pb", "escape.pb"]
    assert_clean(box.report("stored/escape.pb"))


def test_a_missing_collector_delays_exit_briefly_and_may_still_come(box):
    address = f"unix:{box.runtime}/later.sock"
    result = box.host("flood:7 sync", BRICK_COLLECTOR=address)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert len(result.stderr.splitlines()) == 1 and address in result.stderr
    Collector(box, listen=address)
    report = box.report_when(lambda r: r["quality"]["complete"], "stored/run.pb")
    assert report["totals"]["kernel_count"] == 7


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_collector_lost_mid_run_costs_nothing_and_repeats_nothing(box, number):
    host = box.start_host("flood:7000 sync wait flood:70000 sync wait flood:7000 sync",
                          BRICK_ON_FULL="wait")
    box.report_when(lambda report: report["kernels"])
    host.stdin.write(b"\n")
    box.signal("serve", number)
    box.expect(host, b"waiting")
    assert box.finish(host) == ""
    assert box.files() == ["run.pb"]
    report = box.report()
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 84000
    assert_flood_is_nested(report)
    (stream,) = run_format.read(box.folder / "run.pb")
    assert stream.sequences == list(range(1, len(stream.sequences) + 1))


@pytest.mark.parametrize("ending, status", [("raise:9", -9), ("raise:11", -11), ("_exit:3", 3)])
def test_what_reached_the_ring_survives_any_death(box, ending, status):
    result = box.host(f"flood:700 sync flush push:open {ending}")
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")
    report = box.report_when(vanished)
    assert (report["totals"]["kernel_count"], report["totals"]["range_count"]) == (700, 702)
    assert not report["quality"]["complete"] and "killed" in warnings(report)
    wait_until(lambda: not box.helpers("relay"))


def test_the_relay_notices_an_exec(box):
    host = box.start_host("flood:7 sync flush wait exec_cat")
    host.stdin.write(b"\n")
    report = box.report_when(vanished)
    assert (report["totals"]["kernel_count"], report["quality"]["complete"]) == (7, False)
    assert (host.communicate(b"echo"), host.returncode) == ((b"echo", b""), 0)


def test_a_drop_is_counted_exactly_and_never_corrupts_names_or_nesting(box):
    host = box.start_host("init push:stale start:ends_in_drop wait flood:50000 pop end:ends_in_drop "
                          "push:opened_in_drop launch:named_in_drop flush wait launch:named_in_drop",
                          sim="kernel_ns=0", BRICK_BUFFER_MB=1)
    box.report_when(lambda report: True)
    box.signal("relay", signal.SIGSTOP)
    box.resume(host)
    box.signal("relay", signal.SIGCONT)
    box.report_when(lambda report: report["quality"]["dropped"] > 0)
    assert box.finish(host) == ""

    report = box.report()
    (stream,) = run_format.read(box.folder / "run.pb")
    assert len(stream.works) + stream.progress.dropped_work == 50002
    assert len(stream.calls) + len(stream.ranges) + stream.progress.dropped_host == 50002 + 50004
    assert report["quality"]["dropped"] == stream.progress.dropped_work + stream.progress.dropped_host
    assert (stream.works[-1].name, stream.calls[-1].path) == ("named_in_drop", ("opened_in_drop",))


def test_on_full_wait_loses_nothing(box):
    report = box.profile("flood:300000 sync", sim="kernel_ns=0", BRICK_BUFFER_MB=1, BRICK_ON_FULL="wait")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 300000


def test_a_pipe_closes_with_the_program_although_the_collector_stays(box):
    result = box.run("bash", "-c", f"{HOST} launch:k sync 2>&1 3>&1 | cat", LD_PRELOAD=LIBRARY)
    assert result.stdout == "done\n" and box.helpers("serve")
