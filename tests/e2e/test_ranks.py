"""Which ranks are peers, which are slower than those, and a job that is read from its files' summaries."""

import contextlib
import random
import re

import pytest

from conftest import BRICKCTL, HOST, issues
from fleet import accused, is_right, make_job
from made_up import ADD, FLASH, GEMM, all_reduce, job, write_job

SEND_RECV = "ncclDevKernel_SendRecv"


def collective(traces, group, duration=300, name="allreduce", elements=1 << 20):
    with contextlib.ExitStack() as ranges:
        for trace in traces:
            ranges.enter_context(trace.range("record_param_comms", "cpu_op", **{
                "Collective name": name, "In msg nelems": elements, "Out msg nelems": elements, "dtype": "Float",
                "Group size": len(traces), "Process Group Name": group}))
        all_reduce(traces, duration, **({"name": SEND_RECV} if name == "send" else {}))


def data_parallel(extra=lambda trace, step: None, gemm=lambda rank: 5000, count=8):
    def step(traces, index):
        for trace in traces:
            extra(trace, index)
            trace.kernel(GEMM, gemm(trace.rank))
            trace.kernel(FLASH, 3000)
        collective(traces, "0")
        for trace in traces:
            trace.sync()
    return job(count, step)


def report_on(box, traces):
    return box.report(write_job(traces, box.folder / "job"))


def load(trace, duration):
    with trace.range("next_batch"):
        trace.host(duration)


@pytest.mark.parametrize("traces, kind, name, extra_us", [
    (lambda: data_parallel(gemm=lambda rank: 7000 if rank == 5 else 5000), "slower_kernels", "gemm", 2000),
    (lambda: data_parallel(lambda trace, _: trace.rank == 5 and trace.kernel(GEMM, 5000)), "more_work", "gemm", 5000),
    (lambda: data_parallel(lambda trace, _: trace.rank == 5 and trace.kernel(ADD, 900)), "more_work", "add", 900),
    (lambda: data_parallel(lambda trace, _: load(trace, 2500 if trace.rank == 5 else 500)), "late_host", "next_batch",
     2000),
    (lambda: data_parallel(lambda trace, _: trace.copy("HtoD", 2000 if trace.rank == 5 else 500, 1 << 24, True, False)),
     "slow_link", "host to device", 1500),
])
def test_each_way_of_being_slow_is_told_from_the_others(box, traces, kind, name, extra_us):
    (row,) = report_on(box, traces())["stragglers"]
    assert (row["kind"], row["ranks"], row["extra_ns"]) == (kind, [5], pytest.approx(1000 * extra_us, rel=0.03))
    assert name in row["name"].lower() and row["name"] in box.text("report", "job", "--section", "stragglers").replace(
        "\n         ", " ")


def test_one_stall_is_a_slow_step_and_no_straggler(box):
    report = report_on(box,
                       data_parallel(lambda trace, step: load(trace, 90_000 if (trace.rank, step) == (5, 7) else 100)))
    assert report["stragglers"] == []
    assert (report["steps"]["slow"][0]["index"], report["steps"]["slow"][0]["rank"]) == (7, 5)


def test_so_are_a_few(box):
    def stall(trace, step):
        load(trace, 20_000 if trace.rank == 5 and step in (3, 7, 9) else 100)
    assert report_on(box, data_parallel(stall))["stragglers"] == []


def test_so_is_one_stalled_kernel(box):
    def stall(trace, step):
        trace.kernel(ADD, 90_000 if (trace.rank, step) == (5, 7) else 100)
    report = report_on(box, data_parallel(stall))
    assert report["stragglers"] == [] and "late_rank" not in str(report["findings"])
    assert (report["steps"]["slow"][0]["index"], report["steps"]["slow"][0]["rank"]) == (7, 5)


def test_two_jobs_in_one_folder_are_not_compared(box):
    (box.folder / "jobs").mkdir()
    for number, gemm_us in enumerate((5000, 9000)):
        for trace in data_parallel(gemm=lambda _, us=gemm_us: us, count=2):
            trace.events = [{**event, "pid": event["pid"] + 10 * number} for event in trace.events]
            trace.write(box.folder / "jobs" / f"{number}-{trace.rank}.json")
    report = box.report("jobs")
    assert len(report["processes"]) == 4 and report["stragglers"] == []


def test_a_replica_with_fewer_requests_has_no_late_host(box):
    def step(traces, _):
        for trace in traces:
            load(trace, 20_000 if trace.rank == 2 else 1000)
            trace.kernel(GEMM, 5000)
            trace.sync()
    assert report_on(box, job(8, step))["stragglers"] == []


@pytest.mark.parametrize("replicas", [1, 2])
def test_the_stages_of_a_pipeline_are_not_compared(box, replicas):
    def step(traces, _):
        for stage in range(6):
            own = traces[stage * replicas:(stage + 1) * replicas]
            for trace in own:
                for _ in range(6 if stage == 3 else 4):
                    trace.kernel(GEMM, 1000)
                if stage < 5:
                    collective([trace, traces[trace.rank + replicas]], f"pipe{trace.rank % replicas}", name="send")
            if replicas > 1:
                collective(own, f"data{stage}")
        collective(traces, "world", 20, elements=1)
        for trace in traces:
            trace.sync()
    report = report_on(box, job(6 * replicas, step))
    assert list(range(3 * replicas, 4 * replicas)) in [group["ranks"] for group in report["peer_groups"]]
    assert accused(report) == set() and not {"late_rank", "uneven_ranks"} & {row["id"] for row in report["findings"]}


