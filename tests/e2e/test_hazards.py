"""The ways in which other CUPTI tools have failed. The numbers are those of docs/contributing.md."""

import platform
import re
import shutil
import signal
import sys

import pytest

from conftest import (BRICKCTL, BUILD, DATA, HOST, LIBRARY, assert_clean, assert_flood_is_nested,
                      kernels_by_brick, warnings)

DRIVER_LAUNCHES = [307, 442, 652, 653, 477, 478, 480, 115, 116, 117, 514, 515, 819]
# Each with the driver call that is nested in it.
RUNTIME_LAUNCHES = {211: 307, 214: 442, 505: 307, 506: 442, 430: 652, 431: 653, 269: 477, 270: 478,
                    272: 480, 13: 307, 213: 442, 311: 514, 312: 515}
HOST_FUNCTIONS = ["driver:527", "driver:528", "driver:831", "driver:832", "runtime:284:527",
                  "runtime:285:528"]

TAKEN = "brick: CUPTI has stopped delivering records"


def cupti_calls(box):
    """What the simulated CUPTI logged: (time in ns, call, argument)."""
    lines = (box.folder / "cupti.log").read_text().splitlines()
    return [(int(time), call, int(argument)) for time, call, argument in map(str.split, lines)]


def unrandomised(box):
    """The sanitizers' fixed mappings can collide with a randomised address space."""
    command = ["setarch", platform.machine(), "-R"]
    return command if box.run(*command, "true").returncode == 0 else []


def sanitized(box, sanitizer, steps, meanwhile=lambda host: None, may_say=None, **variables):
    folder = BUILD / f"sim_{sanitizer}"
    host = box.start(*unrandomised(box), folder / "host", *steps.split(), LD_LIBRARY_PATH=folder,
                     PATH=f"{BRICKCTL.parent}:/usr/bin:/bin", ASAN_OPTIONS="detect_leaks=0",
                     CUDA_INJECTION64_PATH=folder / "libbrick.so",
                     NVTX_INJECTION64_PATH=folder / "libbrick.so", **variables)
    meanwhile(host)
    assert [line for line in box.finish(host).splitlines() if not (may_say and line.startswith(may_say))] == []
    return box.report()


def taken_over(box, steps, **variables):
    """The report on a host whose own client has CUPTI's addresses from before brick was loaded."""
    result = box.host(f"find_cupti {steps}", **variables)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert all(line.startswith(TAKEN) for line in result.stderr.splitlines())
    return box.report()


def assert_unharmed_with_one_line(result, *texts):
    assert (result.returncode, result.stdout) == (0, "done\n")
    (line,) = result.stderr.splitlines()
    assert line.startswith("brick: ")
    for text in texts:
        assert text in line


def test_1_zero_and_reversed_times_are_counted_and_kept_out(box):
    report = box.profile("flood:100 sync", sim="bad_times_after=60,kernel_ns=1024")
    assert (report["totals"]["kernel_count"], report["totals"]["kernel_ns"]) == (60, 60 * 1024)
    assert (report["quality"]["untimed"], report["quality"]["no_record"]) == (40, 0)
    assert {(k["min_ns"], k["max_ns"]) for k in report["kernels"]} == {(1024, 1024)}
    assert report["devices"][0]["busy_ns"] == 60 * 1024
    assert "40 GPU operations have no valid time" in warnings(report)


def test_2_a_stalled_collector_costs_counted_events_and_no_memory(box):
    launches = 1_500_000
    host = box.start_host(
        f"flood:{launches // 10} sync wait print_own:status:VmHWM wait flood:{launches} sync "
        "print_own:status:VmHWM wait sleep:300 flood:7 sync",
        sim="version=26,kernel_ns=0", BRICK_BUFFER_MB=1)

    def peak_kilobytes():
        host.stdin.write(b"\n")
        peak = int(host.stdout.readline().split()[1])
        box.expect(host, b"waiting")
        return peak

    box.report_when(lambda report: report["kernels"])
    box.signal("serve", signal.SIGSTOP)
    before = peak_kilobytes()
    # Unbounded, the records alone would take 300 MB.
    assert peak_kilobytes() - before < 64 << 10
    box.signal("serve", signal.SIGCONT)
    assert box.finish(host) == ""

    report = box.report()
    totals, produced = report["totals"], launches + launches // 10 + 7
    # Each launch has a call, a kernel and a range. Each flood has a range, and each sync a call
    # and a record, the last of which the report does not count.
    recorded = sum(totals[key] for key in ("launch_count", "kernel_count", "range_count", "sync_count"))
    assert 0 <= 3 * produced + 3 + 6 - (recorded + report["quality"]["dropped"]) <= 3
    assert report["quality"]["dropped"] > launches and "dropped" in warnings(report)
    assert_flood_is_nested(report)


