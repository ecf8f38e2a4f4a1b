"""`brickctl doctor`, on the simulated GPU and on drivers and CUPTIs that are broken in one way each."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

import pytest

from conftest import BRICKCTL, BUILD, LIBRARY, Sandbox, wait_until

Checks = dict[str, dict[str, Any]]

NAMES = ["library", "injection", "driver", "cupti", "rivals", "settings", "collector", "output", "unwinder", "terminal"]
SIMULATED_CUPTI = str((BUILD / "sim/libcupti.so.13").resolve())
REAL_CUPTIS = [path for path in os.environ.get("BRICK_REAL_CUPTI", "").split(":") if os.path.exists(path)]

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "signal", "stdio", "stdlib", "unistd"))
INJECT = '((int (*)(void))dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();'


def library(path: Path, code: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=HEADERS + code, text=True, check=True)
    return path


def driver(box: Sandbox, init: str) -> Path:
    """Returns its folder."""
    return library(box.folder / "driver/libcuda.so.1", f"""
        int cuInit(void) {{ {init} return 0; }}
        int cuDriverGetVersion(int* version) {{ *version = 12080; return 0; }}
        int cuDeviceGetCount(int* count) {{ *count = 8; return 0; }}""").parent


def cupti(path: Path, load: str = "", get_version: str = "", subscribe: str = "") -> Path:
    others = "EnableCallback ActivityRegisterCallbacks ActivityEnable ActivityFlushAll ActivityGetNextRecord".split()
    return library(path, f"""
        __attribute__((constructor)) static void load(void) {{ {load} }}
        int cuptiGetVersion(unsigned* version) {{ *version = 130200; {get_version} return 0; }}
        int cuptiSubscribe(void) {{ {subscribe} return 0; }}
        """ + "".join(f"int cupti{name}(void) {{ return 0; }}" for name in others))


def doctor(box: Sandbox, *flags: str | Path, brickctl: Path = BRICKCTL, **variables: Any) -> Checks:
    result = box.run(brickctl, "doctor", "--json", *flags, **variables)
    diagnosis = json.loads(result.stdout)
    checks = {check["name"]: check for check in diagnosis["checks"]}
    assert list(checks) == NAMES
    assert (result.returncode, diagnosis["ok"], result.stderr) == ((1, False, "") if failed(checks) else (0, True, ""))
    assert all(check["advice"] for check in checks.values() if check["status"] in ("warning", "failed"))
    return checks


def failed(checks: Checks) -> list[str]:
    return [name for name, check in checks.items() if check["status"] == "failed"]


def said(check: dict[str, Any]) -> str:
    return f"{check['status']}: {check['text']} {check['advice']}"


def test_a_sound_setup_passes_and_nothing_is_left_or_renamed(box: Sandbox) -> None:
    (box.folder / "run.pb").write_text("older")
    checks = doctor(box, sim="devices=2", TERM="xterm", LD_LIBRARY_PATH=f"{BUILD / 'sim'}:{LIBRARY.parent}")
    assert {check["status"] for check in checks.values()} == {"ok"}
    assert (checks["cupti"]["path"], checks["cupti"]["version"]) == (SIMULATED_CUPTI, "13.0")
    assert "2 GPUs" in checks["driver"]["text"] and checks["output"]["path"] == str(box.folder / "run.pb")
    assert box.files() == ["run.pb"] and (box.folder / "run.pb").read_text() == "older"
    assert box.helpers("relay") == []


def test_the_text_has_each_check_and_its_advice(box: Sandbox) -> None:
    result = box.run(BRICKCTL, "doctor", sim="subscribe_error=15")
    assert result.returncode == 1 and result.stdout.endswith("\nFailed: cupti.\n")
    assert [line.split()[1] for line in result.stdout.splitlines()[:-2] if line[0] != " "] == NAMES
    assert "FAILED   cupti" in result.stdout and "Set BRICK_CUPTI to" in result.stdout


def test_it_names_the_cupti_that_a_capture_uses(box: Sandbox) -> None:
    (box.folder / "first").mkdir()
    chosen = shutil.copy(SIMULATED_CUPTI, box.folder / "first/libcupti.so.13")
    variables: dict[str, Any] = {"LD_LIBRARY_PATH": f"{box.folder}/first:{BUILD}/sim", "sim": "subscribe_error=15"}
    assert doctor(box, **variables)["cupti"]["path"] == str(chosen)
    assert str(chosen) in box.host("launch:k", **variables).stderr


@pytest.mark.parametrize("sim, text", [
    ("subscribe_error=15", "does not fit: cuptiSubscribe failed with CUPTI_ERROR_NOT_INITIALIZED"),
    ("subscribe_error=39", "serves another tool"), ("version=17", "older than CUPTI 12.1")])
def test_a_cupti_that_refuses_fails(box: Sandbox, sim: str, text: str) -> None:
    checks = doctor(box, sim=sim)
    assert failed(checks) == ["cupti"] and text in checks["cupti"]["text"]


@pytest.mark.parametrize("place", ["load", "get_version", "subscribe"])
@pytest.mark.parametrize("code, text", [
    ("raise(SIGSEGV);", "crashed (Segmentation fault)"), ('puts("noise"); exit(3);', "exited with status 3"),
    ("exit(0);", "exited"), ("for (;;) pause();", "did not answer within 3s")])
def test_it_survives_a_cupti_that_crashes_exits_or_hangs(box: Sandbox, place: str, code: str, text: str) -> None:
    broken = cupti(box.folder / "libcupti.so.13", **{place: code})
    checks = doctor(box, "--cupti", broken, "--timeout", "3s" if "pause" in code else "60s")
    assert failed(checks) == ["cupti"] and text in checks["cupti"]["text"] and checks["cupti"]["path"] == str(broken)
    assert (checks["driver"]["status"], checks["collector"]["status"]) == ("unknown", "ok")
    wait_until(lambda: not box.helpers("doctor"))
    assert box.files() == ["libcupti.so.13"]


def test_a_cupti_that_is_not_there_or_is_not_one_fails(box: Sandbox) -> None:
    assert "failed: The library would say: cannot load" in said(doctor(box, "--cupti", "./absent.so")["cupti"])
    assert "it lacks cupti" in doctor(box, BRICK_CUPTI=library(box.folder / "other.so", ""))["cupti"]["text"]


def test_a_cupti_13_on_a_driver_for_cuda_12_gets_that_advice(box: Sandbox) -> None:
    checks = doctor(box, LD_LIBRARY_PATH=driver(box, INJECT),
                    BRICK_CUPTI=cupti(box.folder / "libcupti.so.13", subscribe="return 15;"))
    assert (checks["driver"]["status"], checks["driver"]["version"]) == ("ok", "12.8")
    assert failed(checks) == ["cupti"] and "libcupti.so.12" in checks["cupti"]["advice"]


@pytest.mark.parametrize("init, text", [
    ("return 100;", "CUDA_VISIBLE_DEVICES"), ("return 34;", "stubs folder"), ("return 803;", "kernel's module"),
    ("return 999;", "(999)"), ("", "ignores CUDA_INJECTION64_PATH"), ("abort();", "crashed (Aborted)")])
def test_a_broken_driver_fails_and_cupti_is_not_blamed(box: Sandbox, init: str, text: str) -> None:
    crashing = cupti(box.folder / "libcupti.so.13", get_version="raise(SIGSEGV);")
    checks = doctor(box, LD_LIBRARY_PATH=driver(box, init), BRICK_CUPTI=crashing)
    assert failed(checks) == ["driver"] and text in said(checks["driver"])
    assert checks["cupti"]["status"] == "unknown"


def test_a_refusal_on_a_driver_that_then_fails_is_not_held_against_cupti(box: Sandbox) -> None:
    checks = doctor(box, LD_LIBRARY_PATH=driver(box, INJECT + "return 100;"),
                    BRICK_CUPTI=cupti(box.folder / "libcupti.so.13", subscribe="return 15;"))
    assert failed(checks) == ["driver"] and checks["cupti"]["status"] == "unknown"


@pytest.mark.parametrize("real", [None, *REAL_CUPTIS])
def test_without_a_driver_cupti_is_named_and_its_fit_is_unknown(box: Sandbox, real: str | None) -> None:
    (box.folder / "libcuda.so.1").write_text("It hides any driver of this machine's.")
    path = Path(real) if real else cupti(box.folder / "libcupti.so.13")
    checks = doctor(box, LD_LIBRARY_PATH=box.folder, BRICK_CUPTI=path)
    assert failed(checks) == ["driver"] and "no NVIDIA driver" in checks["driver"]["text"]
    assert (checks["cupti"]["status"], checks["cupti"]["path"]) == ("unknown", str(path.resolve()))


def test_python_gets_the_cupti_of_its_wheels_or_the_one_that_torch_loads(box: Sandbox) -> None:
    python = box.folder / "venv/bin/python3"
    python.parent.mkdir(parents=True)
    python.symlink_to("/usr/bin/python3")
    wheel = cupti(box.folder / "venv/lib/python3.11/site-packages/nvidia/cu13/lib/libcupti.so.13")
    (box.folder / "torch.py").write_text("raise SystemExit(1)")
    assert doctor(box)["cupti"]["path"] == SIMULATED_CUPTI
    checks = doctor(box, f"--python={python}")
    assert (failed(checks), checks["cupti"]["path"]) == ([], str(wheel))

    bundled = cupti(box.folder / "modules/libcupti-bundled.so")
    (box.folder / "modules/torch.py").write_text(f"import ctypes; ctypes.CDLL('{bundled}')")
    assert doctor(box, "--python", PYTHONPATH=bundled.parent)["cupti"]["path"] == str(bundled)
    (box.folder / "modules/torch.py").write_text("import a_missing_dependency")
    assert "cannot import torch" in doctor(box, "--python", PYTHONPATH=bundled.parent)["library"]["text"]


@pytest.mark.parametrize("python, text", [("absent", "absent cannot be run"), ("true", "true is not Python")])
def test_a_wrong_interpreter_fails(box: Sandbox, python: str, text: str) -> None:
    checks = doctor(box, f"--python={python}")
    assert failed(checks) == ["library"] and text in checks["library"]["text"]


def test_a_library_that_is_missing_foreign_or_apart_is_found_out(box: Sandbox) -> None:
    brickctl = Path(shutil.copy(BRICKCTL, box.folder))
    (box.folder / "apart").mkdir()
    (box.folder / "apart/libbrick.so").write_text("It hides any that is installed.")
    apart = f"{box.folder / 'apart'}:{BUILD / 'sim'}"
    checks = doctor(box, brickctl=brickctl, LD_LIBRARY_PATH=apart)
    assert failed(checks) == ["library"] and checks["cupti"]["status"] == "unknown"

    library(box.folder / "apart/libbrick.so", "")
    assert "same release" in said(doctor(box, brickctl=brickctl, LD_LIBRARY_PATH=apart)["library"])
    shutil.copy(LIBRARY, box.folder / "apart")
    for path, text in (("/nowhere", "finds no brickctl"), (BRICKCTL.parent, "starts another brickctl"),
                       (box.folder, "finds this brickctl")):
        checks = doctor(box, brickctl=brickctl, LD_LIBRARY_PATH=apart, PATH=path)
        assert text in checks["library"]["text"] and "INJECTION64_PATH=libbrick.so" in checks["injection"]["text"]


def test_the_injection_variable_must_resolve(box: Sandbox) -> None:
    assert doctor(box, CUDA_INJECTION64_PATH=LIBRARY)["injection"]["status"] == "ok"
    assert failed(doctor(box, CUDA_INJECTION64_PATH="lib/libbrick.so")) == ["injection"]
    copy = shutil.copy(LIBRARY, box.folder)
    assert "another copy" in doctor(box, CUDA_INJECTION64_PATH=copy)["injection"]["text"]


@pytest.mark.parametrize("name, value, status, text", [
    ("CUDA_INJECTION64_PATH", "/opt/libother.so", "failed", "libother.so"),
    ("NVTX_INJECTION64_PATH", "/opt/libother.so", "failed", "NVTX_INJECTION64_PATH"),
    ("NSYS_PROFILING_SESSION_ID", "1", "failed", "Nsight Systems"),
    ("KINETO_USE_DAEMON", "1", "ok", "no other profiler"), ("LD_PRELOAD", LIBRARY, "ok", "no other profiler")])
def test_rivals_are_named(box: Sandbox, name: str, value: str, status: str, text: str) -> None:
    variables: dict[str, Any] = {name: value}
    checks = doctor(box, **variables)
    assert checks["rivals"]["status"] == status and text in checks["rivals"]["text"]
    assert checks["cupti"]["status"] == "ok" and box.files() == []


def test_a_preloaded_rival_is_named(box: Sandbox) -> None:
    checks = doctor(box, LD_PRELOAD=library(box.folder / "libToolsInjection64.so", ""))
    assert failed(checks) == ["rivals"] and "Nsight Systems" in checks["rivals"]["text"]


def test_a_misspelt_variable_is_named_and_no_real_one(box: Sandbox) -> None:
    names = re.findall(r"\[(BRICK_\w+)", box.text("run", "--help"))
    text = doctor(box, BRICK_OUTPTU="a.pb", **dict.fromkeys(names, ""))["settings"]["text"]
    assert len(names) > 20 and text == "BRICK_OUTPTU is not a brick setting"


def test_an_absent_device_and_an_unknown_python_mode_are_warned_of(box: Sandbox) -> None:
    text = doctor(box, sim="devices=2", BRICK_DEVICES="1,2", BRICK_PYTHON="yes")["settings"]["text"]
    assert "names GPU 2," in text and "GPU 1" not in text and "not 'yes'" in text


def test_settings_that_are_wrong_or_record_nothing_are_warned_of(box: Sandbox) -> None:
    text = said(doctor(box, BRICK_ON_FULL="block", BRICK_BUFFER_MB="0", BRICK_GPU="off")["settings"])
    assert text.startswith("warning: BRICK_ON_FULL must be drop or wait, not 'block'")
    assert "BRICK_BUFFER_MB must be" in text and "BRICK_GPU=off" in text


def test_a_named_collector_must_answer_and_take_the_token(box: Sandbox) -> None:
    address = f"unix:{box.runtime}/named.sock"
    assert "failed: no collector answers" in said(doctor(box, "--collector", address)["collector"])
    (box.folder / "token").write_text("0123456789abcdef0123456789abcdef")
    box.start(BRICKCTL, "serve", "--listen", address, "--dir", "runs", "--token-file", "token")
    wait_until(lambda: "refused" in doctor(box, BRICK_COLLECTOR=address)["collector"]["text"])
    checks = doctor(box, "--collector", address, "--token-file", "token")
    assert (checks["collector"]["status"], checks["output"]["status"]) == ("ok", "unknown")
    assert os.listdir(box.folder / "runs") == []


def test_a_silent_collector_is_given_up(box: Sandbox) -> None:
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(f"{box.runtime}/silent.sock")
        silent.listen()
        checks = doctor(box, "--collector", f"unix:{box.runtime}/silent.sock", "--timeout", "2")
    assert "failed: It did not answer within 2s" in said(checks["collector"])


@pytest.mark.parametrize("output, text", [
    ("absent/run.pb", "No such file"), ("folder", "it is a folder"), ("pipe", "not a regular file"), ("%z", "%p")])
def test_an_output_fails_where_a_run_would(box: Sandbox, output: str, text: str) -> None:
    (box.folder / "folder").mkdir()
    os.mkfifo(box.folder / "pipe")
    checks = doctor(box, "-o", output)
    assert failed(checks) == ["output"] and text in checks["output"]["text"]
    assert box.run(BRICKCTL, "run", "-o", output, "--", "true").returncode == 2


def test_odd_bytes_in_the_environment_reach_neither_the_json_nor_the_terminal(box: Sandbox) -> None:
    odd = os.fsdecode(b"\xff\x1b[2J\ncupti-taken: ")
    assert failed(doctor(box, TERM=odd, BRICK_OUTPUT=odd)) == []
    assert "\x1b" not in box.run(BRICKCTL, "doctor", TERM=odd).stdout
