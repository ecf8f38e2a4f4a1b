"""Whatever happens to the host or its machine, it does not notice brick, and every event is accounted for."""

import os
import random
import signal
import subprocess
import time

import pytest
import run_format
from collectors import Collector
from conftest import BRICKCTL, DATA, HOST, assert_clean, assert_flood_is_nested, kernels_by_brick, warnings

FAST = "kernel_ns=0"


def has_ended(report):
    return report["processes"][0]["state"] != "running"


def assert_accounted(box, kernels):
    (stream,) = run_format.read(box.folder / "run.pb")
    assert len(stream.works) + stream.progress.dropped_work == kernels
    assert box.report()["quality"]["dropped"] == stream.progress.dropped_work + stream.progress.dropped_host


def host_events(stream):
    return len(stream.calls) + len(stream.ranges) + len(stream.syncs)


def in_namespaces(box, flags, script, **variables):
    if box.run("unshare", "--map-root-user", *flags, "true").returncode != 0:
        pytest.skip("this user cannot make namespaces")
    return box.run("unshare", "--map-root-user", *flags, "sh", "-c", script, **box.injected(variables))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGINT])
def test_a_death_in_mid_flood_leaves_every_call_up_to_it(box, number, seed):
    # The signal goes to the whole group, as a terminal's does.
    host = box.start("setsid", "env", "--default-signal", "prlimit", "--core=0", HOST, "init", "wait",
                     "flood:1000000000", **box.injected({"sim": FAST + ",launch_ns=20000", "BRICK_ON_FULL": "wait"}))
    box.expect(host, b"waiting")
    host.stdin.write(b"\n")
    box.report_when(lambda report: report["kernels"])
    time.sleep(random.Random(seed).uniform(0, 0.1))
    os.killpg(host.pid, number)
    assert (host.communicate(), host.returncode) == ((b"", b""), -number)

    report = box.report_when(has_ended)
    assert (report["quality"]["complete"], report["quality"]["dropped"]) == (False, 0)
    assert_flood_is_nested(report)
    (stream,) = run_format.read(box.folder / "run.pb")
    launches = [call for call in stream.calls if "Launch" in call.name]
    assert [call.path for call in launches] == [("outer", f"r{i % 7}") for i in range(len(launches))]
    kernels = sorted(work.correlation for work in stream.works)
    assert kernels == [call.correlation for call in launches[:len(kernels)]]


def test_a_host_that_exits_on_ctrl_c_leaves_a_whole_run(box):
    host = box.start("setsid", HOST, "flood_until_interrupt", "sync",
                     **box.injected({"sim": FAST + ",launch_ns=20000", "BRICK_ON_FULL": "wait"}))
    box.report_when(lambda report: report["kernels"])
    os.killpg(host.pid, signal.SIGINT)
    output, errors = host.communicate()
    report = box.report()
    assert (host.returncode, output, errors) == (0, b"%d\ndone\n" % report["totals"]["kernel_count"], b"")
    assert_clean(report)


def test_a_host_that_is_pid_1_leaves_a_whole_run(box):
    result = in_namespaces(box, ["--pid", "--fork", "--mount-proc"], f"exec {HOST} flood:5000 sync exit:3", sim=FAST)
    assert (result.returncode, result.stdout, result.stderr) == (3, "", "")
    report = box.report()
    assert_clean(report)
    assert (report["processes"][0]["pid"], report["totals"]["kernel_count"]) == (1, 5000)


def test_pid_1_that_takes_its_helpers_with_it_leaves_an_incomplete_run(box):
    result = in_namespaces(box, ["--pid", "--fork", "--mount-proc"],
                           f"exec {HOST} flood:700 sync flush sleep:3000 flood:7 _exit:4", sim=FAST)
    assert (result.returncode, result.stdout, result.stderr) == (4, "", "")
    report = box.report()
    assert report["totals"]["kernel_count"] >= 700 and not report["quality"]["complete"]


def test_pid_1_that_dies_at_once_is_in_the_run(box):
    result = in_namespaces(box, ["--pid", "--fork", "--mount-proc"], f"exec {HOST} init _exit:4")
    assert (result.returncode, result.stdout, result.stderr) == (4, "", "")
    report = box.report()
    assert (report["processes"][0]["pid"], report["quality"]["complete"]) == (1, False)


def on_a_small_disk(box, steps, meanwhile="true"):
    """Returns the host's last line. Something else fills the disk once the run has begun. `meanwhile` runs once a
    write has failed, and then the host's `wait` ends."""
    (box.folder / "small").mkdir()
    result = in_namespaces(
        box, ["--mount"], "mount -t tmpfs -o size=32m none small && "
        f"(until {BRICKCTL} report small/run.pb --json 2>&1 | grep -q '\"kernel_count\": 700'; do sleep 0.1; done; "
        "head -c 28m /dev/zero > small/ballast; echo; "
        f"until {BRICKCTL} report small/run.pb --json 2>&1 | grep -q 'No space'; do sleep 0.1; done; "
        f"{meanwhile}; echo) | {HOST} flood:700 sync wait {steps}; status=$?; cp small/run.pb . && exit $status",
        sim="launch_ns=2000", BRICK_OUTPUT="small/run.pb", BRICK_SOURCE="off", BRICK_ON_FULL="wait")
    assert (result.returncode, result.stdout) == (0, "waiting\nwaiting\ndone\n")
    notice, line = result.stderr.splitlines()
    assert "which brick leaves to the job" in notice
    return line


