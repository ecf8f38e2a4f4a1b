"""`brickctl top` in a terminal, and its snapshots."""

import json
import re
import signal
import unicodedata

import pytest

import made_up
import tmux
from collectors import Collector
from conftest import BRICKCTL, DECODE, HOST, kernels_by_name, wait_until

TABS = ["Kernels", "Bricks", "Categories", "Idle", "Memory", "Intensity", "Processes", "Findings"]
WELCOME = "No program is being profiled"
COLOUR = r"\x1b\[(\d+;)*(3[0-7]|4[0-7]|38|48)[;m]"


@pytest.fixture
def terminal(box):
    opened = tmux.Terminal(box)
    yield opened
    opened.close()


@pytest.fixture
def trace(box):
    return made_up.training().write(box.folder / "trace.json").name


def in_order(*names):
    return "(?s)" + ".*".join(rf"^\W*{name}\b" for name in names)


def snapshot_when(box, condition, *flags):
    def attempt():
        result = box.run(BRICKCTL, "top", "--json", *flags)
        return result.returncode == 0 and condition(report := json.loads(result.stdout)) and report
    return wait_until(attempt)


def test_every_tab_shows_the_example_that_started_after_top(box, terminal):
    terminal.top()
    terminal.wait("WAITING", WELCOME, "brickctl run -- ")
    assert box.helpers("serve") == []
    example = box.start(DECODE, "--tokens", 4096, "--layers", 2, **box.injected({"sim": "kernel_ns=4000000"}))
    terminal.wait(rf"decode +pid {example.pid} +window 10 s.* lag +[\d.]+ \w+ +LIVE",
                  r"^GPU 0 Simulated GPU \[█.*\] +\d+% .*[▂-█]", r"compute [\d.]+%.* idle [\d.]+%",
                  r"^steps/s [\d.]+ +p50 [\d.]+ \w+ +p99 [\d.]+ \w+ .*dropped 0")
    terminal.press("w", "w")
    for title, patterns in zip(TABS, [
            [r"^gemv<false> +matmul +[\d,]+ +[\d.]+ ms +[\d.]+ ms +[\d.]+ m?s +[\d.]+%", "^rmsnorm +norm"],
            ["^▾ step", "^  . layer_1"],
            [r"^ +ffn +[\d,]+", r"^ +matmul +[\d,]+"],
            [r"(launch calls|returning from syncs) .*%", r"^ +decode.cu:\d+ in Model::.*%"],
            [r"pageable to device +\d+ +[\d.]+ MB", "device to pinned", r"device 0 +[\d.]+ MB"],
            [r"^gemv<false> +ptx.* [\d.]+ [kMG]", "Calculated, not measured"],
            [rf"^decode.* {example.pid} +running"],
            [r"^Verdict +\w+-bound"]]):
        terminal.wait(rf"\[{title}", "window all", *patterns)
        terminal.press("Enter")
        terminal.wait("^──")
        terminal.press("Tab")

    terminal.type("/rmsn\n\n")
    terminal.wait("── rmsnorm ─", "min .* p50 .* p99 .* max", "^PTX hash +[0-9a-f]{8}", "<<<1,256>>>",
                  r"#0 .*decode\.cu:\d+")
    terminal.press("NPage", "NPage", "NPage", "NPage", "NPage", "NPage")
    terminal.wait(r"^Full name +rmsnorm\(")
    terminal.press("?")
    terminal.wait("^KEYS", "Freeze the screen")
    terminal.press("q", "q")
    assert terminal.status() == 0


def test_the_selection_stays_on_its_row_and_a_frozen_screen_stays_as_it_is(box, terminal):
    host = box.start_host("init timed:first:30 timed:second:20 timed:third:10 sync wait timed:second:40 sync wait "
                          "timed:fourth:1 sync wait")
    terminal.top("--window", "all")
    terminal.wait(in_order("first", "second", "third"))
    terminal.press("Down")
    terminal.until(lambda screen: re.search(r"46m(\x1b\[\d+m)*second", screen), "-e")
    box.resume(host)
    terminal.wait(in_order("second", "first", "third"))
    terminal.press("Enter")
    terminal.wait("── second ─", "2 calls")
    terminal.press("Enter", "Space")
    terminal.wait("FROZEN")
    box.resume(host)
    snapshot_when(box, lambda report: "fourth" in kernels_by_name(report))
    # These details come with a newer view than the frozen one.
    terminal.press("End", "Enter")
    terminal.wait("── third ─", "<<<", without="fourth")
    terminal.press("Enter", "Space")
    terminal.wait("LIVE", "^fourth")


