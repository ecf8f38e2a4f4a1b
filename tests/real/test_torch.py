"""Unmodified CUDA PyTorch. Counts are held against the simulated driver's, and torch.profiler's in another run."""

import collections
import contextlib
import functools
import json
import re
import threading
from pathlib import Path

import pytest

import real
import tmux
from conftest import Sandbox, kernels_by_brick, line_of, warnings

PROGRAMS = Path(__file__).with_name("programs.py")
STEPS, LAYERS = 20, 3


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """All runs share the compiler's caches, so they launch the same kernels."""
    caches = tmp_path_factory.mktemp("caches")

    def run(box, loader, *arguments, **variables):
        result = real.run(box, "torch", loader, "python", PROGRAMS, *arguments, PYTHONDONTWRITEBYTECODE=1,
                          TORCHINDUCTOR_CACHE_DIR=caches, TRITON_CACHE_DIR=caches, TORCHINDUCTOR_COMPILE_THREADS=1,
                          **variables)
        assert result.stdout == "done\n"
    return run


def traced_work(path):
    return collections.Counter((event["cat"], event["name"]) for event in json.loads(path.read_text())["traceEvents"]
                               if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))


@pytest.fixture(scope="module")
def torch_profilers_kernels(run, tmp_path_factory):
    @functools.cache
    def kernels(program):
        box = Sandbox(tmp_path_factory.mktemp(program))
        if program == "compiled":
            run(box, "alone", program)  # The first compilation launches kernels to tune them.
        run(box, "alone", program, "trace.json")
        box.close()
        work = traced_work(box.folder / "trace.json")
        return {name: count for (kind, name), count in work.items() if kind == "kernel"}
    return kernels


@pytest.mark.parametrize("loader", ["injected", "run", "python"])
@pytest.mark.parametrize("program", ["infer", "train", "graph", "compiled"])
def test_counts_are_exact(box, run, torch_profilers_kernels, program, loader):
    expected = torch_profilers_kernels(program)
    run(box, loader, program)
    report = box.report()
    real.assert_exact(box, report)
    assert sorted(row["count"] for row in report["kernels"]) == sorted(expected.values())
    assert [row for row in report["failures"] if row["harm"] != "expected"] == []
    assert (report["steps"]["count"], report["steps"]["layers"]) == (STEPS, LAYERS)
    if program == "compiled":
        assert any(row["name"].startswith("triton_") and row["ptx_hash"] for row in report["kernels"])
    assert [row["short_name"] for row in report["intensity"] if row["flops"] == row["macro_bytes"] == 0] == []
    if program == "train":
        terminal = tmux.Terminal(box, 140, 40)
        try:
            real.assert_readable(box, terminal, re.sub("<.*", "", report["kernels"][0]["short_name"])[:20])
        finally:
            terminal.close()


@pytest.mark.parametrize("loader", ["run", "python"])
def test_the_backward_pass_is_under_the_range_that_waits_for_it(box, run, loader):
    run(box, loader, "ranged")
    paths = [path for path, kernels in kernels_by_brick(box.report()).items()
             if any("grad" in name for name in kernels)]
    assert paths and all(path[:2] == ("step", "back") for path in paths)


@pytest.mark.parametrize("loader", ["run", "preloaded", "python"])
def test_torch_profiler_gets_its_traces_and_brick_the_rest(box, run, loader):
    run(box, "alone", "profiled_twice")
    alone = [traced_work(box.folder / f"{number}.json") for number in range(2)]
    total = sum(real.drivers_counts(box)["kernels"].values())
    run(box, loader, "profiled_twice")
    assert [traced_work(box.folder / f"{number}.json") for number in range(2)] == alone
    theirs = sum(count for work in alone for (kind, _), count in work.items() if kind == "kernel")
    report = box.report()
    assert report["totals"]["kernel_count"] == total - theirs < total and "2 gaps" in warnings(report)


def test_expandable_segments_are_counted(box, run):
    run(box, "run", "infer", PYTORCH_ALLOC_CONF="expandable_segments:True")
    report = box.report()
    assert any(row["name"] == "cuMemMap" for row in report["calls"])
    assert report["devices"][0]["memory"]["peak_bytes"] >= 20 << 20


def test_a_kernel_without_a_module_costs_the_relay_little_and_the_others_keep_their_ptx(box, run):
    peaks_kb, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            for pid in box.helpers("relay"):
                with contextlib.suppress(OSError):
                    peaks_kb.extend(map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        run(box, "run", "infer", sim="gemm_without_module")
    finally:
        done.set()
        watcher.join()
    assert max(peaks_kb) < 200_000
    assert all(row["ptx_hash"] for row in box.report()["kernels"] if "elementwise" in row["name"])


def test_plain_injection_names_a_slow_function_with_its_idle_time(box, run):
    run(box, "injected", "slow")
    report = box.report()
    slow = [site for site in report["host_sites"] if site["function"] == "slow_preparation"]
    spent_ns = 1e9 * float((box.folder / "spent.txt").read_text())
    assert sum(site["idle_ns"] for site in slow) == pytest.approx(spent_ns, rel=0.2)
    (stall,) = (finding for finding in report["findings"] if finding["id"] == "host_stall")
    assert stall["sites"][0]["function"] == "slow_preparation"


def test_the_time_of_autograds_thread_goes_to_the_line_that_waits_for_it(box, run):
    run(box, "injected", "backward")
    first = box.report()["steady"]["host_sites"][0]
    assert first["line"] == line_of("# many", PROGRAMS) and "worker" in [state["name"] for state in first["states"]]


def test_plain_injection_names_each_needless_sync(box, run):
    run(box, "injected", "synced", sim="kernel_ns=15000")
    (finding,) = (finding for finding in box.report()["findings"] if finding["id"] == "needless_syncs")
    counts = {site["line"]: site["count"] for site in finding["sites"]}
    frequent, rare = (counts[line_of(f"# {mark}", PROGRAMS)] for mark in ("frequent", "rare"))
    assert frequent == pytest.approx(LAYERS * rare, rel=0.2)


def test_the_allocators_peak_has_its_owners_and_an_out_of_memory_error_comes_first(box, run):
    run(box, "python", "hoard")
    (memory,) = box.report()["tensor_memory"]
    assert [memory["peak"]["allocated_bytes"], memory["peak_reserved_bytes"]] == [
        int(word) for word in (box.folder / "peak.txt").read_text().split()]
    assert sum(module["bytes"] for module in memory["peak"]["modules"]) == pytest.approx(
        memory["peak"]["allocated_bytes"], rel=0.02)
    assert any("mlp" in module["name"] for module in memory["peak"]["modules"])
    failure = memory["out_of_memory"]
    assert (failure["requested_bytes"], failure["site"]["line"]) == (1 << 46, line_of("# too much", PROGRAMS))
    held = {site["line"]: site["bytes"] for site in failure["held"]["sites"]}
    assert held[line_of("# kept", PROGRAMS)] == STEPS << 23
    assert box.text("report").split("\n\n")[1].startswith("OUT OF MEMORY")
