"""Allocations, by device, pool and brick."""

import pytest

from conftest import BRICKCTL, HOST, assert_clean
from made_up import Trace, report_on


def use(count, allocated, peak, live):
    return {"count": count, "allocated_bytes": allocated, "peak_bytes": peak, "live_at_exit_bytes": live}


@pytest.mark.parametrize("sim", ["", "version=18", "version=24", "reverse_records", "nested_own_id"])
def test_peak_total_and_live_memory_by_device_and_brick(box, sim):
    report = box.profile(
        "push:load malloc:weights:1000 malloc_host:staging:64 pop "
        "push:step malloc:a:300 malloc:b:200 free:a free:b malloc:a:400 pop free:a free_host:staging "
        "launch:k sync device:1 malloc:other:7", sim=f"devices=2,{sim}")
    assert_clean(report)
    first, second = report["devices"]
    assert (first["memory"], second["memory"]) == (use(4, 1900, 1500, 1000), use(1, 7, 7, 7))
    assert (first["sm_count"], first["memory_total_bytes"], second["span_ns"]) == (132, 80 << 30, 0)
    assert report["pinned_memory"] == use(1, 64, 64, 0)
    assert {brick["path"][0]: brick["memory"] for brick in report["bricks"]} == {
        "load": use(2, 1064, 1064, 1000), "step": use(3, 900, 500, 0)}
    assert report["pools"] == []


@pytest.mark.parametrize("sim", ["", "version=18"])
def test_a_pool_has_its_reserved_and_used_peaks(box, sim):
    report = box.profile("malloc_async:a:1000 malloc_async:b:500 free_async:a free_async:b malloc_async:a:10 "
                         "launch:k sync", sim=sim)
    (pool,) = report["pools"]
    assert (pool["peak_used_bytes"], pool["peak_reserved_bytes"]) == (1500, 32 << 20)
    assert report["devices"][0]["memory"] == use(3, 1510, 1500, 10)
    text = box.run(BRICKCTL, "report").stdout
    assert "1.50 kB used, of 33.6 MB reserved" in text and "132 SMs" in text and "1.50 kB of 85.9 GB" in text


def test_processes_in_turn_do_not_add_to_each_others_peak(box):
    box.run(BRICKCTL, "run", "--", "sh", "-c", f"{HOST} malloc:a:100; {HOST} malloc:a:70")
    assert box.report()["devices"][0]["memory"] == use(2, 170, 100, 170)


def test_a_reset_frees_the_devices_memory(box):
    assert box.profile("malloc:a:10 reset malloc:b:70 free:b")["devices"][0]["memory"] == use(2, 80, 70, 0)


def test_memory_is_followed_through_a_pause(box):
    report = box.profile("malloc:a:10 launch:k sync profiler_stop free:a malloc:b:30")
    assert report["devices"][0]["memory"] == use(2, 40, 30, 30)


def test_memory_is_unknown_where_no_allocation_was_seen(box):
    report = box.profile("push:a launch:k sync pop")
    assert [report["devices"][0]["memory"], report["bricks"][0]["memory"], report["pinned_memory"]] == [None] * 3
    assert "MEMORY" not in box.run(BRICKCTL, "report").stdout


def test_pytorchs_tensors_count_under_the_operator_that_the_program_called(box):
    trace = Trace()
    total = 5000  # The weights.

    def tensor(address, size, device_type=1):
        nonlocal total
        total += size * device_type
        trace.host(1)
        trace.events.append({"ph": "i", "name": "[memory]", "pid": 100, "tid": 1, "ts": trace.now, "args": {
            "Device Type": device_type, "Device Id": 0, "Addr": address, "Bytes": size, "Total Allocated": total,
            "Total Reserved": 9000}})
        trace.host(1)

    for layer in range(3):
        with trace.range(f"layers.{layer}"):
            with trace.range("aten::linear", "cpu_op"):
                trace.host(1)
                with trace.range("aten::empty", "cpu_op"):
                    tensor(100 + layer, 200)
            with trace.range("aten::softmax", "cpu_op"):
                tensor(200, 900 if layer == 1 else 50)
                tensor(300, 7777, device_type=0)
                trace.kernel("k", 10)
                tensor(200, -900 if layer == 1 else -50)
    tensor(1, -5000)
    report = report_on(box, trace)
    assert report["devices"][0]["memory"] == use(6, 1600, 6300, 600)
    assert {"/".join(brick["path"]): brick["held_at_peak_bytes"] for brick in report["bricks"]
            if brick["held_at_peak_bytes"]} == {
        "layers.0/aten::linear": 200, "layers.1/aten::linear": 200, "layers.1/aten::softmax": 900}
    text = " ".join(box.text("report", "trace.json", "--section", "memory").split())
    assert "in layers.* > aten::linear 3 600 B 400 B 600 B" in text and "before the recording 5.00 kB" in text
    box.text("import", "trace.json", "-o", "imported.pb")
    assert box.report("imported.pb")["bricks"] == report["bricks"]


def test_long_paths_that_end_alike_get_rows_that_differ(box):
    tail = "push:a_module_with_a_very_long_name_indeed push:linear malloc:{0}:4096 pop pop"
    box.profile(" ".join(f"push:{name} {tail.format(name)} pop" for name in ("encoder", "decoder")))
    text = box.text("report", "--section", "memory")
    assert "in encoder > ... > linear" in text and "in decoder > ... > linear" in text