def until_delivered(kernels):
    """A shell command. The live view counts the batches that found the disk full too."""
    return (f"until {BRICKCTL} top --once --json --window all | grep -q '\"kernel_count\": {kernels}'; "
            "do sleep 0.1; done")


def kill_helper(box, subcommand, name):
    """A shell command that waits for the end. The helpers of other tests are not its to read."""
    return (f"for pid in $(pgrep -f '^{BRICKCTL} {subcommand}'); do "
            f"grep -qsz '={box.runtime}$' /proc/$pid/environ && kill -{name} $pid && "
            "while grep -qs . /proc/$pid/cmdline; do sleep 0.01; done; done")


def test_a_full_disk_keeps_what_was_written_and_counts_the_rest(box):
    line = on_a_small_disk(box, "flood:200000 sync wait")
    report = box.report()
    kept = report["totals"]["kernel_count"]
    assert 700 <= kept < 200700 and not report["quality"]["complete"]
    assert f"keeps free for the job, so the run lacks {200700 - kept} GPU operations" in line
    assert "No space left" in warnings(report)
    assert_flood_is_nested(report)
    assert_accounted(box, 200700)


@pytest.mark.parametrize("keep", [None, "10m"])
def test_a_run_leaves_half_of_the_free_space_to_the_job(box, keep):
    """At every moment, and with the deleted files that a flight recorder keeps open until it has summarised them."""
    (box.folder / "small").mkdir()
    result = in_namespaces(
        box, ["--mount"], f"mount -t tmpfs -o size=2m none small && ({HOST} flood:400000 sync; echo $? > status) | "
        "until [ -s status ]; do df --output=used small; sleep 0.01; done > used && grep -qx 0 status && "
        "head -c 900k /dev/zero > small/checkpoint && cp -r small/run.pb .",
        BRICK_OUTPUT="small/run.pb", BRICK_KEEP=keep, BRICK_ON_FULL="wait")
    assert result.returncode == 0, result.stderr
    assert 512 < max(int(kib) for kib in (box.folder / "used").read_text().split() if kib.isdigit()) < 1024 + 64
    report = box.report()
    if keep:
        assert (result.stderr, report["quality"]["dropped"]) == ("", 0)
        assert "deleted the run's start" in warnings(report)
    else:
        notice, loss = result.stderr.splitlines()
        assert "will soon stop growing, when it reaches 1.05 MB" in notice and "so the run lacks" in loss
        assert_accounted(box, 400000)


# The collector's writes fail with ESTALE while the file `stale` exists. With ONCE, a failure removes it.
STALE_WRITES = r"""
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  if ((ONCE ? unlink("stale") : access("stale", F_OK)) != 0) return syscall(SYS_pwrite64, fd, bytes, size, offset);
  errno = ESTALE;
  return -1;
}
"""


def stale_collector(box, once):
    subprocess.run(["cc", "-shared", "-fPIC", f"-DONCE={int(once)}", "-xc", "-", "-o", box.folder / "stale.so"],
                   input=STALE_WRITES, text=True, check=True)
    return Collector(box, LD_PRELOAD=box.folder / "stale.so").address


@pytest.mark.parametrize("steps", ["flood:700 sync", "flood:700 sync sleep:400 flood:700 sync"])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_one_stale_file_handle_costs_nothing(box, steps, from_the_start):
    address = stale_collector(box, once=True)
    if from_the_start:
        (box.folder / "stale").touch()
    run = box.start(BRICKCTL, "run", "--collector", address, "--", HOST, "wait", *steps.split())
    box.expect(run, b"waiting")
    if not from_the_start:
        (box.folder / "stale").touch()
    assert "brick: " not in box.finish(run) and not (box.folder / "stale").exists()
    report = box.report("stored/run.pb")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 700 * steps.count("flood")


def test_a_run_that_could_not_be_written_does_not_say_that_nothing_ran(box):
    address = stale_collector(box, once=False)
    run = box.start(BRICKCTL, "run", "--collector", address, "--", HOST, "wait", "flood:7", "sync")
    box.expect(run, b"waiting")
    (box.folder / "stale").touch()
    errors = box.finish(run)
    assert "no end mark" in errors and "no process started" not in errors and "check that it keeps" not in errors
    (unsent,) = box.folder.glob("run.unsent.*")
    assert box.report(unsent)["totals"]["kernel_count"] == 7


def test_a_run_goes_on_once_its_disk_has_room_again(box):
    steps = "flood:100000 push:named_while_full launch:late sync flush wait sleep:1000 launch:late pop sync"
    on_a_small_disk(box, steps, meanwhile=f"{until_delivered(100701)}; rm small/ballast")
    report = box.report()
    assert "late" in kernels_by_brick(report)[("named_while_full",)]
    assert report["quality"]["dropped"] > 0 and not report["quality"]["complete"]
    assert_accounted(box, 100702)


