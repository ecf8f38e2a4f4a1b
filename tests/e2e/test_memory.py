"""Allocations, by device, pool and brick."""

import pytest

from conftest import BRICKCTL, HOST, assert_clean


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