def test_a_gpu_whose_work_has_not_come_yet_is_not_shown_as_idle(box, terminal):
    host = box.start_host("init timed:first:1 sync wait timed:endless:999000 wait")
    snapshot_when(box, lambda report: report["kernels"])
    terminal.top("--window", 1)
    terminal.wait(r"^GPU 0 .* 0%", "No kernel ran")
    box.resume(host)
    terminal.wait(r"lag +[\d.]+ s", r"^GPU 0 .*\] +\?", "Work has been launched")


def test_sorting_filtering_and_folding(box, terminal):
    box.profile("init push:outer push:layer_10 timed:gemm:30 pop push:layer_2 timed:softmax:5 timed:softmax:5 "
                "pop pop timed:add:20 sync")
    terminal.top("run.pb")
    terminal.wait("▼GPU TIME", in_order("gemm", "add", "softmax"))
    terminal.press("r")
    terminal.wait("▲GPU TIME", in_order("softmax", "add", "gemm"))
    terminal.press("s", "s")
    terminal.wait("KERNEL▲", in_order("add", "gemm", "softmax"))
    terminal.type("/SOFTq")
    terminal.wait("Filter: SOFTq", "No row matches")
    terminal.press("BSpace", "Enter")
    terminal.wait("^softmax", "/SOFT", without="gemm")
    terminal.press("Escape")
    terminal.wait("^gemm")

    terminal.press("2")
    terminal.wait(in_order("outer", "layer_10", "gemm", "layer_2", "softmax", "in no brick"))
    terminal.press("Down", "-")
    terminal.wait("▸ layer_10", "softmax", without="gemm")
    terminal.press("-")
    terminal.wait("▸ outer", without="layer")
    terminal.type("/gemm\n")
    terminal.wait(in_order("outer", "layer_10", "gemm"), without="layer_2")
    terminal.press("Escape")
    terminal.wait("▸ outer", without="layer")
    terminal.press("*", "s", "s")
    terminal.wait(in_order("outer", "layer_2", "softmax", "layer_10", "gemm"))


def test_a_process_or_a_device_is_picked(box, terminal):
    one = box.start_host("init timed:one_a:9 sync device:1 timed:one_b:9 sync wait", sim="devices=2")
    snapshot_when(box, lambda report: len(report["kernels"]) == 2)
    two = box.start_host("init timed:two_a:1 sync wait", sim="devices=2")
    terminal.top("--window", "all")
    terminal.wait("2 processes", "^GPU 0", "^GPU 1", "one_a", "one_b", "two_a")
    terminal.press("d", "End", "Enter")
    terminal.wait("only GPU 1", "one_b", without="one_a|two_a|^GPU 0")
    terminal.press("Escape")
    terminal.wait("one_a", without="only")
    terminal.press("p")
    listed = terminal.wait("PICK A PROCESS", rf" {one.pid} ", rf" {two.pid} ")
    terminal.press("End" if listed.index(f" {one.pid} ") < listed.index(f" {two.pid} ") else "Down", "Enter")
    terminal.wait(f"only pid {two.pid}", "two_a", without="one_a")

    assert list(kernels_by_name(box.json("top", "--pid", one.pid, "--device", 1))) == ["one_b"]
    for flags, text in [(["--pid", 1], "pid 1"), (["--device", 7], "7")]:
        result = box.run(BRICKCTL, "top", *flags)
        assert (result.returncode, result.stdout) == (2, "") and text in result.stderr


def test_an_empty_window_during_a_pause_is_not_said_to_be_idle(box, terminal):
    box.start_host("launch:before sync wait")
    terminal.top("--window", "1s")
    terminal.wait("No kernel ran")
    terminal.press("X")
    terminal.wait(r"Stop capture in all processes\?")
    terminal.press("y")
    terminal.wait("Capture is paused, so nothing was recorded", without="No kernel ran")


