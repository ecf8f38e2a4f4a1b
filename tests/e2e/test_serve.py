"""The daemon, and the flight recorder."""

import configparser
import contextlib
import os
import shutil
import signal
import subprocess
import time

import grpc
import pytest

from collectors import Collector, certify, channel, view, watch
from conftest import (BRICKCTL, HOST, ROOT, TIMEOUT, assert_clean, assert_flood_is_nested, kernels_by_brick,
                      kernels_by_name, wait_until, warnings)

GRAPH = "push:setup begin_capture push:inner on_stream:node pop end_capture instantiate pop "
REPLAYS = "push:step replay:3000 pop sync flush wait "
UNIT = ROOT / "examples/brick.service"


def event_files(folder):
    return sorted(path.name for path in folder.glob("events-*.pb"))


def has_lost_its_start(folder):
    return any(not name.startswith("events-000000") for name in event_files(folder)[:1])


def test_it_answers_health_checks_and_reflection(box):
    with channel(Collector(box).address) as link:
        serving = b"\x08\x01"
        for request in (b"", b"\x0a\x12brick.v1.Collector", b"\x0a\x0dbrick.v1.Live"):
            assert link.unary_unary("/grpc.health.v1.Health/Check")(request, timeout=TIMEOUT) == serving
        reflect = link.stream_stream("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
        list_services, describe_symbol = b"\x3a\x00", b"\x22\x12brick.v1.Collector"
        services, description = reflect(iter([list_services, describe_symbol]), timeout=TIMEOUT)
    assert b"brick.v1.Collector" in services and b"brick.v1.Live" in services
    assert b"RecordRequest" in description


def test_sigterm_stops_it_cleanly_under_load(box):
    address = f"unix:{box.runtime}/named.sock"
    collector = Collector(box, listen=address)
    host = box.start_host("flood:7 sync wait flood:70000 sync wait", BRICK_COLLECTOR=address, BRICK_ON_FULL="wait")
    box.report_when(lambda report: report["kernels"], "stored/run.pb")
    host.stdin.write(b"\n")
    collector.process.terminate()
    assert collector.process.communicate(timeout=TIMEOUT) == (b"", b"") and collector.process.returncode == 0
    assert not (box.runtime / "named.sock").exists()
    assert "The file" not in warnings(box.report("stored/run.pb"))
    Collector(box, listen=address)
    box.expect(host, b"waiting")
    assert box.finish(host) == ""
    report = box.report("stored/run.pb")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 70007


def test_with_no_address_it_serves_this_users_programs(box):
    collector = Collector(box, listen=None)
    assert_clean(box.profile("launch:k sync"))
    assert box.helpers("serve") == [collector.process.pid]


def test_viewers_that_do_not_read_cost_the_run_nothing_and_are_limited(box):
    address = Collector(box).address
    with contextlib.ExitStack() as links:
        viewers = [watch(links.enter_context(channel(address))) for _ in range(32)]
        assert all(not next(viewer).processes for viewer in viewers)
        with pytest.raises(grpc.RpcError, match="32 viewers"):
            view(address)
        assert box.host("flood:7000 sync", BRICK_COLLECTOR=address).stderr == ""
        assert any(seen.report.totals.kernel_count == 7000 for seen in viewers[0])
    report = box.report("stored/run.pb")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 7000


def test_the_systemd_unit_is_valid_and_its_command_serves(box):
    text = UNIT.read_text().replace("ExecStart=brickctl", f"ExecStart={BRICKCTL}")
    if shutil.which("systemd-analyze"):
        (box.folder / UNIT.name).write_text(text)
        result = subprocess.run(["systemd-analyze", "verify", box.folder / UNIT.name], capture_output=True, text=True)
        assert result.returncode == 0 and UNIT.name not in result.stderr, result.stderr
    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read_string(text.replace("\\\n", ""))
    command = unit["Service"]["ExecStart"].replace("%d/", "").replace("%S/brick", "stored").split()
    certify(box.folder, "tls")
    (box.folder / "token").write_text("right")
    flags = ["127.0.0.1:0" if word.startswith("0.0.0.0:") else word for word in command[2:]]
    collector = Collector(box, *flags, listen=None)
    result = box.host("flood:7 sync", BRICK_COLLECTOR=collector.address, BRICK_TLS_CA="tls.crt", BRICK_TOKEN="right")
    assert (result.stderr, box.report("stored/run.pb")["totals"]["kernel_count"]) == ("", 7)


def test_a_recorder_within_its_limits_reads_like_a_file(box):
    assert_clean(box.decode("--graph", BRICK_OUTPUT="run.pb"))
    whole = kernels_by_brick(box.report())
    report = box.decode("--graph", BRICK_KEEP="1h")
    assert_clean(report)
    assert kernels_by_brick(report) == whole
    assert all(kernel["ptx_hash"] for kernel in report["kernels"])
    assert ".entry" in box.text("source", "rmsnorm", "--ptx")
    assert box.files() == ["run.1.pb", "run.pb"]
    run = box.folder / "run.pb"
    assert {path.stat().st_mode & 0o077 for path in (run, *run.iterdir())} == {0}


def steps_so_far(report):
    return report["steps"]["first_index"] + report["steps"]["count"] if report["steps"] else 0


@pytest.mark.parametrize("daemon", [True, False])
def test_a_recorder_keeps_to_its_size_and_is_always_readable(box, daemon):
    variables = {"BRICK_COLLECTOR": Collector(box, "--keep-size", "128K").address} if daemon else {
        "BRICK_KEEP_SIZE": "128K"}
    run = box.folder / ("stored/run.pb" if daemon else "run.pb")
    host = box.start_host(GRAPH + REPLAYS * 40 + "push:last replay:5 pop sync", **variables)
    box.report_when(lambda report: report["kernels"], run)
    for steps in range(2, 41):
        box.resume(host)
        assert set(kernels_by_brick(box.report(run))) == {("step", "inner")}
        # Files are deleted whole, so how much is left depends on how many steps share a batch.
        if steps % 3 == 0:
            box.report_when(lambda report, steps=steps: steps_so_far(report) == steps, run)
    assert box.finish(host) == ""

    assert has_lost_its_start(run) and 64 << 10 < sum(path.stat().st_size for path in run.iterdir()) <= 128 << 10
    report = box.report(run)
    bricks = kernels_by_brick(report)
    assert bricks[("last", "inner")] == {"node": 5} and 0 < bricks[("step", "inner")]["node"] < 40 * 3000
    assert report["quality"]["complete"] and "flight recorder has deleted" in warnings(report)


def test_a_recorder_forgets_what_is_older_than_its_time(box):
    host = box.start(BRICKCTL, "run", "--keep", "1s", "--json", "--", HOST, "launch:old", "sync", "flush",
                     *["wait", "launch:new", "sync"] * 1000)
    box.report_when(lambda report: report["kernels"])
    while "old" in kernels_by_name(box.report()):
        box.resume(host)
        time.sleep(0.1)
    assert "flight recorder has deleted" in box.finish(host)
    assert "old" not in kernels_by_name(box.report()) and has_lost_its_start(box.folder / "run.pb")


def test_a_recorder_goes_on_in_its_folder_after_its_collector_is_killed(box):
    collector = Collector(box, "--keep-size", "1M")
    host = box.start_host("flood:28000 sync wait flood:28000 sync wait", BRICK_COLLECTOR=collector.address)
    run = box.folder / "stored/run.pb"
    wait_until(lambda: len(event_files(run)) > 0)
    host.stdin.write(b"\n")
    collector.process.send_signal(signal.SIGKILL)
    collector.process.wait()
    Collector(box, "--keep-size", "1M", listen=collector.address)
    box.expect(host, b"waiting")
    assert box.finish(host) == ""
    assert box.host("flood:7 sync", BRICK_COLLECTOR=collector.address).stderr == ""
    assert os.listdir(box.folder / "stored") == ["run.pb"] and len(event_files(run)) > 1
    report = box.report(run)
    assert_clean(report)
    assert_flood_is_nested(report)
    assert report["totals"]["kernel_count"] == 56007
