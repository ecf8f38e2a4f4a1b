"""Who may reach a collector, what it takes from them, and what a run gives away."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest
import zstandard

import run_format
from collectors import Collector, certify, record, view
from conftest import BRICKCTL, HOST, LIBRARY, assert_clean, wait_until


def refusal(box, *arguments, **variables):
    result = box.run(BRICKCTL, *arguments, **variables)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
    return result.stderr


def tcp_sockets(pid):
    inodes = {f"socket:[{line.split()[9]}]" for table in Path("/proc/net").glob("tcp*")
              for line in table.read_text().splitlines()[1:]}
    return [fd for fd in Path(f"/proc/{pid}/fd").iterdir() if os.readlink(fd) in inodes]


@pytest.fixture
def guarded(box):
    (box.folder / "token").write_text("right\n")
    return Collector(box, *certify(box.folder), "--token-file", "token")


def test_the_right_token_records_over_tls(box, guarded):
    result = box.run(BRICKCTL, "run", "--collector", guarded.address, "--tls-ca", "server.crt", "--token-file", "token",
                     "--", "sh", "-c", f"cd /; {HOST} flood:7 sync")
    assert result.returncode == 0
    report = box.report("stored/run.pb")
    assert_clean(report)
    assert report["totals"]["kernel_count"] == 7


@pytest.mark.parametrize("tls", [True, False])
@pytest.mark.parametrize("token, words", [("wrong", "the token is wrong"), (None, "it needs a token")])
def test_a_wrong_token_is_refused_and_the_program_runs_on(box, tls, token, words):
    collector = Collector(box, *(certify(box.folder) if tls else ()), BRICK_TOKEN="right")
    variables = {"BRICK_COLLECTOR": collector.address, "BRICK_TOKEN": token,
                 "BRICK_TLS_CA": "server.crt" if tls else None}
    result = box.host("flood:7 sync", **variables)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (0, "done\n", 1)
    for text in (result.stderr, refusal(box, "stop", **variables), refusal(box, "run", "--", "true", **variables)):
        assert words in text and "BRICK_TOKEN" in text and collector.address in text
    assert os.listdir(box.folder / "stored") == []
    assert words in collector.said("refused a client: ")


def test_viewers_and_orders_take_the_token_as_flags(box, guarded):
    flags = ["--collector", guarded.address, "--tls-ca", "server.crt", "--token-file", "token"]
    assert box.json("top", *flags)["processes"] == []
    assert "token" not in box.run(BRICKCTL, "reset", *flags).stderr
    assert "needs a token" in refusal(box, "top", "--once", *flags[:-2])


def test_a_viewer_needs_the_token_too(box):
    with pytest.raises(grpc.RpcError, match="it needs a token"):
        view(Collector(box, BRICK_TOKEN="right").address)


@pytest.mark.parametrize("authority, words", [
    (None, "set BRICK_TLS_CA"), ("other.crt", "does not vouch"), ("token", "no PEM"), ("absent", "cannot read")])
def test_a_client_that_cannot_trust_the_collector_says_why(box, guarded, authority, words):
    certify(box.folder, "other")
    assert words in refusal(box, "stop", BRICK_COLLECTOR=guarded.address, BRICK_TOKEN="right", BRICK_TLS_CA=authority)


@pytest.mark.parametrize("flags", [
    "--listen 0.0.0.0:0", "--listen :0", "--listen [::]:0", "--listen 0.0.0.0:0 --token-file token",
    "--listen 0.0.0.0:0 --tls-cert server.crt --tls-key server.key", "--metrics 0.0.0.0:0"])
def test_an_address_that_others_can_reach_needs_tls_and_a_token(box, flags):
    certify(box.folder)
    (box.folder / "token").write_text("right")
    assert "needs TLS and a token" in refusal(box, "serve", *flags.split())


def test_insecure_allows_such_an_address(box):
    # It is not known as a loopback address, and yet only this machine can reach it.
    host = "::ffff:127.0.0.1"
    try:
        socket.create_server((host, 0), family=socket.AF_INET6, dualstack_ipv6=True).close()
    except (OSError, ValueError):
        pytest.skip("no IPv6")
    assert "--insecure" in refusal(box, "serve", "--listen", f"[{host}]:0")
    port = Collector(box, "--insecure", listen=f"[{host}]:0").address.split(":")[-1]
    assert box.host("flood:7 sync", BRICK_COLLECTOR=f"127.0.0.1:{port}").stderr == ""
    assert_clean(box.report("stored/run.pb"))


@pytest.mark.parametrize("flags, words", [
    ("--listen nonsense", "HOST:PORT"), ("--listen 127.0.0.1:70000", "HOST:PORT"), ("--keep soon", "such as 10m"),
    ("--keep-size 1", "such as 1G"), ("--token-file /dev/null", "is empty"), ("--dir /dev/null/x", "cannot use"),
    ("--tls-cert server.crt --tls-key other.key", "not the key"), ("--tls-cert other.key --tls-key other.key", "PEM")])
def test_a_bad_setting_gets_one_line(box, flags, words):
    certify(box.folder)
    certify(box.folder, "other")
    assert words in refusal(box, "serve", *flags.split())


def test_nothing_listens_on_tcp_unless_asked(box):
    assert len(tcp_sockets(Collector(box).process.pid)) == 1
    host = box.start_host("launch:k sync wait")
    box.report_when(lambda report: report["kernels"])
    assert [len(tcp_sockets(pid)) for pid in (host.pid, *box.helpers("relay"), *box.helpers("serve\0--private"))] \
        == [0, 0, 0]


def test_a_socket_is_for_its_owner_and_needs_a_safe_folder(box):
    path = box.runtime / "named.sock"
    Collector(box, listen=f"unix:{path}")
    assert path.stat().st_mode & 0o777 == 0o600
    assert "in use" in refusal(box, "serve", "--listen", f"unix:{path}")
    shared = box.runtime / "shared"
    shared.mkdir()
    shared.chmod(0o770)
    assert "other users can write" in refusal(box, "serve", "--listen", f"unix:{shared}/s")
    if os.getuid() == 0:
        shared.chmod(0o700)
        os.chown(shared, 1, 1)
        assert "another user owns" in refusal(box, "serve", "--listen", f"unix:{shared}/s")


def test_a_runtime_folder_that_others_can_write_to_is_not_used(box):
    (box.runtime / "brick").mkdir()
    (box.runtime / "brick").chmod(0o777)
    assert_clean(box.profile("launch:k sync", TMPDIR=box.runtime))
    assert list((box.runtime / "brick").iterdir()) == []


@pytest.mark.parametrize("name", ["../job", "a/b", ".hidden", "x" * 129])
def test_a_bad_run_name_gets_one_line(box, name):
    result = box.host("launch:k sync", BRICK_RUN=name)
    assert (result.returncode, len(result.stderr.splitlines()), box.files()) == (0, 1, [])
    assert "BRICK_RUN" in result.stderr


def test_no_name_leaves_the_folder(box):
    collector = Collector(box)
    (box.folder / "stored/link.pb").symlink_to("../outside.pb")
    for output in (b"..", b"a/", b"a\0b", b"link.pb"):
        assert "cannot write" in record(collector.address, output=output).details()
    assert record(collector.address, output=b"../up.pb") is None
    assert (box.files(), sorted(os.listdir(box.folder / "stored"))) == (["stored"], ["link.pb", "up.pb"])


def test_a_stream_past_a_limit_is_refused_and_the_collector_goes_on(box):
    collector = Collector(box)
    run_pb2, events_pb2, _ = run_format.schemas()
    compress = zstandard.ZstdCompressor().compress

    def refused(**fields):
        return record(collector.address, run_pb2.Batch(**{"stream": 1, "sequence": 1, **fields}))

    assert refused(events=bytes(33 << 20)).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "at most 64 MiB" in refused(events=compress(bytes(65 << 20))).details()
    assert "zstd frames" in refused(details=b"garbage").details()
    names = events_pb2.Definitions(first_string=1, strings=[b"n"] * (2**18 + 1))
    assert "at most 262144 names" in refused(definitions=compress(names.SerializeToString())).details()
    assert "only its own batches" in refused(stream=2).details()
    assert "same brick on both sides" in record(collector.address, version=99).details()
    assert all(not run_format.read(path) for path in (box.folder / "stored").iterdir())
    assert box.host("launch:k sync", BRICK_COLLECTOR=collector.address).stderr == ""


def test_a_process_past_the_connection_limit_waits_for_a_place(box):
    collector = Collector(box, "--max-connections", 1)
    with socket.create_connection(("127.0.0.1", int(collector.address.split(":")[1]))) as first:
        assert first.recv(1)
        host = box.start_host("flood:7 sync wait", BRICK_COLLECTOR=collector.address)
        assert collector.said("turning clients away") == "at --max-connections 1"
    wait_until(lambda: os.listdir(box.folder / "stored"))
    assert box.finish(host) == ""
    assert box.report("stored/run.pb")["totals"]["kernel_count"] == 7


def test_a_run_is_private_and_holds_no_variable(box):
    box.decode(SECRET="hunter2", BRICK_TOKEN="hunter2", RANK=5)
    run = box.folder / "run.pb"
    assert run.stat().st_mode & 0o777 == 0o600
    batches = [chunk.batch for chunk in run_format.schemas()[0].Run.FromString(run.read_bytes()).chunks]
    plain = run.read_bytes() + b"".join(zstandard.ZstdDecompressor().decompress(frame) for batch in batches
                                        for frame in (batch.definitions, batch.events, batch.details) if frame)
    assert b"rmsnorm" in plain and b"hunter2" not in plain and b"SECRET" not in plain


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
@pytest.mark.parametrize("flags, admitted", [((), False), (("--insecure",), True)])
def test_without_a_token_another_local_user_is_refused_but_reads_the_metrics(box, flags, admitted):
    collector = Collector(box, "--metrics", "127.0.0.1:0", *flags)
    host = box.start_host("flood:7 sync wait", BRICK_COLLECTOR=collector.address)
    box.report_when(lambda report: report["kernels"], "stored/run.pb")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        brickctl = shutil.copy(BRICKCTL, folder)

        def as_stranger(*command):
            return subprocess.run(command, user=65534, cwd=folder, env={}, capture_output=True, text=True, check=False)

        for command in (["top", "--json"], ["stop"]):
            result = as_stranger(brickctl, *command, "--collector", collector.address)
            assert (result.returncode == 0, "only its own user" in result.stderr) == (admitted, not admitted)
        shutil.copy(LIBRARY, folder)
        result = as_stranger(brickctl, "run", "--collector", collector.address, "--", "/bin/true")
        assert (result.returncode == 0, "only its own user" in result.stderr) == (admitted, not admitted)
        scrape = f"import urllib.request; print(urllib.request.urlopen('{collector.metrics}').read())"
        assert "brick_processes" in as_stranger("/usr/bin/python3", "-c", scrape).stdout
    assert box.json("top", "--collector", collector.address)["processes"][0]["pid"] == host.pid


@pytest.mark.parametrize("flag", [["--token", "secret"], ["--token=secret"]])
def test_a_token_leaves_the_command_line(box, flag):
    collector = Collector(box, BRICK_TOKEN="secret")
    result = box.run(BRICKCTL, "run", "--collector", collector.address, *flag, "--", "sh", "-c",
                     f"{HOST} flood:7 sync; for pid in $PPID $(pgrep -P $PPID); do cat /proc/$pid/cmdline; done")
    assert "--token" in result.stdout and "secret" not in result.stdout
    assert box.report("stored/run.pb")["totals"]["kernel_count"] == 7
