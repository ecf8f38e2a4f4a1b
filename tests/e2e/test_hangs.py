"""A hung job, recorded by its relays: who entered which collective, who did not, and where those are."""

import signal

import pytest

from conftest import BRICKCTL, HOST, issues, wait_until
from fleet import accused

FOREVER = 100_000_000
START = "init communicator:161:4 " + "push:step timed:gemm:1 nccl:AllReduce:161:4096:1 sync pop " * 5
ENTERS = f"push:step timed:gemm:1 nccl:AllReduce:161:8192:{FOREVER} timed:adam:1 wait"


def start(box, *programs, **variables):
    return [box.start_host(START + program, sim=f"first_uuid={rank}", RANK=rank, WORLD_SIZE=4, BRICK_RUN="run",
                           **variables)
            for rank, program in enumerate(programs)]


def hung(box, waiting=3):
    return box.report_when(lambda report: report["hang"] and report["hang"]["waiting_count"] == waiting)


def kill(hosts):
    for host in hosts:
        host.send_signal(signal.SIGKILL)


def test_the_rank_that_did_not_enter_is_named_with_its_place(box):
    hosts = start(box, ENTERS, ENTERS, "push:step push:next_batch wait", ENTERS)
    hung(box)
    for state in ("running", "vanished"):
        report = box.report_when(lambda report: {row["state"] for row in report["processes"]} == {state})
        assert report["hang"]["collectives"] == [{
            "communicator": "00000000000000a1", "size": 4, "number": 6, "name": "allreduce", "bytes": 8192,
            "entered": [0, 1, 3], "absent": [2], "unrecorded_count": 0, "may_be_later": False}]
        (culprit,) = report["hang"]["culprits"]
        assert (culprit["rank"], culprit["pid"], culprit["path"]) == (2, hosts[2].pid, ["step", "next_batch"])
        assert "waiting for I/O" in culprit["text"] and culprit["site"]["function"]
        assert [(row["id"], row["ranks"]) for row in report["findings"]] == [("hang", [2])]
        assert report["verdict"]["bound"] is None and "idle" in issues(report)["hang"]
        kill(hosts)
    assert "Ranks 0, 1, 3 entered, and rank 2 did not." in " ".join(box.text("report").split())
    assert box.json("report", "--steps", "0:4")["hang"] is None


def test_a_rank_that_crashed_is_the_culprit(box):
    hosts = start(box, ENTERS, "wait", ENTERS, ENTERS)
    kill(hosts[1:2])
    report = box.report_when(lambda report: report["hang"] and "crashed" in report["hang"]["culprits"][0]["text"])
    assert accused(report) == {("hang", (1,))}


def test_a_gpu_that_is_stuck_before_the_collective_is_the_culprit(box):
    enters = ENTERS.replace("timed:gemm:1", "timed:gemm:1 sync flush")
    start(box, enters, enters, enters, enters.replace("flush", f"flush timed:spin:{FOREVER}"))
    report = box.report_when(lambda report: accused(report) == {("hang", (3,))}
                             and report["hang"]["waiting_count"] == 3)
    assert "its GPU has not finished" in report["hang"]["culprits"][0]["text"]


def test_calls_in_different_orders_accuse_no_single_rank(box):
    def calls(communicator):
        return f"communicator:162:4 communicator:163:4 nccl:AllGather:{communicator}:64:{FOREVER} wait"
    start(box, calls(162), calls(162), calls(163), calls(163))
    report = hung(box, 4)
    assert report["hang"]["culprits"] == [] and "different orders" in report["findings"][0]["text"]
    assert [(row["entered"], row["absent"]) for row in report["hang"]["collectives"][:2]] == [
        ([0, 1], [2, 3]), ([2, 3], [0, 1])]


def test_a_hang_in_the_first_step_outlasts_a_kill_and_a_choice_of_time(box):
    hosts = [box.start_host("init communicator:161:2 " + program, sim=f"first_uuid={rank}", RANK=rank, BRICK_RUN="run")
             for rank, program in enumerate([ENTERS, "push:step timed:gemm:1 sync push:next_batch wait"])]
    hung(box, 1)
    kill(hosts)
    report = box.report_when(lambda report: {row["state"] for row in report["processes"]} == {"vanished"})
    assert accused(report) == accused(box.json("report", "--last", "500ms")) == {("hang", (1,))}


def test_a_hang_outlasts_a_flight_recorders_events(box):
    busy = "push:step push:spin " + "wait mark " * 2000
    hosts = start(box, ENTERS, ENTERS, ENTERS, busy.replace("mark", "push:a pop"), BRICK_KEEP="1s")

    def has_lost_its_kernels():
        box.resume(hosts[3])
        report = box.report()
        return report if report["totals"]["kernel_count"] == 0 and report["hang"] else None
    assert accused(wait_until(has_lost_its_kernels)) == {("hang", (3,))}


@pytest.mark.parametrize("end", ["sleep:2500 wait", "nccl:AllReduce:161:64:2600 sync flush wait"])
def test_a_job_that_is_idle_or_has_gone_on_does_not_hang(box, end):
    hosts = start(box, end)
    box.report_when(lambda report: not report["hang"] and report["unfinished_count"] == 0 and report["kernels"])
    box.finish(hosts[0])
    assert box.report()["hang"] is None and "HANG" not in box.run(BRICKCTL, "report").stdout


@pytest.mark.parametrize("work", ["timed:evaluate:250 sleep:240 " * 16,
                                  "timed:evaluate:100 " * 40 + "nccl:AllReduce:161:64:1 sync"], ids=["slow", "queued"])
def test_a_gpu_that_is_never_idle_does_not_hang(box, work):
    """One unfinished kernel withholds the records of those before it. After its steps it only computes."""
    host = box.start(HOST, *(START + "flush nccl:AllReduce:161:64:200 " + work).split(), **box.injected({}))
    overdue = 0
    while host.poll() is None:
        report = box.report_when(lambda report: True)
        assert report["hang"] is None
        overdue = max([overdue] + [row["age_ns"] for row in report["unfinished"]])
    assert overdue > 2.5e9
