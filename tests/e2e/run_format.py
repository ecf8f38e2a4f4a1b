"""A reader of run.pb written from proto/ and docs/format.md alone. It shares no code with brick."""

import collections
import functools
import importlib
import itertools
import subprocess
import sys
import tempfile
import types
import zlib
from pathlib import Path

import zstandard

PROTO = Path(__file__).resolve().parents[2] / "proto"
DELTA_COLUMNS = {"thread", "scope", "sequence", "correlation", "graph_node", "node_scope", "address", "pool",
                 "position"}
TABLES = ("ranges", "marks", "calls", "works", "syncs", "memory", "notes")


@functools.cache
def schemas():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", "--experimental_allow_proto3_optional", f"-I{PROTO}",
                        f"--python_out={folder}", "run.proto", "events.proto", "code.proto"], check=True)
        sys.path.insert(0, folder)
        return [importlib.import_module(f"{name}_pb2") for name in ("run", "events", "code")]


def unpack(frame, message):
    return message.FromString(zstandard.ZstdDecompressor().decompress(frame) if frame else b"")


def column(values, length, delta):
    values = list(values) or [0] * length
    assert len(values) == length
    return list(itertools.accumulate(values)) if delta else values


def rows(table, by_shape):
    length = len(table.times.gap_ns)
    columns = {field.name: column(getattr(table, field.name), length, field.name in DELTA_COLUMNS)
               for field in table.DESCRIPTOR.fields if field.name not in ("times", "content")}
    end = 0
    last_duration = collections.defaultdict(int)
    for i, duration in enumerate(column(table.times.duration_ns, length, delta=False)):
        row = types.SimpleNamespace(**{name: values[i] for name, values in columns.items()})
        if by_shape:
            duration = last_duration[row.shape] = last_duration[row.shape] + duration
        row.start_ns = end + table.times.gap_ns[i]
        row.end_ns = end = row.start_ns + duration
        yield row


class Dictionary:
    def __init__(self):
        self.strings = {0: ""}
        self.paths = {0: ()}
        self.domains = {0: ""}
        self.shapes = {}
        self.invocations = {0: None}

    def extend(self, added):
        self.strings.update(enumerate((text.decode() for text in added.strings), added.first_string))
        self.shapes.update(enumerate(added.shapes, added.first_shape))
        self.invocations.update(enumerate(added.invocations, added.first_invocation))
        length = len(added.scopes.name)
        scopes = zip(column(added.scopes.parent, length, delta=True),
                     column(added.scopes.name, length, delta=True),
                     column(added.scopes.domain, length, delta=False))
        for scope, (parent, name, domain) in enumerate(scopes, added.first_scope):
            self.paths[scope] = (*self.paths[parent], self.strings[name])
            self.domains[scope] = self.strings[domain]

    def resolve(self, row):
        if hasattr(row, "scope"):
            row.path, row.domain = self.paths[row.scope], self.domains[row.scope]
        if hasattr(row, "name"):
            row.name = self.strings[row.name]
        if hasattr(row, "invocation"):
            row.invocation = self.invocations[row.invocation]
        if hasattr(row, "shape"):
            row.shape = self.shapes[row.shape]
            row.name = self.strings[row.shape.name]
            row.node_path = self.paths[row.node_scope]
            row.node_invocation = self.invocations[row.node_invocation]
        return row


def read(path):
    """Returns each process, with its tables as lists of rows whose ids are resolved."""
    run_pb2, events_pb2, code_pb2 = schemas()
    chunks = run_pb2.Run.FromString(Path(path).read_bytes()).chunks
    assert chunks[0].segment.format_version == 1
    streams = collections.defaultdict(lambda: types.SimpleNamespace(
        thread_names={}, sequences=[], details=code_pb2.Details(), **{name: [] for name in TABLES}))
    dictionaries = collections.defaultdict(Dictionary)
    for chunk in chunks:
        assert chunk.marker.to_bytes(8, "little") == b"BRICKRUN"
        checksum = chunk.checksum
        chunk.marker = chunk.checksum = 0
        assert zlib.crc32(chunk.SerializeToString()) == checksum
        if not chunk.HasField("batch"):
            continue
        batch = chunk.batch
        stream, dictionary = streams[batch.stream], dictionaries[batch.stream, batch.dictionary]
        if batch.HasField("process"):
            stream.process = batch.process
        if batch.sequence:
            stream.sequences.append(batch.sequence)
            stream.progress = batch.progress
        definitions = unpack(batch.definitions, events_pb2.Definitions)
        dictionary.extend(definitions)
        stream.thread_names.update((t.thread, t.name.decode()) for t in definitions.thread_names)
        stream.details.MergeFrom(unpack(batch.details, code_pb2.Details))
        events = unpack(batch.events, events_pb2.Events)
        for name in TABLES:
            for row in rows(getattr(events, name), by_shape=name == "works"):
                if row.end_ns != 0 and row.end_ns >= row.start_ns:
                    assert batch.first_ns <= row.start_ns and row.end_ns <= batch.last_ns
                getattr(stream, name).append(dictionary.resolve(row))
    return list(streams.values())


def read_ptx(path):
    """Returns a (hash, text) for each chunk of code."""
    run_pb2, _, code_pb2 = schemas()
    return [(chunk.code.hash, unpack(chunk.code.content, code_pb2.Ptx).text.decode())
            for chunk in run_pb2.Run.FromString(Path(path).read_bytes()).chunks if chunk.HasField("code")]


def rewrite(path, change):
    """Calls `change` on each batch. A file's index has the offsets of its chunks, so their sizes must stay."""
    run = schemas()[0].Run.FromString(Path(path).read_bytes())
    data = Path(path).read_bytes()
    for chunk in run.chunks:
        if chunk.HasField("batch"):
            before, marker = chunk.SerializeToString(), chunk.marker
            change(chunk.batch)
            chunk.marker = chunk.checksum = 0
            chunk.checksum, chunk.marker = zlib.crc32(chunk.SerializeToString()), marker
            assert len(before) == chunk.ByteSize() and before in data
            data = data.replace(before, chunk.SerializeToString())
    Path(path).write_bytes(data)