def test_keys_stop_start_and_reset(box, terminal):
    host = box.start_host("launch:before sync wait launch:missed sync wait launch:after sync wait")
    terminal.top("--window", "all")
    terminal.wait("^before")
    terminal.press("R")
    terminal.wait(r"Reset the live statistics of all processes\?")
    terminal.press("n", "X")
    terminal.wait(r"Stop capture in all processes\?", "^before")
    terminal.press("y")
    terminal.wait("Stopped capture in 1 process", "Capture is paused")
    box.resume(host)
    terminal.press("S")
    terminal.wait("Started capture in 1 process", without="paused")
    box.resume(host)
    terminal.wait("^before", "^after", without="missed")
    terminal.press("R", "y")
    terminal.wait("No kernel ran", without="^before")


def test_a_dead_node_is_no_link_until_the_next_job_starts(box, terminal):
    collector = Collector(box)
    terminal.top(BRICK_COLLECTOR=collector.address)
    host = box.start_host("launch:dead sync wait", BRICK_COLLECTOR=collector.address, BRICK_RUN="first")
    terminal.wait("LIVE", "^dead")
    box.signal("relay", signal.SIGKILL)
    host.kill()
    terminal.wait("NO LINK")
    box.host("launch:next sync", BRICK_COLLECTOR=collector.address, BRICK_RUN="second")
    terminal.wait("ENDED", "^next", without="dead")


def test_a_wrong_token_is_an_error_on_the_screen(box, terminal):
    terminal.top(BRICK_COLLECTOR=Collector(box, BRICK_TOKEN="right").address, BRICK_TOKEN="wrong")
    terminal.wait("ERROR", r"token\s+is\s+wrong")


def test_the_last_view_is_kept_as_stale_until_a_collector_is_back(box, terminal):
    address = f"unix:{box.runtime}/named.sock"
    terminal.top("--window", "all", BRICK_COLLECTOR=address)
    terminal.wait("WAITING", "brickctl serve --listen unix:")
    collector = box.start(BRICKCTL, "serve", "--listen", address)
    terminal.wait(WELCOME, "--collector")
    assert box.host("launch:earlier sync", BRICK_COLLECTOR=address).returncode == 0
    terminal.wait("^earlier")

    collector.send_signal(signal.SIGSTOP)
    terminal.wait("STALE", "^earlier")
    terminal.press("2", "w", "?")
    terminal.wait("^KEYS")
    terminal.press("q", "1", "W")
    collector.kill()
    collector.wait()
    terminal.wait("STALE", "The collector has gone", "^earlier")

    box.start(BRICKCTL, "serve", "--listen", address)
    terminal.wait(WELCOME)
    box.start_host("launch:later sync wait", BRICK_COLLECTOR=address)
    terminal.wait("LIVE", "^later", without="STALE")


@pytest.mark.parametrize("way, status", [
    ("q", 0), ("C-c", 130), ("C-\\", 131), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGSEGV, 139),
    (signal.SIGABRT, 134)])
def test_the_terminal_is_restored_however_top_ends(box, terminal, way, status):
    terminal.top()
    terminal.wait(WELCOME)
    assert terminal.state() != terminal.first_state
    if isinstance(way, str):
        terminal.press(way)
    else:
        box.signal("top", way)
    terminal.wait_for_shell()
    # Some shells forget the status of a job that was interrupted.
    assert way == "C-c" or terminal.status() == status


def test_top_is_suspended_and_comes_back(terminal, trace):
    terminal.top(trace)
    terminal.wait(made_up.FLASH)
    state = terminal.state()
    for tab in (1, 2):
        terminal.press("C-z")
        terminal.wait_for_shell()
        terminal.type("fg\n")
        terminal.until(lambda screen: "q quit" in screen and terminal.state() == state)
        terminal.press("Right")
        terminal.wait(rf"\[{TABS[tab]}\]")
    terminal.press("q")
    assert terminal.status() == 0