@pytest.mark.parametrize("sim", ["version=130001", "version=26"])
def test_3_sixty_four_threads_hold_buffers_and_each_record_arrives_once(box, sim):
    report = box.profile("threads:64:1400", sim=sim)
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 64 * 1400
    assert_flood_is_nested(report)


def test_4_a_buffer_that_cupti_keeps_is_never_freed(box):
    report = sanitized(box, "address", "every_nvtx_call flood:3000 transfer sync", sim="keep_buffer")
    assert report["totals"]["kernel_count"] == 3000


def test_5_no_lock_is_held_across_a_cupti_call(box):
    # NVTX's own first calls are races to the sanitizer, so one thread makes them.
    report = sanitized(box, "thread", "every_nvtx_call threads:8:10000 every_nvtx_call_from:8 sync",
                       sim="drop_every=100", BRICK_ON_FULL="wait")
    assert (report["totals"]["kernel_count"], report["quality"]["dropped"]) == (79200, 800)
    assert "CUPTI dropped 800 records" in warnings(report) and "profiler" not in warnings(report)


def test_5_orders_race_with_nothing_while_the_program_pauses_too(box):
    def give_orders(host):
        box.expect(host, b"waiting")
        box.report_when(lambda report: True)
        for command in ("stop", "start") * 4:
            host.stdin.write(b"\n")
            box.text(command)
            box.expect(host, b"waiting")

    steps = "threads:2:70 profiler_stop threads:2:70 profiler_start " * 20
    # NVTX's own first calls are races to the sanitizer, so one thread makes them.
    report = sanitized(box, "thread", "init every_nvtx_call wait " + f"{steps} wait " * 8,
                       give_orders)
    assert report["quality"]["complete"]
    assert_flood_is_nested(report)


def test_5_the_rings_reader_races_with_no_writer(box):
    result = box.run(*unrandomised(box), BUILD / "tests/ring_races", "--gtest_filter=Ring.*")
    assert (result.returncode, result.stderr) == (0, "") and "OK ] Ring.ManyWriters" in result.stdout


def test_6_a_kernel_that_spans_flushes_keeps_its_time(box):
    report = box.profile("init timed:slow:1200 sync", sim="log=cupti.log")
    assert_clean(report)
    assert report["kernels"][0]["total_ns"] == 1_200_000_000
    flushes = [flag for _, call, flag in cupti_calls(box) if call == "cuptiActivityFlushAll"]
    # Four a second at least, and only the last is forced.
    assert len(flushes) > 5 and flushes == [0] * (len(flushes) - 1) + [1]


def test_6_flushing_goes_on_while_a_long_kernel_withholds_its_buffer(box):
    box.start_host("init timed:long:3500 trickle:4000:1 sync wait")
    assert box.report_when(lambda report: report["totals"]["kernel_count"] == 401)["quality"]["untimed"] == 0


def test_6_a_kernel_running_at_exit_is_marked(box):
    report = box.profile("launch:finished sync timed:running:60000")
    assert [kernel["name"] for kernel in report["kernels"]] == ["finished"]
    assert report["quality"]["untimed"] == 1 and "still running at exit" in warnings(report)


def test_7_the_clock_is_left_alone_and_early_kernels_are_kept_and_flagged(box):
    report = box.profile("flood:50 sync", sim="gpu_skew_ns=-5000000000,log=cupti.log")
    assert not [call for _, call, _ in cupti_calls(box) if "TimestampCallback" in call]
    assert (report["totals"]["kernel_count"], report["quality"]["before_launch"]) == (50, 50)
    assert "before the launch" in warnings(report)
    assert_flood_is_nested(report)


