"""The defects in NVIDIA's release notes. The simulated GPU aborts on those that would hang or crash a real one."""

import pytest

import run_format
from conftest import assert_clean, kernels_by_brick, warnings
from test_hazards import cupti_calls

GRAPH = "begin_capture push:node on_stream:k pop end_capture instantiate"
LOOP = "begin_capture push:model loop:body:inner on_stream:beside pop end_capture instantiate"
HANDOVER = "profiler:start launch:theirs sync profiler:stop"
SYNCHRONIZATION = 38


def profile(box, steps, version, sim=""):
    result = box.host(steps, sim=f"version={version},log=cupti.log,{sim}")
    is_warned = "profiler:start" in steps and version < 130101
    assert (result.returncode, len(result.stderr.splitlines())) == (0, int(is_warned))
    assert ("may join graph kernels to the wrong launches" in result.stderr) == is_warned
    return box.report()


@pytest.mark.parametrize("version, sim, is_enabled", [
    (27, "", False), (24, "no_stream_ids", True), (26, "no_stream_ids", False), (27, "no_stream_ids", True)])
def test_synchronization_records_are_a_last_resort_and_never_on_12_8(box, version, sim, is_enabled):
    report = profile(box, "launch:k sync_stream:1 launch:k sync", version, sim)
    assert_clean(report, but_for="did not name the stream" if sim else None)
    assert report["totals"]["sync_count"] == 2
    assert (("cuptiActivityEnable", SYNCHRONIZATION) in [row[1:] for row in cupti_calls(box)]) == is_enabled


def test_13_0_48_is_flushed_only_at_exit_and_its_kernels_are_never_disabled(box):
    report = profile(box, "launch:before sync sleep:600 profiler_stop launch:paused sync profiler_start "
                     "launch:after sync", 130000)
    assert sorted(row["name"] for row in report["kernels"]) == ["after", "before"]
    assert [call for _, call, _ in cupti_calls(box)].count("cuptiActivityFlushAll") == 1


@pytest.mark.parametrize("version", [28, 130000, 130001, 130101])
def test_graphs_keep_their_launches_after_a_pause(box, version):
    report = profile(box, f"{GRAPH} push:before replay:2 pop sync profiler_stop replay:5 sync profiler_start "
                     "push:after replay:3 pop sync", version)
    assert kernels_by_brick(report) == {("before", "node"): {"k": 2}, ("after", "node"): {"k": 3}}
    assert "13.1 Update 1" not in warnings(report)


@pytest.mark.parametrize("version, is_marked", [(130001, True), (130101, False)])
def test_graphs_are_marked_where_tracing_had_to_stop(box, version, is_marked):
    report = profile(box, f"{GRAPH} replay:2 sync {HANDOVER} replay:3 sync", version)
    assert ("before 13.1 Update 1" in warnings(report)) == is_marked


def test_a_loop_that_is_built_in_a_pause_has_every_iteration(box):
    report = profile(box, f"init profiler_stop {LOOP} profiler_start replay:4 sync", 130001)
    assert {row["name"]: row["count"] for row in report["kernels"]} == {"inner": 12, "beside": 4}


@pytest.mark.parametrize("version, is_marked", [(130001, True), (130101, False)])
def test_a_loop_is_marked_where_tracing_had_to_stop(box, version, is_marked):
    report = profile(box, f"{LOOP} replay:1 sync {HANDOVER} replay:4 sync", version)
    assert ("conditional nodes" in warnings(report)) == is_marked


@pytest.mark.parametrize("version, hours, is_marked", [(130001, 2, True), (130001, 0, False), (130401, 2, False)])
def test_a_long_run_is_marked_where_cuptis_cost_grows(box, version, hours, is_marked):
    profile(box, "launch:k sync", 130001)

    def age(batch):
        if batch.HasField("process"):
            batch.process.start_ns -= hours * 3600 * 10**9
            batch.process.cupti_version = version

    run_format.rewrite(box.folder / "run.pb", age)
    assert ("CPU use keeps growing" in warnings(box.report())) == is_marked


def test_the_simulated_cost_grows_only_before_13_4_update_1(box):
    def launch_ns(version):
        report = box.profile("flood:2000 sync", sim=f"version={version},growing_cost_ns=1000000")
        return sum(row["host_ns"] for row in report["calls"])

    assert launch_ns(130001) > 1e9 > launch_ns(130401)