def test_top_ends_with_its_terminal(box, terminal):
    terminal.type("trap '' HUP\n")
    terminal.top()
    terminal.wait(WELCOME)
    terminal.tmux("respawn-pane", "-k", "cat")
    wait_until(lambda: not box.helpers("top"))


def test_any_size_will_do(terminal, trace):
    terminal.top(trace)
    terminal.wait(made_up.FLASH)
    terminal.resize(200, 50)
    terminal.press("Enter")
    terminal.wait(r"^KERNEL .*│ ── ampere", r"^.{190,} quit$")
    terminal.press("Enter")
    terminal.resize(40, 10)
    terminal.wait(r"^GPU 0 \[", r"\[1 Kernels\]2 3", r"^flash_fwd_kernel .* ms", r"^.{34}q quit$")
    for width, height in [(20, 5), (7, 3), (2, 1), (300, 2), (3, 60)]:
        terminal.resize(width, height)
        for tab in "12345678":
            terminal.press(tab, "Enter", "NPage", "?", "Down", "q", "p", "q", "d", "q")
    terminal.resize(80, 24)
    terminal.wait(r"\[Findings", r"^.{74}q quit$")


@pytest.mark.parametrize("count, patterns", [
    (8, [r"^GPU 0 \[.*% .* GPU 4 \[", r"^GPU 3 \[.* GPU 7 \["]),
    (64, [r"^64 GPUs \[", r"^each( [▁-█]{8}){8}", r"least busy: GPU \d+"])])
def test_many_devices_leave_room_for_the_table(box, terminal, count, patterns):
    box.profile("init " + " ".join(f"device:{i} timed:k{i % 8}:1 sync" for i in range(count)), sim=f"devices={count}")
    terminal.top("run.pb")
    terminal.wait(*patterns, "^k0", "^k7")
    terminal.press("d", "End", "Enter")
    terminal.wait(rf"^GPU {count - 1} Simulated GPU \[", "^k7", without="^k0")


@pytest.mark.parametrize("flags, variables, has_colour, is_ascii", [
    ([], {}, True, False), ([], {"NO_COLOR": 1}, False, False), ([], {"TERM": "vt100"}, False, False),
    ([], {"LANG": "xx_XX.UTF-8"}, True, False), ([], {"LC_ALL": "C"}, True, True), (["--ascii"], {}, True, True)])
def test_colour_and_unicode_are_used_only_where_they_may_be(terminal, trace, flags, variables, has_colour, is_ascii):
    terminal.top(trace, "--tab", "bricks", *flags, **variables)
    assert terminal.wait("ProfilerStep", r"^GPU 0 .*\[[#█]", "q quit").isascii() == is_ascii
    screen = terminal.screen("-e")
    assert bool(re.search(COLOUR, screen)) == has_colour
    assert has_colour or re.search(r"7m(\x1b\[\d+m)*. ProfilerStep", screen)


def test_a_terminal_that_is_unknown_or_dumb_gets_a_note(terminal, trace):
    terminal.top(trace, TERM="no-such-terminal")
    terminal.wait("TERM=no-such-terminal has no terminfo entry", made_up.FLASH)
    terminal.press("Right")
    terminal.wait(r"\[Bricks\]")
    terminal.press("q")
    terminal.wait_for_shell()
    terminal.top(trace, "--tab", "kernels", TERM="dumb")
    terminal.wait("so this is one snapshot", made_up.FLASH)
    assert terminal.status() == 0


def test_names_cannot_disturb_the_screen(box, terminal):
    names = ["red\x1b[31m\x07\n", "行列積" * 30, "cafe\u0301 \u202ex", "plain"]
    trace = made_up.Trace(device="GPU\x1b[2J")
    for name in names:
        with trace.range(name):
            trace.kernel(name, 100)
    trace.write(box.folder / "trace.json")

    def columns(line):
        return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) == "W") for c in line)

    terminal.top("trace.json")
    screen = terminal.wait(r"^red\?\[31m\?", "^行列積.*[.]{3}", "^plain", r"GPU\?\[2J", "q quit")
    for text in screen, box.run(BRICKCTL, "top", "trace.json", "--tab", "kernels", LANG="C.UTF-8").stdout:
        assert [columns(line[:line.index("25.0%")]) for line in text.splitlines() if "25.0%" in line] == [
            columns(re.search(r"^plain.*(?=25\.0%)", text, re.MULTILINE)[0])] * len(names)
    terminal.type("/行\n")
    terminal.wait("^行列積", without="^plain")
    assert re.fullmatch(r"[ -~\n]*", box.text("top", "trace.json"))