def test_8_an_earlier_subscriber_leaves_us_only_the_ranges(box):
    result = box.host("subscribe flood:10 sync", sim="log=cupti.log")
    assert_unharmed_with_one_line(result, "(39)", "another tool")
    calls = [call for _, call, _ in cupti_calls(box)]
    assert calls == ["cuptiSubscribe", "cuptiGetVersion", "cuptiSubscribe"]
    report = box.report()
    assert (report["totals"]["range_count"], report["totals"]["kernel_count"]) == (11, 0)
    assert "another tool" in warnings(report)


@pytest.mark.parametrize("sim", ["", "return_to_lender"])
def test_8_a_client_that_takes_the_buffers_unseen_is_reported(box, sim):
    report = sanitized(box, "address", "find_cupti flood:70 sync flush flood:7 take_buffers flood:2000 sync", sim=sim,
                       may_say=TAKEN)
    assert 70 <= report["totals"]["kernel_count"] == 2077 - report["quality"]["no_record"] < 2077
    assert "a profiler inside the program" in warnings(report)


@pytest.mark.parametrize("sim, kernels", [("", 350), ("drop_every=5", 280)])
def test_8_a_takeover_is_noticed_when_only_graphs_are_launched(box, sim, kernels):
    graph = "begin_capture flood_stream:70 end_capture instantiate"
    report = taken_over(box, f"{graph} replay:5 sync flush take_buffers replay:50 sync", sim=sim)
    assert report["totals"]["kernel_count"] == kernels
    assert re.search("50 graph launches have no work on record. Unless the graphs are empty.*profiler",
                     warnings(report))


@pytest.mark.parametrize("before, after, is_trusted", [(10, 90, False), (95, 9, True), (98, 2, True), (100, 0, True)])
def test_8_a_run_whose_graphs_were_taken_over_passes_no_gate(box, before, after, is_trusted):
    step = "push:step replay:1 sync pop "
    report = taken_over(box, "begin_capture flood_stream:70 end_capture instantiate "
                        f"{step * before} flush take_buffers {step * after}", sim="kernel_ns=20000")
    assert report["verdict"]["trusted"] == is_trusted
    result = box.run(BRICKCTL, "check", "--step-name", "step", "--max-syncs", "5")
    assert result.returncode == (1 if after else 0)
    assert (f"{after} graph launches have no work on record" in " ".join(result.stdout.split())) == (after > 0)


def test_8_graphs_whose_work_was_dropped_are_no_takeover(box):
    report = box.profile("begin_capture flood_stream:70 end_capture instantiate replay:50 sync", sim="drop_every=1")
    assert report["quality"]["dropped"] == 3500
    assert "a profiler inside" not in warnings(report)


def test_8_empty_graphs_before_other_work_are_no_takeover(box):
    assert_clean(box.profile("init new_graph instantiate replay:50 flood:7 sync replay:7 sync"))


def test_8_a_takeover_is_noticed_in_a_host_that_is_killed(box):
    for steps, is_said in (("take_buffers trickle:3000:10", True), ("flood:70", False)):
        assert box.host(f"find_cupti flood:70 sync flush {steps} raise:9").returncode == -signal.SIGKILL
        report = box.report_when(lambda report: report["processes"][0]["state"] == "vanished")
        assert ("a profiler inside the program" in warnings(report)) == is_said
        (box.folder / "run.pb").unlink()


def test_8_a_client_that_took_the_buffers_is_not_flushed_for_ever(box):
    taken_over(box, "launch:k sync flush take_buffers trickle:1000:200 sync sleep:2000", sim="log=cupti.log")
    *_, last_tick, at_exit = [time for time, call, _ in cupti_calls(box) if call == "cuptiActivityFlushAll"]
    assert at_exit - last_tick > 2e9


def test_8_a_foreign_buffer_is_ignored(box):
    report = sanitized(box, "address", "take_buffers record_before_init init flush flood:2000 sync")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 2000


def test_9_we_never_finalize_and_survive_a_foreign_finalize(box):
    # Without this option the simulated cuptiFinalize aborts, in this and every other test.
    assert box.host("init finalize", BRICK_OUTPUT="none").returncode == -signal.SIGABRT
    result = box.host("flood:70 sync finalize flood:70 sync sleep:300", sim="allow_finalize")
    assert_unharmed_with_one_line(result, "finalized")
    report = box.report()
    assert report["totals"]["kernel_count"] == 70 and "finalized" in warnings(report)


