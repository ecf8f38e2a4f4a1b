"""scripts/gpu-check on the simulated GPU: it passes when brick is right, and fails when brick or the GPU is not."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import BUILD, DATA, NVCC, ROOT, wait_until

sys.path.insert(0, str(ROOT / "tests/gpu"))
from gpu_check.parts import counters, predictions, times  # noqa: E402
from gpu_check.runs import Work  # noqa: E402

DIST = BUILD / "dist"
TORCH = os.environ.get("BRICK_TORCH_PYTHON")
HAS_GPU = any(Path("/dev").glob("nvidia[0-9]*"))
NEED_HARDWARE = {"example/shared_runtime", "probe/gemm_log", "counters/ncu", "counters/patterns_ncu",
                 "slowdown/torch",
                 *(f"framework/{name}" for name in ("torch_eager", "torch_compiled", "torch_graph", "torch_loader",
                                                    "torch_profiler", "torch_segments", "triton", "jax", "cupy")),
                 *(part.name for part in predictions.PARTS)}


def script(path, text):
    path.write_text("#!/bin/sh\n" + text)
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A copy of build/dist, and an nvcc that compiles each program only for the first test that needs it."""
    folder = tmp_path_factory.mktemp("gpu_check")
    shutil.copytree(DIST, folder / "dist")
    script(folder / "nvcc", f"""
        [ "$1" = --version ] && exec {NVCC} "$@"
        for word; do [ "$before" = -o ] && output=$word; before=$word; done
        kept={folder}/$(echo "$@" | sed "s|$output||" | cksum | tr ' ' _)
        [ -e $kept ] || {{ {NVCC} "$@" && cp $output $kept; }} && cp $kept $output""")
    return folder


