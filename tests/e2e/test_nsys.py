"""Nsight Systems exports."""

import contextlib
import gzip
import sqlite3

import pytest

import run_format
from conftest import BRICKCTL, kernels_by_brick, warnings

KIND = "CUPTI_ACTIVITY_KIND_"


def tables():
    """Two processes with the same correlation ids, each on a GPU of its own."""
    strings = ["", "scale(float *)", "cudaLaunchKernel_v7000", "cudaMemcpy_v3020", "cudaGraphLaunch_v10000", "solve"]
    rows = {"StringIds": [{"id": i, "value": text} for i, text in enumerate(strings)]}
    for device, pid in enumerate((41, 42)):
        host = {"globalTid": pid << 24 | 5}
        gpu = {"globalPid": pid << 24, "deviceId": device, "contextId": 1, "streamId": 7}
        own = {
            "TARGET_INFO_GPU": [{"id": device, "name": "Made-up GPU", "smCount": 100}],
            "NVTX_EVENTS": [{"start": 900, "end": 1200, "eventType": 59, "text": None, "textId": 5, **host}],
            KIND + "RUNTIME": [{"start": 1000 * i, "end": 1000 * i + 100, "nameId": i + 1, "correlationId": i, **host}
                               for i in (1, 2, 3)],
            KIND + "KERNEL": [{"start": 1200, "end": 1700, "correlationId": 1, "demangledName": 1, **gpu}],
            KIND + "MEMCPY": [{"start": 2020, "end": 2080, "correlationId": 2, "bytes": 600, "copyKind": 1,
                               "srcKind": 0, "dstKind": 2, **gpu}],
            KIND + "GRAPH_TRACE": [{"start": 3200, "end": 4200, "correlationId": 3, "graphId": 1, **gpu}]}
        for table, added in own.items():
            rows.setdefault(table, []).extend(added)
    return rows


def export(box, rows):
    with contextlib.closing(sqlite3.connect(box.folder / "export")) as database, database:
        for table, content in rows.items():
            columns = ", ".join(f'"{column}"' for column in content[0])
            database.execute(f"CREATE TABLE {table} ({columns})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(content[0]))})",
                                 [tuple(row.values()) for row in content])
    return box.folder / "export"


def test_processes_devices_ranges_copies_and_whole_graphs_are_read(box):
    report = box.report(export(box, tables()))
    assert [(row["source"], row["pid"]) for row in report["processes"]] == [("nsys", 41), ("nsys", 42)]
    assert [(row["name"], row["span_ns"], row["compute_ns"], row["transfer_ns"]) for row in report["devices"]] == [
        ("Made-up GPU", 3000, 1500, 60)] * 2
    assert kernels_by_brick(report) == {("solve",): {"scale": 2}}
    assert (report["totals"]["kernel_ns"], report["totals"]["graph_ns"]) == (1000, 2000)
    assert (report["copies"][0]["source"], report["copies"][0]["bytes"]) == ("pageable", 1200)
    assert "--cuda-graph-trace=node" in warnings(report)


def test_processes_that_each_see_one_gpu_as_0_keep_their_own(box):
    rows = tables()
    for table in ("KERNEL", "MEMCPY", "GRAPH_TRACE"):
        rows[KIND + table][1]["deviceId"] = 0
    rows["TARGET_INFO_CUDA_DEVICE"] = [{"pid": 41 + gpu, "cudaId": 0, "gpuId": gpu} for gpu in (0, 1)]
    rows["DIAGNOSTIC_EVENT"] = [{"text": "Profiling has started."}, {"text": "12 CUDA events were dropped."}]
    report = box.report(export(box, rows))
    assert [(row["id"], row["name"]) for row in report["devices"]] == [(0, "Made-up GPU"), (1, "Made-up GPU")]
    assert "were dropped" in warnings(report) and "started" not in warnings(report)


def test_an_import_and_a_gzipped_export_give_the_same(box):
    path = export(box, tables())
    (box.folder / "packed").write_bytes(gzip.compress(path.read_bytes()))
    box.text("import", path)
    assert box.report() == box.report("packed") == box.report(path)


@pytest.mark.parametrize("missing", tables())
def test_any_table_may_be_missing(box, missing):
    totals = box.report(export(box, {name: rows for name, rows in tables().items() if name != missing}))["totals"]
    assert totals["kernel_ns"] == (0 if missing == KIND + "KERNEL" else 1000)
    assert totals["memcpy_bytes"] == (0 if missing == KIND + "MEMCPY" else 1200)