def test_9_a_fatal_error_stops_us_with_its_reason(box):
    result = box.host("flood:70 sync flush fatal_error flood:70 sync sleep:300")
    assert_unharmed_with_one_line(result, "simulated fatal error")
    report = box.report()
    assert report["totals"]["kernel_count"] == 70 and "simulated fatal error" in warnings(report)


def test_10_nvtx_works_from_many_threads_without_cuda_or_cupti(box):
    result = box.host("every_nvtx_call_from:32 print_own:maps:libcupti", BRICK_CUPTI="/absent")
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
    report = box.report()
    assert_clean(report)
    assert (report["totals"]["range_count"], report["totals"]["mark_count"]) == (32 * 9, 32 * 7)


def test_10_nvtx_works_before_cuda_starts(box):
    report = box.profile("every_nvtx_call_from:32 flood:7 sync")
    assert (report["totals"]["range_count"], report["totals"]["kernel_count"]) == (32 * 9 + 8, 7)


@pytest.mark.parametrize("steps", ["load:{} run:scale:1", "load_library:{} run:scale:1",
                                   "load_library:{} run_as_function:scale:1"])
def test_11_a_launch_handle_may_be_a_function_or_a_kernel(box, steps):
    assert box.profile(steps.format(DATA / "triton_scale_128.cubin") + " sync")["failures"] == []
    kernel = box.source("scale")
    assert kernel["summary"]["ptx_hash"] and kernel["arguments"][0]["values"] == ["0x1", "0x2", "0x3", "0x4"]


def test_12_a_poisoned_or_null_symbol_name_is_never_read(box):
    # Outside kernel launches it faults, and in every third launch it is null.
    report = box.profile("transfer fan_out:1 call:driver:514 flood:6 sync_every_way")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 9


@pytest.mark.parametrize("sim", ["version=130200", "version=130200,nested_own_id"])
@pytest.mark.parametrize("call", [f"driver:{cbid}" for cbid in DRIVER_LAUNCHES]
                         + [f"runtime:{outer}:{inner}" for outer, inner in RUNTIME_LAUNCHES.items()]
                         + ["driver:652:307"])
def test_13_every_launch_call_is_followed_and_a_nested_pair_counts_once(box, call, sim):
    report = box.profile(f"init push:brick call:{call} pop sync", sim=sim)
    assert_clean(report)
    assert kernels_by_brick(report) == {("brick",): {"by_id": 1}}
    assert report["totals"]["launch_count"] == 1


@pytest.mark.parametrize("call", HOST_FUNCTIONS)
def test_13_host_function_launches_are_followed_too(box, call):
    report = box.profile(f"init call:{call} sync", sim="version=130200")
    assert (report["quality"]["no_launch"], report["totals"]["launch_count"]) == (0, 0)


def test_14_one_launch_yields_many_records_and_unmatched_ones_ship(box):
    report = box.profile("init push:graph fan_out:20000 pop orphan sync", sim="reverse_records")
    assert kernels_by_brick(report) == {("graph",): {"node": 20000}}
    assert (report["totals"]["kernel_count"], report["totals"]["memcpy_count"]) == (20001, 20000)
    assert report["quality"]["no_launch"] == 1


def test_15_a_child_forked_before_cuda_starts_is_traced(box):
    result = box.host("push:inherited fork launch:k sync pop")
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\ndone\n", "")
    report = box.report()
    assert_clean(report)
    assert len({process["pid"] for process in report["processes"]}) == 2
    assert kernels_by_brick(report) == {("inherited",): {"k": 2}}


def test_15_a_child_forked_before_cuda_starts_is_traced_under_load(box):
    report = box.profile("fork_before_cuda:20", BRICK_ON_FULL="wait")
    assert_clean(report)
    assert (len(report["processes"]), report["totals"]["kernel_count"]) == (21, 140)
    assert_flood_is_nested(report)


def test_15_a_child_forked_after_is_inert_under_load(box):
    result = box.host("init fork_under_load:100 sync", BRICK_ON_FULL="wait")
    report = box.report()
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{report['totals']['kernel_count']}\ndone\n", "")
    assert_clean(report)
    assert len(report["processes"]) == 1
    assert all("in_child" not in brick["path"] for brick in report["bricks"])
    assert_flood_is_nested(report)


def copy_cupti(folder, name="libcupti.so.13"):
    folder.mkdir(parents=True)
    return shutil.copy(BUILD / "sim/libcupti.so.13", folder / name)