class Check:
    def __init__(self, home, folder):
        self.command = [home / "dist/scripts/gpu-check", folder / "results", "--nvcc", home / "nvcc"]
        self.folder = folder

    def start(self, only="", *flags, sim="", **variables):
        # The limits scale with the budget, and other tests may crowd the cores.
        flags = ["--budget", 2000, *(["--simulated"] if HAS_GPU else []), *flags,
                 *(word for pattern in only.split() for word in ("--only", pattern))]
        return subprocess.Popen([str(word) for word in (*self.command, *flags)], cwd=self.folder, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                env={"PATH": "/usr/bin:/bin", "SIM_GPU": sim, "TMPDIR": str(self.folder), **variables})

    def finish(self, process):
        self.stdout, self.stderr = process.communicate(timeout=500)
        assert self.processes() == []
        if process.returncode != 2:
            self.results = json.loads((self.folder / "results/results.json").read_text())
            self.statuses = {part["name"]: part["status"] for part in self.results["parts"]}
            assert (self.stderr, self.results["passed"]) == ("", process.returncode == 0)
        return process.returncode

    def __call__(self, *arguments, **variables):
        return self.finish(self.start(*arguments, **variables))

    def processes(self):
        """The commands of those that this check started."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.folder}\0".encode() in (entry / "environ").read_bytes():
                    found.append((entry / "cmdline").read_text())
            except OSError:
                continue
        return found

    def lines(self, name, status=None):
        (part,) = [part for part in self.results["parts"] if part["name"] == name]
        return "\n".join(line["text"] for line in part["lines"] if status in (None, line["status"]))


@pytest.fixture
def check(home, tmp_path):
    return Check(home, tmp_path)


@pytest.fixture(scope="module")
def whole(home, tmp_path_factory):
    check = Check(home, tmp_path_factory.mktemp("whole"))
    assert check() == 0, check.stdout
    return check


def test_the_prebuilt_files_are_small_and_need_no_others():
    files = [path for path in DIST.rglob("*") if not path.is_dir()]
    assert sum(path.stat().st_size for path in files) <= 40_000_000
    assert [path for path in DIST.rglob("*") if path.is_symlink()] == []
    for binary in [DIST / "bin/brickctl", *DIST.glob("lib/*")]:
        headers = subprocess.check_output(["readelf", "--sections", "--dynamic", binary], text=True)
        assert ".symtab" not in headers and "libstdc++" not in headers and "libcu" not in headers


def test_what_needs_hardware_is_skipped_and_the_rest_passes(whole):
    skipped = {name for name, status in whole.statuses.items() if status == "skipped"}
    assert skipped - {"probe/cupti_wheel"} == NEED_HARDWARE
    assert {whole.lines(name) for name in NEED_HARDWARE} == {"it needs a real GPU"}
    assert {name for name, status in whole.statuses.items() if status == "noted"} == {
        "probe/injection_result", "probe/call_in_injection"}
    assert "kernels: 740" in whole.lines("example/graph", "passed")
    for setup in ("no profiler", "do-nothing client", "brick"):
        assert f"a launch with {setup}: " in whole.lines("slowdown/launch_loop")
    graphs = whole.lines("slowdown/graph_decode")
    assert "kernels with brick --graphs whole: " in graphs and "brick --duty, between windows: " in graphs
    assert "needs a Blackwell GPU" in graphs and "with brick --hardware-trace" not in graphs
    probes = {path.stem for path in (ROOT / "tests/gpu/probes").glob("*.cu")}
    assert {f"probe/{name}" for name in probes} <= whole.statuses.keys()


def test_every_result_is_labelled_as_simulated(whole):
    summary = (whole.folder / "results/summary.txt").read_text()
    assert summary.startswith("PASSED on the simulated GPU, and not on hardware.")
    assert whole.stdout.startswith("SIMULATED: " + ("--simulated" if HAS_GPU else "no GPU was found"))
    assert whole.results["simulated"] and whole.results["machine"]["driver"] is None
    for part in whole.results["parts"]:
        assert part["simulated"] and f"\n{part['name']} (simulated): " in summary


def test_it_leaves_four_files_and_the_runs_can_be_read(whole, box):
    assert sorted(str(path.relative_to(whole.folder)) for path in whole.folder.rglob("*")) == [
        "results", "results/logs.tar.gz", "results/results.json", "results/runs.tar.gz", "results/summary.txt"]
    with tarfile.open(whole.folder / "results/runs.tar.gz") as runs:
        (box.folder / "run.pb").write_bytes(runs.extractfile("example/graph/run.pb").read())
    assert box.report()["totals"]["kernel_count"] == 740
    with tarfile.open(whole.folder / "results/logs.tar.gz") as logs:
        assert b"driver call cuLaunchKernel" in logs.extractfile("probe/launch_callbacks/log.txt").read()


# For each set of the simulated GPU's options: a probe, its usual answer, and its answer then.
OTHER_OUTCOMES = {
    "launch_as_505,nested_own_id,record_failed_launch,devices_only_on_dump,return_to_lender,cloned_before_created,"
    "silent_exec_destroy,update_clones,silent_modules": [
        ("launch_callbacks", "runtime callback 211", "runtime callback 505"),
        ("launch_callbacks", "cuLaunchKernel, with the runtime call's id", "cuLaunchKernel, with another id"),
        ("failed_launch", "leaves no record", "leaves an untimed record"),
        ("device_records", "1 unasked", "0 unasked"),
        ("second_client", "0 go back to it and 1 to the second", "1 go back to it and 0 to the second"),
        ("graph_instantiate", "created, then cloned", "cloned, then created"),
        ("graph_instantiate", "the end of 2 of 2", "the end of 0 of 2"),
        ("graph_update", "and 0 as cloned", "and 2 as cloned"),
        ("module_loads", "announces 1 loaded", "announces 0 loaded")],
    "update_takes_ids,silent_runtime_loads,no_parameter_info,first_correlation=4294967000": [
        ("graph_update", "2 have the executable graph's ids and 0", "0 have the executable graph's ids and 2"),
        ("module_loads", "1 cuLibraryLoad", "0 cuLibraryLoad"),
        ("calls_in_callback", "cuKernelGetParamInfo finds 2 of 2", "cuKernelGetParamInfo finds 0 of 2"),
        ("correlation_wrap", "would wrap in", "id 4294967295 is followed by 1,")],
    "silent_nested_launch": [
        ("launch_callbacks", "raises driver callback 307", "raises no driver callback"),
        ("calls_in_callback", "cuCtxSynchronize returns 0", "no driver callback")]}


@pytest.mark.parametrize("sim", OTHER_OUTCOMES, ids=lambda sim: sim.partition(",")[0])
def test_the_probes_tell_the_outcomes_apart_and_brick_handles_each(whole, check, sim):
    assert check(" ".join(f"probe/{name}" for name, _, _ in OTHER_OUTCOMES[sim]), sim=sim) == 0, check.stdout
    for name, usual, other in OTHER_OUTCOMES[sim]:
        before, after = whole.lines(f"probe/{name}"), check.lines(f"probe/{name}")
        assert usual in before and other not in before
        assert other in after and usual not in after
        assert check.statuses[f"probe/{name}"] == "passed"


def test_the_probes_of_injection_give_the_simulated_drivers_answers(whole):
    assert "not set CUDA_INJECTION64_PATH is not injected" in whole.lines("probe/preload")
    assert "sets CUDA_INJECTION64_PATH is injected" in whole.lines("probe/preload")
    assert "InitializeInjection returns 3" in whole.lines("probe/call_in_injection")


def test_lost_kernels_fail_their_parts_and_no_others(check):
    assert check("example/graph probe/graph_child counters/formulas times/eager", sim="drop_every=50") == 1
    assert check.statuses == {"example/graph": "failed", "probe/graph_child": "passed",
                              "counters/formulas": "passed", "times/eager": "failed"}
    assert "kernels: 726, and not 740" in check.lines("example/graph", "failed")
    assert "Failed: example/graph times/eager\n" in check.stdout


def test_the_soak_fails_if_times_are_lost(check):
    assert check("probe/graph_soak", sim="bad_times_after=15000") == 1
    assert "and 5000 of those have no time" in check.lines("probe/graph_soak", "noted")
    assert "untimed is 5000" in check.lines("probe/graph_soak", "failed")


def test_each_feature_fails_when_its_records_are_lost(check):
    assert check("feature/*", sim="drop_every=1") == 1
    features = {f"feature/{path.stem}" for path in (ROOT / "tests/gpu/features").glob("*.cu")}
    assert check.statuses == dict.fromkeys(features, "failed")


def test_a_cupti_that_refuses_brick_fails_with_bricks_reason(check):
    assert check("example/injected probe/graph_child", sim="subscribe_error=39") == 1
    assert "already uses CUPTI" in check.lines("example/injected", "failed")
    assert "cuptiSubscribe failed with CUPTI error 39" in check.lines("probe/graph_child", "failed")


def test_a_script_that_fails_only_under_brick_is_quoted(check, tmp_path):
    python = script(tmp_path / "python", '[ -z "$CUDA_INJECTION64_PATH" ] || { echo no luck >&2; exit 3; }')
    assert check("framework/jax", "--python", python) == 1
    assert check.lines("framework/jax") == "under brick, the program exited with 3: no luck"


@pytest.fixture
def hanging_python(tmp_path):
    """It leaves a process outside its group too."""
    return script(tmp_path / "python", "setsid sleep 1000 &\nexec sleep 1001")


def test_a_hang_is_ended_and_the_rest_goes_on(whole, check, hanging_python):
    assert check("framework/jax probe/graph_soak", "--python", hanging_python, "--budget", 20) == 1
    assert "ran out of time" in check.lines("framework/jax", "failed")
    assert "20000 of 20000" in check.lines("probe/graph_soak", "noted")
    assert check.results["seconds"] < 25


def test_an_interrupted_check_ends_its_processes_and_keeps_its_results(check, hanging_python):
    process = check.start("framework/jax slowdown/torch", "--python", hanging_python)
    wait_until(lambda: {"sleep\x001000\0", "sleep\x001001\0"} <= set(check.processes()))
    process.terminate()
    assert check.finish(process) == 1
    assert all("interrupted" in check.lines(name, "failed") for name in ("framework/jax", "slowdown/torch"))


def test_it_says_what_is_missing(check, home, tmp_path):
    assert check("", "--dist", tmp_path) == 2 and "Run scripts/build" in check.stderr
    assert check("no_such_part") == 2 and "no part matches" in check.stderr
    for name in ("bin", "lib"):
        (tmp_path / name).symlink_to(DIST / name)
    assert check("", "--dist", tmp_path) == 2 and f"the simulated one needs {tmp_path}/sim" in check.stderr


def test_it_runs_from_the_checkout_too(check):
    check.command[0] = ROOT / "scripts/gpu-check"
    assert check("framework/cupy", "--dist", DIST, "--simulated", "--python", sys.executable) == 1
    assert check.lines("framework/cupy", "skipped") == "cupy is not installed"
    assert "NOTHING WAS CHECKED" in check.stdout


@pytest.mark.parametrize("folder, status", [("cu13", "passed"), ("elsewhere", "failed")])
def test_a_wheels_cupti_must_be_where_brick_looks(check, tmp_path, folder, status):
    library = tmp_path / f"site-packages/nvidia/{folder}/lib/libcupti.so.13"
    library.parent.mkdir(parents=True)
    library.touch()
    check("probe/cupti_wheel", PYTHONPATH=str(tmp_path / "site-packages"))
    assert check.statuses == {"probe/cupti_wheel": status}


def ncu_rows(kernel, adds, fmas, dram_bytes):
    values = [*zip(counters.FLOPS_OF, (adds, 0, fmas)), (counters.DRAM, dram_bytes), (counters.L2, None)]
    return [f'"0","7","counted","localhost","{kernel}","1","7","(256, 1, 1)","(262144, 1, 1)","0","9.0",'
            f'"Command line profiler metrics","{metric}","","{"n/a" if value is None else format(value, ",")}"'
            for metric, value in values]


def test_bricks_figures_are_compared_with_those_of_a_mock_ncu(check, tmp_path):
    count = 1 << 26
    (tmp_path / "counters.csv").write_text("\n".join([
        "==PROF== Connected to process 7 (counted)", "work: saxpy 1 1",
        '"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size","Grid Size",'
        '"Device","CC","Section Name","Metric Name","Metric Unit","Metric Value"',
        *ncu_rows("saxpy(float *, const float *, float)", 0, count, 12 * count - 30_000_000),
        *ncu_rows("polynomial", 0, 33 * count, 8 * count), *ncu_rows("stencil", 2 * count, 0, 16 * count),
        *ncu_rows("tiled_matmul", 0, 64 * count, None)]))
    assert check("counters/ncu", "--ncu", script(tmp_path / "ncu", f"cat {tmp_path}/counters.csv")) == 1
    failed, passed, skipped = ([line.partition(":")[0] for line in check.lines("counters/ncu", status).splitlines()]
                               for status in ("failed", "passed", "skipped"))
    assert failed == ["polynomial's FLOPs", "stencil's macro bytes, against DRAM's"]
    assert (len(passed), skipped) == (5, ["ncu did not count tiled_matmul's DRAM bytes"])


def test_sectors_and_conflicts_are_compared_with_those_of_a_mock_ncu(check, tmp_path):
    counts = [("global_64", counters.GLOBAL_LOADS, 8), ("global_32", counters.GLOBAL_LOADS, 5),
              ("shared_128_column", counters.SHARED_LOADS, 32), ("shared_64_padded", counters.SHARED_LOADS, 4)]
    (tmp_path / "counters.csv").write_text('"Kernel Name","Metric Name","Metric Value"\n' + "".join(
        f'"{kernel}","{metrics[0]}","{512 * each}"\n"{kernel}","{metrics[1]}","512"\n'
        for kernel, metrics, each in counts))
    assert check("counters/patterns_ncu", "--ncu", script(tmp_path / "ncu", f"cat {tmp_path}/counters.csv")) == 1
    failed, passed = ([line.partition("'")[0] for line in check.lines("counters/patterns_ncu", status).splitlines()]
                      for status in ("failed", "passed"))
    assert (failed, passed) == (["global_32", "shared_64_padded"], ["global_64", "shared_128_column"])


@pytest.mark.parametrize("text, status", [("echo '==ERROR== ERR_NVGPUCTRPERM'; exit 1", "skipped"),
                                          ("echo nonsense", "failed")])
def test_an_ncu_without_permission_is_skipped_and_one_that_is_not_understood_fails(check, tmp_path, text, status):
    check("counters/ncu", "--ncu", script(tmp_path / "ncu", text))
    assert check.statuses == {"counters/ncu": status}


@pytest.mark.parametrize("text", ["2508800", "2,508,800", "2.508.800", "2,508,800.00"])
def test_counters_are_read_in_any_locale(text):
    assert counters.parse_counters(f'"Kernel Name","Metric Name","Metric Value"\n"k","m","{text}"') == {
        "k": {"m": 2508800}}


@pytest.mark.parametrize("scale, holds", [(1, [True] * 3), (1.1, [False] * 3), (0.9, [False, True, False])])
def test_a_clock_that_is_off_fails_the_times(scale, holds):
    found = []
    job = SimpleNamespace(figures={}, check=lambda holds, _: found.append(holds),
                          equal=lambda _, a, b: found.append(a == b))
    work = [Work("kernel", "embed", round(step * 1e6 * scale), round(990e3 * scale), {"grid": [4, 1, 1]})
            for step in range(5)]
    times.compare_steps(job, work, [1e6] * 5)
    times.compare_kernels(job, work, {4: [1e6] * 5})
    assert found == holds


@pytest.fixture
def pretend_cuda(tmp_path):
    if not TORCH:
        pytest.skip("BRICK_TORCH_PYTHON names no Python with PyTorch")
    return script(tmp_path / "python", f"export OMP_NUM_THREADS=1 OWN_PROFILER={BUILD}/sim/libown_profiler.so\n"
                  f'exec {TORCH} {DATA}/torch/pretend_cuda.py "$@"')


def test_pytorchs_kernels_are_compared_with_a_stand_in_for_its_profiler(check, pretend_cuda):
    assert check("framework/torch_eager framework/torch_profiler", "--python", pretend_cuda) == 0, check.stdout
    assert "against torch.profiler's" in check.lines("framework/torch_eager", "passed")
    assert "brick warns: " in check.lines("framework/torch_profiler", "passed")


def test_one_kernel_more_than_pytorchs_profiler_has_fails(check, pretend_cuda):
    assert check("framework/torch_graph", "--python", pretend_cuda, MISSED_KERNELS="1") == 1
    assert check.lines("framework/torch_graph", "failed") == "brick's kernels, against torch.profiler's: 40, and not 39"
