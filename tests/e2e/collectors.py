"""A `brickctl serve` for a test, and the links and clients that reach it."""

import concurrent.futures
import contextlib
import functools
import importlib
import select
import socket
import subprocess
import sys
import tempfile
import threading

import grpc

import run_format
from conftest import BRICKCTL, TIMEOUT

RECORD = "/brick.v1.Collector/Record"


@functools.cache
def schema(name="collector"):
    run_format.schemas()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", "--experimental_allow_proto3_optional", f"-I{run_format.PROTO}",
                        f"--python_out={folder}", *run_format.PROTO.glob("*.proto")], check=True)
        sys.path.insert(0, folder)
        return importlib.import_module(f"{name}_pb2")


class Collector:
    """Stores in the folder `stored`, unless it is on the default socket."""

    def __init__(self, box, *flags, listen="127.0.0.1:0", wrapper=(), **variables):
        place = ("--listen", listen, "--dir", "stored") if listen else ()
        self.process = box.start(*wrapper, BRICKCTL, "serve", *place, *flags, **variables)
        self.address = self.said("listening on ").split(",")[0]
        self.metrics = self.said("serving metrics on ") if "--metrics" in flags else None

    def said(self, words):
        """What follows these words in its next line."""
        assert select.select([self.process.stderr], [], [], TIMEOUT)[0]
        line = self.process.stderr.readline().decode()
        assert words in line
        return line.split(words)[1].strip()

    def kill(self):
        self.process.kill()
        self.process.wait()


def certify(folder, name="server"):
    """Makes NAME.crt and NAME.key for 127.0.0.1, and returns the flags that serve with them."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                    "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "2",
                    "-keyout", f"{name}.key", "-out", f"{name}.crt"], cwd=folder, check=True, capture_output=True)
    return "--tls-cert", f"{name}.crt", "--tls-key", f"{name}.key"


def channel(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)])


def record_call(link):
    return link.stream_stream(RECORD, schema().RecordRequest.SerializeToString, schema().RecordReply.FromString)


def record(address, *batches, output=b"made.pb", version=1):
    """Sends a stream as a relay would. Returns the collector's error, or None."""
    hello = schema().Hello(protocol_version=version, stream=1, output=output)
    requests = [schema().RecordRequest(hello=hello), *(schema().RecordRequest(batch=batch) for batch in batches)]
    with channel(address) as link:
        try:
            list(record_call(link)(iter(requests), timeout=TIMEOUT))
        except grpc.RpcError as error:
            return error
    return None


def watch(link, **request):
    live = schema("live")
    call = link.unary_stream("/brick.v1.Live/Watch", live.ViewRequest.SerializeToString, live.View.FromString)
    return call(live.ViewRequest(**request), timeout=TIMEOUT)


def view(address):
    with channel(address) as link:
        (only,) = watch(link, once=True)
    return only


class Link:
    """A TCP link to a collector. Its `state` is up, cut, silent (nothing passes) or deaf (no answer does)."""

    def __init__(self, collector):
        self.target = ("127.0.0.1", int(collector.address.split(":")[1]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.state = "up"
        self.connections = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near, _ = self.listener.accept()
            self.connections += 1
            threading.Thread(target=self.carry, args=(near,), daemon=True).start()

    def carry(self, near):
        """A connection that has lost bytes passes no more in that direction, as TCP would not."""
        with contextlib.suppress(OSError), near, socket.create_connection(self.target) as far:
            peers, broken = {near: far, far: near}, set()
            while self.state != "cut" and not (broken and self.state == "up"):
                for source in select.select([near, far], [], [], 0.01)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if self.state == "silent" or (self.state == "deaf" and source is far):
                        broken.add(source)
                    if source not in broken:
                        peers[source].sendall(data)


@contextlib.contextmanager
def other_machine(collector, host, ahead_ns):
    """An address whose processes seem to be on `host`, and to have a clock that far behind the collector's."""
    def rename(requests):
        for request in requests:
            for part in (request.hello, request.batch):
                if part.HasField("process"):
                    part.process.host = host.encode()
            yield request

    def forward(requests, _):
        for reply in record_call(link)(rename(requests)):
            reply.machine = reply.machine and b"elsewhere"
            reply.collector_ns = reply.collector_ns and reply.collector_ns + ahead_ns
            yield reply

    handler = grpc.stream_stream_rpc_method_handler(
        forward, schema().RecordRequest.FromString, schema().RecordReply.SerializeToString)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4),
                         [grpc.method_handlers_generic_handler("brick.v1.Collector", {"Record": handler})])
    port = server.add_insecure_port("127.0.0.1:0")
    with channel(collector.address) as link:
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(0)
