"""Whatever happens to the host or its machine, it does not notice brick, and every event is accounted for."""

import os
import random
import shutil
import signal
import struct
import subprocess
import time

import pytest
import run_format
from conftest import BRICKCTL, DATA, HOST, LIBRARY, assert_clean, assert_flood_is_nested, kernels_by_brick, warnings

FAST = "kernel_ns=0"

# Adds the number in the file `offset` to the realtime clock.
STEPPED_CLOCK = r"""
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
static volatile long* seconds;
__attribute__((constructor)) static void map(void) {
  int file = open(OFFSET, O_RDONLY);
  seconds = mmap(0, sizeof(long), PROT_READ, MAP_SHARED, file, 0);
  close(file);
}
int clock_gettime(clockid_t clock, struct timespec* now) {
  int result = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME && seconds) now->tv_sec += *seconds;
  return result;
}
"""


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
    """Returns the host's one line. `meanwhile` runs once a write has failed, and then the host's `wait` ends."""
    (box.folder / "small").mkdir()
    result = in_namespaces(
        box, ["--mount"], "mount -t tmpfs -o size=4m none small && head -c 4032k /dev/zero > small/ballast && "
        f"(until {BRICKCTL} report small/run.pb --json 2>&1 | grep -q 'No space'; do sleep 0.1; done; "
        f"{meanwhile}; echo) | {HOST} {steps}; status=$?; cp small/run.pb . && exit $status",
        sim="launch_ns=2000", BRICK_OUTPUT="small/run.pb", BRICK_SOURCE="off", BRICK_ON_FULL="wait")
    assert (result.returncode, result.stdout) == (0, "waiting\ndone\n")
    (line,) = result.stderr.splitlines()
    return line


def kill_helper(box, subcommand, name):
    """A shell command. The helpers of other tests are not its to read."""
    return (f"for pid in $(pgrep -f '^{BRICKCTL} {subcommand}'); do "
            f"grep -qsz '={box.runtime}$' /proc/$pid/environ && kill -{name} $pid; done")


def test_a_full_disk_keeps_what_was_written_and_counts_the_rest(box):
    line = on_a_small_disk(box, "flood:700 sync flush sleep:1000 flood:200000 sync wait")
    report = box.report()
    kept = report["totals"]["kernel_count"]
    assert 700 <= kept < 200700 and not report["quality"]["complete"]
    assert f"No space left on device, so the run lacks {200700 - kept} GPU operations" in line
    assert "No space left" in warnings(report)
    assert_flood_is_nested(report)
    assert_accounted(box, 200700)


def test_a_run_goes_on_once_its_disk_has_room_again(box):
    steps = "flood:100000 push:named_while_full launch:late sync flush wait sleep:1000 launch:late pop sync"
    on_a_small_disk(box, steps, meanwhile="sleep 1; rm small/ballast")
    report = box.report()
    assert "late" in kernels_by_brick(report)[("named_while_full",)]
    assert report["quality"]["dropped"] > 0 and not report["quality"]["complete"]
    assert_accounted(box, 100002)


@pytest.mark.parametrize("helper, name", [("serve", "TERM"), ("relay", "KILL")])
def test_what_a_full_disk_cost_is_still_counted_after_a_helper_has_gone(box, helper, name):
    line = on_a_small_disk(box, "flood:200000 sync flush wait sleep:1000 flood:700 sync",
                           meanwhile=f"sleep 3; {kill_helper(box, helper, name)}; sleep 1; rm small/ballast")
    assert "No space left" in line and ("died" in line) == (helper == "relay")
    assert "No space left" in warnings(box.report())
    assert_accounted(box, 200700)


def test_code_that_found_the_disk_full_is_stored_later(box):
    steps = f"flood:100000 load:{DATA}/triton_scale_128.cubin run:scale:1 sync flush wait sleep:1000 run:scale:1 sync"
    on_a_small_disk(box, steps, meanwhile="sleep 2; rm small/ballast")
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


@pytest.mark.parametrize("seconds, said", [(3600, "set forward by"), (-2, "set back by 2.00 s")])
def test_a_step_of_the_wall_clock_loses_nothing_and_is_reported(box, seconds, said):
    offset = box.folder / "offset"
    offset.write_bytes(struct.pack("l", 0))
    subprocess.run(["cc", "-shared", "-fPIC", f'-DOFFSET="{offset}"', "-xc", "-", "-o", box.folder / "clock.so"],
                   input=STEPPED_CLOCK, text=True, check=True)
    # The relay does not inherit LD_PRELOAD, so it is started through a script beside the library.
    library = shutil.copy(LIBRARY, box.folder)
    (box.folder / "brickctl").write_text(f'#!/bin/sh\nLD_PRELOAD={box.folder}/clock.so exec {BRICKCTL} "$@"\n')
    (box.folder / "brickctl").chmod(0o755)
    host = box.start_host("flood:700 sync wait flood:700 sync", LD_PRELOAD=box.folder / "clock.so",
                          CUDA_INJECTION64_PATH=library, NVTX_INJECTION64_PATH=library)
    box.report_when(lambda report: report["kernels"])
    with offset.open("r+b") as file:
        file.write(struct.pack("l", seconds))
    assert box.finish(host) == ""
    report = box.report()
    assert (report["totals"]["kernel_count"], report["quality"]["no_launch"]) == (1400, 0)
    assert_flood_is_nested(report)
    assert_accounted(box, 1400)
    assert said in warnings(report) and not report["verdict"]["trusted"]
