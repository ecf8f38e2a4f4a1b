"""What frameworks use beside plain launches, and what CUPTI says of its own cost."""

import pytest

from conftest import BRICKCTL, DATA, assert_clean, kernels_by_brick, nvcc, warnings
from test_hazards import cupti_calls

MB = 1 << 20
UNIFIED_MEMORY_COUNTER = 25


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    return nvcc(DATA / "kernels.cu", tmp_path_factory.mktemp("features") / "kernels.fatbin", "-fatbin", "-arch=sm_80")


def idle_ns(report, cause):
    return sum(row["ns"] for row in report["idle"] if row["cause"] == cause)


def named(rows):
    return {row["name"]: row for row in rows}


def test_lazy_loading_is_not_blamed_on_the_launch(box, cubin):
    report = box.profile(f"launch:first sync load_library:{cubin} run:plain sync", sim="lazy_loading_ns=300000000")
    (loading,) = [row for row in report["overheads"] if "Loading" in row["name"]]
    assert loading["host_ns"] >= 300e6 and idle_ns(report, "jit") >= 300e6 > 3 * idle_ns(report, "launch")
    assert report["totals"]["launch_count"] == 2


def test_a_full_command_buffer_is_told_from_the_cost_of_launching(box):
    report = box.profile("flood:3000 sync", sim="kernel_ns=200000")
    assert named(report["overheads"])["Command Buffer Full"]["host_ns"] > 100e6
    assert report["verdict"]["bound"] == "compute" and "Command Buffer Full" in box.text("report", "--section", "calls")


@pytest.mark.parametrize("wait", ["", "sync"])
@pytest.mark.parametrize("version", [130001, 130100])
def test_the_gpu_waiting_for_a_host_function_is_blamed_on_it(box, version, wait):
    report = box.profile(f"launch:k host_function {wait} launch:k sync",
                         sim=f"version={version},host_function_ns=300000000")
    assert named(report["calls"])["cudaLaunchHostFunc"]["count"] == 1
    assert idle_ns(report, "host_function") == pytest.approx(300e6, rel=0.2)


@pytest.mark.parametrize("sim", ["", "silent_mapped_memory"])
def test_mapped_memory_counts_once_until_it_is_unmapped(box, sim):
    report = box.profile(f"launch:k map:{2 * MB} map:{4 * MB}:3 unmap_all map:{2 * MB} sync", sim=sim)
    assert report["devices"][0]["memory"] == {
        "count": 3, "allocated_bytes": 8 * MB, "peak_bytes": 6 * MB, "live_at_exit_bytes": 2 * MB}


def test_clusters_and_local_memory_are_recorded(box):
    box.profile("init clustered sync")
    tree = box.text("tree", "--json")
    assert '"cluster":[2,1,1]' in "".join(tree.split()) and '"local_bytes":48' in "".join(tree.split())


def test_migrations_are_traced_only_once_there_is_managed_memory(box):
    box.profile(f"malloc:a:{MB} launch:k sync", sim="log=cupti.log")
    assert [call for _, call, kind in cupti_calls(box)
            if "UnifiedMemory" in call or (call, kind) == ("cuptiActivityEnable", UNIFIED_MEMORY_COUNTER)] == []


@pytest.mark.parametrize("setting, has_faults", [(None, False), ("on", True)])
def test_migrations_and_prefetches_are_recorded_and_page_faults_on_request(box, setting, has_faults):
    report = box.profile(f"malloc_managed:a:{4 * MB} launch:k sync prefetch_to_host:a sync", BRICK_PAGE_FAULTS=setting)
    assert_clean(report)
    assert {(row["direction"], row["migration"]): row["bytes"] for row in report["copies"]} == {
        ("host to device", "on demand"): 4 * MB, ("device to host", "prefetch"): 4 * MB}
    assert bool(report["totals"]["gpu_page_fault_count"]) == has_faults
    assert (report["totals"]["gpu_page_fault_count"] is None) != has_faults


def test_the_wait_before_a_migration_is_put_down_to_the_host(box):
    report = box.profile(f"malloc_managed:a:{MB} launch:k sync push:think sleep:200 pop prefetch_to_host:a sync")
    assert idle_ns(report, "range") >= 200e6 and idle_ns(report, "unknown") == 0


def test_a_cupti_that_refuses_migrations_is_named(box):
    report = box.profile(f"malloc_managed:a:{MB} launch:k sync", sim="no_migration_tracing")
    assert report["totals"]["kernel_count"] == 1 and "migrations of managed memory are missing" in warnings(report)


def test_a_nested_capture_keeps_the_outer_ranges(box):
    report = box.profile("begin_capture push:model on_stream:first loop:body:inner push:tail on_stream:last pop pop "
                         "end_capture instantiate replay:2 sync")
    assert kernels_by_brick(report) == {("model",): {"first": 2}, ("model", "body"): {"inner": 6},
                                        ("model", "tail"): {"last": 2}}


def test_a_driver_that_locks_during_callbacks_costs_only_the_arguments(box, cubin):
    report = box.profile(f"load:{cubin} run:plain sync", sim="lock_in_callbacks")
    assert report["totals"]["kernel_count"] == 1 and "did not describe their parameters in time" in warnings(report)


def test_expected_errors_stay_out_of_the_headline(box):
    report = box.profile("launch:k enable_peer enable_peer probe_global sync", sim="devices=2")
    assert [row["harm"] for row in report["failures"]] == ["expected"] * 2
    assert report["totals"]["expected_failure_count"] == 2
    text = box.text("report")
    for row in report["failures"]:
        assert row["error"] not in text and row["error"] in box.text("report", "--section", "failures")


def test_a_real_failure_comes_before_the_expected_ones(box):
    report = box.profile("launch:k " + "enable_peer probe_global " * 20 + "bad_launch sync", sim="devices=2")
    assert [row["harm"] for row in report["failures"]] == ["lost_work", "expected", "expected"]
    text = box.run(BRICKCTL, "report").stdout
    assert report["failures"][0]["error"] in text and report["failures"][1]["error"] not in text