def test_a_cut_export_gives_what_it_holds_with_a_warning(box):
    rows = tables()
    rows[KIND + "KERNEL"] = rows.pop(KIND + "KERNEL") * 2000
    path = export(box, rows)
    path.write_bytes(path.read_bytes()[:-20000])
    report = box.report(path)
    assert 0 < report["totals"]["kernel_count"] < 4000
    assert not report["quality"]["complete"] and "only part" in warnings(report)


def test_a_report_gets_the_command_that_exports_it(box):
    (box.folder / "job.nsys-rep").write_text("NVIDIA Tegra Profiler Report 2025")
    result = box.run(BRICKCTL, "report", "job.nsys-rep")
    assert result.returncode == 2 and "nsys export --type sqlite --output job.sqlite job.nsys-rep" in result.stderr


def test_another_database_is_refused(box):
    result = box.run(BRICKCTL, "report", export(box, {"customers": [{"id": 1}]}))
    assert result.returncode == 2 and "not an export of Nsight Systems" in result.stderr


@pytest.mark.parametrize("text, pid, named, invalid", [
    ("Not all CUDA events might have been collected.", 41, 1, {"completeness", "totals"}),
    ("Not all NVTX events might have been collected.", 0, 2, {"bricks"}),
    ("Not all CUDA events might have been collected.", 99, 0, None),
    ("Not all OS runtime libraries events might have been collected.", 41, 0, None),
    ("Event buffer overflow occurred, some CPU events were lost.", 41, 0, None),
    ("CUDA profiling might have not been started correctly.", 41, 1, {"completeness", "totals"}),
    ("Some IP samples were dropped: the sampling buffer overflowed.", 41, 0, None)])
def test_what_nsys_says_it_has_lost_counts_if_brick_reads_it(box, text, pid, named, invalid):
    report = box.report(export(box, {**tables(), "DIAGNOSTIC_EVENT": [{"text": text, "globalPid": pid << 24}]}))
    assert [(issue["count"], set(issue["invalidates"])) for issue in report["quality"]["issues"]
            if text[:-1] in issue["text"]] == ([(named, invalid)] if named else [])


def test_a_stream_synchronization_that_is_written_as_a_wait_for_no_event_is_one(box):
    syncs = [{"start": 5000, "end": 5100, "globalPid": 41 << 24, "syncType": 2, "streamId": 7, "eventId": event}
             for event in (0xFFFFFFFF, 3)]
    box.text("import", export(box, {**tables(), KIND + "SYNCHRONIZATION": syncs}), "-o", "run.pb")
    assert [(sync.type, sync.event) for sync in run_format.read(box.folder / "run.pb")[0].syncs] == [(3, -1), (2, 3)]


def test_a_graphs_kernels_are_under_the_ranges_of_its_capture(box):
    strings = ["", "cudaStreamBeginCapture_v10000", "cudaStreamEndCapture_v10000", "cudaGraphLaunch_v10000", "k"]
    host = {"globalTid": 41 << 24 | 5}
    calls = [(1000, 1, 1), (4000, 2, 2), (10_000, 3, 3), (20_000, 3, 4)]
    report = box.report(export(box, {
        "StringIds": [{"id": i, "value": text} for i, text in enumerate(strings)],
        "NVTX_EVENTS": [{"start": start, "end": end, "eventType": 59, "text": text, **host}
                        for start, end, text in [(500, 5000, "set-up"), (2000, 2900, "attn"), (3000, 3900, "mlp")]],
        KIND + "RUNTIME": [{"start": start, "end": start + 100, "nameId": name, "correlationId": correlation, **host}
                           for start, name, correlation in calls],
        "CUDA_GRAPH_NODE_EVENTS": [
            {"start": start, "graphNodeId": node, "originalGraphNodeId": original, **host}
            for start, node, original in [(2100, 1, None), (3100, 2, None), (6000, 11, 1), (6000, 12, 2)]],
        KIND + "KERNEL": [
            {"start": start + 1000 * i, "end": start + 1100 * i, "globalPid": 41 << 24, "deviceId": 0, "streamId": 7,
             "correlationId": correlation, "demangledName": 4, "graphNodeId": 10 + i}
            for start, _, correlation in calls[2:] for i in (1, 2)]}))
    assert {tuple(brick["path"]): (brick["count"], brick["gpu_ns"]) for brick in report["bricks"]} == {
        ("set-up",): (1, 0), ("attn",): (2, 200), ("mlp",): (2, 400)}