def test_long_names_of_bricks_keep_the_end_that_tells_them_apart(box, terminal):
    trace = made_up.Trace()
    for name in ("MmBackward0", "AddBackward0"):
        with trace.range("autograd::engine::evaluate_function: " * 2 + name):
            trace.kernel("k", 100)
    terminal.top(trace.write(box.folder / "trace.json"), "--tab", "bricks")
    terminal.wait(r"^. \.{3}.*: MmBackward0 ", r"^. \.{3}.*: AddBackward0 ")


def test_the_window_moves_through_a_recording(box, terminal):
    trace = made_up.Trace()
    for name in ("early", "middle", "late"):
        trace.kernel(name, 10_000)
        trace.sync()
        trace.host(0 if name == "late" else 1_400_000)
    terminal.top(trace.write(box.folder / "trace.json"))
    terminal.wait("trace.json", "window all", "^early", "^middle", "^late")
    for key, name in [("[", "late"), ("[", "middle"), ("{", "early"), ("]", "middle"), ("}", "late")]:
        terminal.press(key)
        others = {"early", "middle", "late"} - {name}
        terminal.wait("window 1 s from .* FILE", r"\^", f"^{name}", without="|".join(others))
    terminal.press("X")
    terminal.wait("A recording cannot be")


def test_a_snapshot_has_every_tab_or_all_of_one(box):
    host = box.start_host("init names:40:8 push:outer timed:longest:5 pop sync wait")
    report = snapshot_when(box, lambda report: "longest" in kernels_by_name(report))
    text = box.text("top")
    assert re.search(in_order("brick", "GPU 0", "KERNEL", "longest", "BRICK", "CATEGORY", "COMMAND", "FINDINGS"),
                     text, re.MULTILINE)
    assert "more rows: --tab kernels" in text and "\x1b" not in text and max(map(len, text.splitlines())) <= 100
    only = box.text("top", "--once", "--tab", "kernels")
    assert "BRICK" not in only and "more rows" not in only
    box.finish(host)
    final = box.report()
    assert list(report) == list(final) and report["kernels"] == final["kernels"]


def test_a_snapshot_of_a_running_job_is_its_report(box):
    step = "push:step timed:gemm:5 sync pop "
    box.start_host("init push:step push:compile sleep:300 pop timed:gemm:5 sync pop " + step * 20 + "flush wait")
    expected = box.report_when(lambda report: report["totals"]["kernel_count"] == report["steps"]["count"] == 21)
    report = snapshot_when(box, lambda report: report["totals"] == expected["totals"])
    assert report["steady"]["first_step"] == 1 and not report["quality"]["issues"]
    for section in ("verdict", "findings", "steps", "steady", "idle", "kernels", "bricks", "host_sites"):
        assert report[section] == expected[section], section
    assert re.search(r"Predicted +step [\d.]+ ms -> about", box.text("top", "--ascii", "--tab", "findings"))


def test_the_json_of_a_recording_is_its_report(box, trace):
    assert box.json("top", trace) == box.json("report", trace)


@pytest.mark.parametrize("arguments, text", [
    (["--once"], "brickctl run"), (["--json"], "brickctl run"),
    (["--collector", "unix:absent.sock"], "absent.sock"), (["absent.pb"], "absent.pb"), ([HOST], "neither"),
    (["--window", "2m"], "--window"), (["--window", "0"], "--window"), (["--window", "soon"], "--window"),
    (["--tab", "i"], "kernels, bricks")])
def test_a_snapshot_that_cannot_be_had_gets_one_line(box, arguments, text):
    result = box.run(BRICKCTL, "top", *arguments)
    assert (result.returncode, result.stdout, box.helpers("serve")) == (2, "", [])
    assert len(result.stderr.splitlines()) == 1 and text in result.stderr
