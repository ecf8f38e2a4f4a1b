"""An input past a stated limit is refused, in little memory."""

import gzip
import json
import struct
import zlib

import pytest
import run_format
import zstandard
from conftest import BRICKCTL, HOST

MIB = 1 << 20
START = b'{"schemaVersion": 1, "traceEvents": ['
KERNEL = b'{"ph": "X", "cat": "kernel", "name": "%s", "pid": 0, "tid": 7, "ts": 1, "dur": 2}'


def capped(box, *arguments):
    return box.run("prlimit", f"--data={512 * MIB}", "--cpu=60", BRICKCTL, *arguments)


def write_bomb(path, start, filler, gib=4):
    """A gzip file may have any number of members."""
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * (16 * MIB // len(filler))) * (64 * gib))


def assert_refused(result, text):
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert text in result.stderr


@pytest.mark.parametrize("start, filler, text", [
    (START + b'{"name": "', b"a", "over 64 MiB"),
    (START + b'{"ts": ', b"1", "JSON"),
    (START + b'{"args": {"Input Dims": [', b"1,", "over 64 MiB"),
    (START, b" ", "over 64 MiB"),
    (START, b"[", "Nested too deeply"),
    (START, b'{"a":', "Nested too deeply"),
    (START, b'{"ph": "i", "name": "%s"},' % (b"a" * 4000), "250 times"),
    (b"SQLite format 3\0", b"\0", "250 times"),
    (b"\x0a\x20\x09BRICKRUN", b"\0", "250 times"),
], ids=["name", "number", "list", "space", "arrays", "objects", "events", "sqlite", "run"])
def test_an_endless_input_is_refused(box, start, filler, text):
    write_bomb(box.folder / "bomb.gz", start, filler)
    assert_refused(capped(box, "report", "bomb.gz"), text)


def test_a_name_of_a_mebibyte_is_read_and_a_longer_one_costs_only_its_event(box):
    names = [b"a" * MIB, b"b" * (MIB + 1), b"c"]
    (box.folder / "trace").write_bytes(START + b",".join(KERNEL % name for name in names) + b"]}")
    report = box.report("trace")
    assert sorted(kernel["name"].encode() for kernel in report["kernels"]) == [names[0], names[2]]
    assert not report["quality"]["complete"]
    assert "1 of its events were skipped, as their names are over 1 MiB" in str(report["quality"]["warnings"])


def test_ranges_nested_far_too_deep_share_a_row(box):
    ranges = [b'{"ph": "X", "cat": "cpu_op", "name": "r%dx", "tid": 1, "ts": %d, "dur": %d}' % (i, i, 2 * (50000 - i))
              for i in range(50000)]
    (box.folder / "trace").write_bytes(START + b",".join([*ranges, KERNEL % b"k"]) + b"]}")
    result = capped(box, "report", "trace", "--json")
    paths = [brick["path"] for brick in json.loads(result.stdout)["bricks"]]
    assert [path[256:] for path in paths if len(path) > 256] == [["(more bricks)"]]


def test_what_came_before_a_limit_is_reported_with_a_warning(box):
    write_bomb(box.folder / "bomb.gz", START + KERNEL % b"first" + b', {"name": "', b"a")
    result = capped(box, "report", "bomb.gz")
    assert result.returncode == 0 and "first" in result.stdout and "64 MiB" in result.stdout


@pytest.mark.parametrize("mib", [1, 60])
def test_a_batch_of_too_many_rows_counts_as_missing(box, mib):
    box.profile("flood:7 sync")
    run_pb2, events_pb2, _ = run_format.schemas()
    events = events_pb2.Events()
    events.calls.times.gap_ns.extend([0] * MIB)
    # Messages that follow each other are merged.
    chunk = run_pb2.Chunk(batch={"stream": 1, "sequence": 1,
                                 "events": zstandard.compress(events.SerializeToString() * mib)})
    chunk.checksum = zlib.crc32(chunk.SerializeToString())
    chunk.marker = int.from_bytes(b"BRICKRUN", "little")
    with (box.folder / "run.pb").open("ab") as run:
        run.write(run_pb2.Run(chunks=[chunk]).SerializeToString())
    result = capped(box, "report")
    assert result.returncode == 0 and "1 batch of events is missing" in result.stdout and "k6" in result.stdout


@pytest.mark.parametrize("mib", [40, 70, 100])
def test_a_lack_of_memory_is_named(box, mib):
    (box.folder / "trace").write_bytes(START + b",".join(KERNEL % (b"%d" % i + b"a" * 999000) for i in range(200)))
    assert_refused(box.run("prlimit", f"--data={mib * MIB}", BRICKCTL, "report", "trace"), "out of memory")


def test_a_report_that_lacks_memory_leaves_the_programs_exit_status(box):
    result = box.run(BRICKCTL, "run", "--", "sh", "-c",
                     f"{HOST} flood:70000 sync; prlimit --pid $PPID --data=4096; exit 7", sim="kernel_ns=0")
    assert result.returncode == 7 and "raise the limit" in result.stderr


def test_a_fatbin_entry_of_over_a_gibibyte_is_not_unpacked(box):
    size = 1025 * MIB
    packer = zstandard.ZstdCompressor().compressobj(size)
    packed = b"".join(packer.compress(b" " * MIB) for _ in range(1025)) + packer.flush()
    entry = struct.pack("<HHIQIIIIQQQQ", 1, 0, 64, len(packed), len(packed), 0, 0, 90, 0, 0x8000, 0, size) + packed
    (box.folder / "fatbin").write_bytes(struct.pack("<IHHQ", 0xba55ed50, 1, 16, len(entry)) + entry)
    assert_refused(capped(box, "ptx", "fatbin"), "damaged")


@pytest.mark.parametrize("mib, is_kept", [(23, True), (25, False)])
def test_a_kernel_with_too_much_ptx_is_recorded_without_it(box, mib, is_kept):
    line = b"mov.b64 %%rd1, 0x%s;\n" % (b"0" * 1005)
    (box.folder / "long.ptx").write_bytes(
        b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry big()\n{\n" + line * (1024 * mib) + b"}\n")
    (kernel,) = box.profile("load:long.ptx run:big sync")["kernels"]
    assert (kernel["count"], kernel["no_ptx"]) == (1, None if is_kept else "its PTX is too large to keep")
    if not is_kept:
        assert "over 24 MiB" in capped(box, "ptx", "long.ptx", "--kernel", "big", "--grid", 1, "--block", 1).stdout