@pytest.mark.parametrize("helper, name", [("serve", "TERM"), ("relay", "KILL")])
def test_what_a_full_disk_cost_is_still_counted_after_a_helper_has_gone(box, helper, name):
    line = on_a_small_disk(box, "flood:200000 sync flush wait sleep:1000 flood:700 sync",
                           meanwhile=f"{until_delivered(200700)}; {kill_helper(box, helper, name)}; rm small/ballast")
    assert "No space left" in line and ("died" in line) == (helper == "relay")
    assert "No space left" in warnings(box.report())
    assert_accounted(box, 201400)


def test_code_that_found_the_disk_full_is_stored_later(box):
    steps = f"flood:100000 load:{DATA}/triton_scale_128.cubin run:scale:1 sync flush wait sleep:1000 run:scale:1 sync"
    on_a_small_disk(box, steps, meanwhile=f"{until_delivered(100701)}; rm small/ballast")
    assert len(run_format.read_ptx(box.folder / "run.pb")) == 1


@pytest.mark.parametrize("buffer_mb, delay", [(1, None), (64, None), (32, 0.02), (32, 0.1)])
def test_all_that_a_killed_relay_did_not_deliver_is_counted(box, buffer_mb, delay):
    host = box.start_host("flood:7 sync wait flood:100000 wait sync", sim=FAST, BRICK_BUFFER_MB=buffer_mb)
    box.report_when(lambda report: report["kernels"])
    (relay,) = box.helpers("relay")
    if delay is None:
        os.kill(relay, signal.SIGKILL)
    host.stdin.write(b"\n")
    if delay is not None:
        time.sleep(delay)
        os.kill(relay, signal.SIGKILL)
    box.expect(host, b"waiting")
    (line,) = box.finish(host).splitlines()

    assert box.files() == ["run.pb"]
    report = box.report()
    assert f"died, so the run lacks {100007 - report['totals']['kernel_count']} GPU operations" in line
    assert "its relay process died" in warnings(report) and not report["quality"]["complete"]
    assert_accounted(box, 100007)
    box.profile("flood:7 sync flood:100000 sync", sim=FAST, BRICK_ON_FULL="wait")
    (whole,), (cut,) = (run_format.read(box.folder / name) for name in ("run.pb", "run.1.pb"))
    assert host_events(cut) + cut.progress.dropped_host == host_events(whole)


def test_a_run_that_is_deleted_under_the_host_is_missed_aloud(box):
    host = box.start_host("flood:700 sync wait flood:700 sync")
    box.report_when(lambda report: report["kernels"])
    (box.folder / "run.pb").unlink()
    (line,) = box.finish(host).splitlines()
    assert "run.pb was deleted while it was being written" in line


def test_a_relay_that_is_stopped_until_after_the_exit_still_accounts_for_everything(box):
    host = box.start_host("flood:7 sync wait flood:100000 sync", sim=FAST, BRICK_BUFFER_MB=1)
    box.report_when(lambda report: report["kernels"])
    box.signal("relay", signal.SIGSTOP)
    assert len(box.finish(host).splitlines()) <= 1
    box.signal("relay", signal.SIGCONT)
    assert box.report_when(has_ended)["quality"]["dropped"] > 0
    assert_accounted(box, 100007)


def test_a_host_may_close_every_descriptor_and_leave_its_folder(box):
    report = box.profile("flood:700 close_all chdir:/ push:after launch:later pop sync close_all flood:700 sync")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 1401


def test_files_that_take_the_numbers_of_closed_descriptors_are_left_alone(box):
    report = box.profile("flood:7 reuse_descriptors sync")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 63


def test_threads_that_come_and_go_give_their_share_of_the_buffer_back(box):
    # Had each kept its block, the buffer would be full after 64 of them.
    report = box.profile("init " + "threads:4:21 " * 250, sim=FAST, BRICK_BUFFER_MB=1, BRICK_ON_FULL="wait")
    assert_clean(report)
    assert_flood_is_nested(report)
    assert report["totals"]["kernel_count"] == 21000


def test_sixty_four_threads_that_overflow_the_buffer_are_counted_exactly(box):
    host = box.start_host("init wait threads:64:2000 wait", sim=FAST, BRICK_BUFFER_MB=2)
    box.report_when(lambda report: True)
    box.signal("relay", signal.SIGSTOP)
    box.resume(host)
    box.signal("relay", signal.SIGCONT)
    assert box.finish(host) == ""
    assert_accounted(box, 128000)
    assert "dropped" in warnings(box.report())


def test_correlation_ids_wrap_under_many_threads(box):
    report = box.profile("init threads:8:2000", sim=f"{FAST},first_correlation={2**32 - 8000}", BRICK_ON_FULL="wait")
    assert_clean(report)
    assert_flood_is_nested(report)
    assert report["totals"]["kernel_count"] == 16000