def chosen_cupti(box, steps, **variables):
    result = box.host(f"{steps} init", sim="subscribe_error=15", **variables)
    return re.search(r" in (\S+): ", result.stderr)[1]


def test_16_the_override_beats_a_mapped_copy_a_wheel_and_the_library_path(box):
    site = box.folder / "site-packages"
    wheel = copy_cupti(site / "nvidia/cuda_cupti/lib", "libcupti.so.12")
    extension = shutil.copy(BUILD / "sim/libcudart.so.13", site / "extension.so")
    mapped = copy_cupti(box.folder / "mapped")
    override = copy_cupti(box.folder / "override")
    assert chosen_cupti(box, "") == str(BUILD / "sim/libcupti.so.13")
    assert chosen_cupti(box, f"dlopen:{extension}") == str(wheel)
    assert chosen_cupti(box, f"dlopen:{extension} dlopen:{mapped}") == str(mapped)
    assert chosen_cupti(box, f"dlopen:{mapped}", BRICK_CUPTI=override) == str(override)


@pytest.mark.parametrize("error", [15, 999])
def test_16_a_cupti_that_does_not_fit_is_named(box, error):
    result = box.host("flood:10 sync", sim=f"subscribe_error={error}")
    assert_unharmed_with_one_line(result, f"({error})", str(BUILD / "sim/libcupti.so.13"), "BRICK_CUPTI")


@pytest.mark.parametrize("cupti, text", [("/absent/libcupti.so", "/absent"), ("libm.so.6", "lacks")])
def test_16_a_missing_or_wrong_library_is_named(box, cupti, text):
    assert_unharmed_with_one_line(box.host("flood:10 sync", BRICK_CUPTI=cupti), text)


@pytest.mark.parametrize("command", [["true"], ["bash", "-c", ":"], [sys.executable, "-c", "pass"]],
                         ids=["true", "bash", "python3"])
def test_17_preloading_into_a_program_without_cuda_does_nothing(box, command):
    def system_calls(*variables):
        log = box.runtime / "strace"
        result = box.run("strace", "-f", "-o", log, *variables, *command)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        return log.read_text()

    plain, preloaded = system_calls(), system_calls("-E", f"LD_PRELOAD={LIBRARY}")
    assert "libbrick.so" in preloaded and "cupti" not in preloaded
    starts_something = r"\b(?:clone3?|v?fork|execve|socket|memfd_create|mkdir\w*|\w*sleep)\(|O_CREAT"
    assert re.findall(starts_something, preloaded) == re.findall(starts_something, plain)
    assert box.files() == [] and box.helpers() == []


def test_17_a_flush_that_never_ends_does_not_hang_the_exit(box):
    result = box.host("launch:k sync", sim="hang_forced_flush")
    assert_unharmed_with_one_line(result, "last flush")
    assert "last flush" in warnings(box.report())


def test_the_library_needs_only_glibc_and_exports_only_its_entry_points(box):
    needed = {line.split()[0].split("/")[-1] for line in box.run("ldd", LIBRARY).stdout.splitlines()}
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"linux-vdso|ld-linux|lib(c|m|dl|pthread)\.so", name)] == []
    symbols = box.run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()
    names = {line.split()[-1] for line in symbols}
    hooks = {name for name in names if name.startswith("cupti")}
    assert {"cuptiSubscribe", "cuptiActivityRegisterCallbacks"} <= hooks
    assert names - hooks == {"InitializeInjection", "InitializeInjectionNvtx2", "InitializeInjectionNvtxExtension",
                             "brick_finish", "brick_probe", "__gmon_start__"}


def test_the_host_sees_no_child_signal_or_descriptor(box):
    assert_clean(box.profile("forbid_sigchld launch:k sync no_children close_all chdir:/ launch:k sync"))
    assert box.report()["totals"]["kernel_count"] == 2


def test_our_thread_does_not_outlive_the_hosts_last(box):
    result = box.host("launch:k sync pthread_exit", sim="no_worker")
    assert (result.returncode, result.stderr) == (0, "")
    assert_clean(box.report())


def test_a_file_size_limit_does_not_kill_the_host(box):
    result = box.run("bash", "-c", f"ulimit -f 1000; exec {HOST} launch:k sync", LD_PRELOAD=LIBRARY)
    assert_unharmed_with_one_line(result, "BRICK_BUFFER_MB")