@pytest.mark.parametrize("slow, suspects", [({"row1", "column2"}, (6,)), ({"row1"}, (4, 5, 6, 7))])
def test_a_slow_link_is_narrowed_only_as_far_as_the_communicators_tell(box, slow, suspects):
    def step(traces, _):
        for trace in traces:
            trace.kernel(GEMM, 5000)
        for name, groups, elements in (("row", [traces[4 * i:4 * i + 4] for i in range(4)], 1 << 20),
                                       ("column", [traces[i::4] for i in range(4)], 1 << 22)):
            for i, group in enumerate(groups):
                collective(group, f"{name}{i}", 3000 if f"{name}{i}" in slow else 1000, elements=elements)
        for trace in traces:
            trace.sync()
    report = report_on(box, job(16, step))
    assert accused(report) == {("slow_link", suspects)}
    assert (report["findings"][0]["id"], report["findings"][0]["ranks"]) == ("slow_link", list(suspects))


@pytest.mark.parametrize("fault", ["none", "throttle", "loader", "link", "work", "hang"])
def test_a_planted_fault_is_named_with_its_rank_on_one_screen(box, fault):
    chance = random.Random(7)
    noise = [(chance.gauss(1, 0.005), chance.expovariate(100)) for _ in range(50)]
    rank = make_job(box.folder / "job", fault, layers=2, seed=len(fault), noise=noise)
    report = box.report("job")
    assert is_right(report, fault, rank), accused(report)
    text = box.text("report", "job")
    assert len(text.splitlines()) <= 40
    assert (fault == "none" or f"ank {rank} on node{rank // 8:03d}" in " ".join(text.split()))
    if fault != "hang":
        assert [group["ranks"] for group in report["peer_groups"]] == [list(range(i, i + 32))
                                                                       for i in range(0, 128, 32)]
    assert ("throttled by temperature" in " ".join(text.split())) == (fault == "throttle")


def test_a_folder_is_read_from_its_summaries_and_adds_up_as_its_files_do(box):
    make_job(box.folder / "job", nodes=12, steps=100, layers=4)
    files = sorted((box.folder / "job").iterdir())
    report, parts = box.report("job"), [box.report(file) for file in files]
    assert issues(report) == {} and "are not replayed" in report["no_prediction"]
    for key in ("kernel_count", "kernel_ns", "range_count", "sync_count"):
        assert report["totals"][key] == sum(part["totals"][key] for part in parts)
    assert sum(row["ns"] for row in report["idle"]) == sum(row["ns"] for part in parts for row in part["idle"])
    # A user's rules, like a choice of steps, need the events.
    (box.folder / "rules").write_text("kernel matmul nothing_at_all\n")
    assert {**box.json("report", "job", "--rules", "rules"), "no_prediction": None} == {**report, "no_prediction": None}
    chosen = box.json("report", "job", "--steps", "10:19")
    assert 10 * chosen["totals"]["kernel_count"] == report["totals"]["kernel_count"]
    calls = box.run("strace", "-f", "-e", "trace=pread64", BRICKCTL, "report", "job").stderr
    assert sum(map(int, re.findall(r"= (\d+)$", calls, re.M))) < sum(file.stat().st_size for file in files) / 4


def test_a_few_long_files_keep_their_predictions(box):
    rank = make_job(box.folder / "job", "throttle", nodes=8, steps=60, layers=2)
    first = box.report("job")["findings"][0]
    assert (first["id"], first["ranks"]) == ("late_rank", [rank]) and first["predicted_step_ns"] < first["step_ns"]


@pytest.mark.parametrize("mode", ["throttled", "throttled,old"])
def test_nvml_gives_a_slow_gpu_its_cause(box, mode):
    def start(rank):
        step = f"push:step timed:k:{150 if rank == 1 else 100} sync pop "
        return box.start(HOST, *("init flush " + step * (16 if rank == 1 else 24)).split(), **box.injected({
            "sim": f"first_uuid={rank}", "RANK": rank, "SIM_NVML": mode if rank == 1 else None, "BRICK_RUN": "run"}))
    for host in [start(rank) for rank in range(3)]:
        box.finish(host)
    report = box.report()
    (health,) = next(row["health"] for row in report["processes"] if row["rank"] == 1)
    assert {**health, "readings": None} == {
        "device": 0, "readings": None, "sm_mhz": 1200, "max_sm_mhz": 1980, "memory_mhz": 2619, "power_w": 380,
        "power_limit_w": 700, "max_celsius": 91, "throttles": [{"reason": "temperature", "percent": 100}]}
    assert re.search("Rank 1 .* 1,200 MHz against 1,980, throttled by temperature", report["findings"][0]["text"])
    assert box.run(BRICKCTL, "export", "--format", "chrome", "-o", "trace.json").returncode == 0
    assert box.report("trace.json")["stragglers"] == report["stragglers"]


@pytest.mark.parametrize("variables", [{"SIM_NVML": "stuck"}, {"BRICK_NVML": "off"}])
def test_a_run_is_whole_without_nvml(box, variables):
    report = box.profile("init " + "timed:k:100 sync " * 15, **variables)
    assert report["quality"]["complete"] and report["processes"][0]["health"] == []
