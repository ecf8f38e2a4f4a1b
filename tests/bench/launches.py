"""What a launch, a replayed kernel and a range add to the host's CPU time, and to its instructions.

BRICK_BASELINE may name the brickctl of another build, whose library is then measured side by side.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from loops import BRICK, BUILD, NULL_CLIENT, check_run, environment, loop, show

ROUNDS, PYTORCH_ROUNDS, COUNT = 25, 9, 1_024_000
ROOT = Path(__file__).resolve().parents[2]
BASELINE = os.environ.get("BRICK_BASELINE")
CLIENTS = [BRICK, *([Path(BASELINE).resolve().parents[1] / "lib/libbrick.so"] if BASELINE else [])]
# Earlier releases ask for a kernel's parameters inside a callback.
SIM = "kernel_ns=0,calls_in_callbacks"


def compare(what: str, figures: list[float], unit: str, most_percent: int) -> None:
    show(what, f"{figures[0]:.0f} {unit}")
    if BASELINE:
        show(f"  against the baseline's {figures[1]:.0f}", f"{100 * figures[0] / figures[1]:.0f}%",
             f"at most {most_percent}")


def added_ns(mode: str) -> list[float]:
    """The median over rounds in which the clients take turns, since the machine's speed drifts."""
    rounds = []
    for _ in range(ROUNDS):
        plain_ns = loop(None if mode == "ranges" else NULL_CLIENT, COUNT, mode, SIM).process_ns
        rounds.append([loop(client, COUNT, mode, SIM, BRICK_ON_FULL="wait").process_ns - plain_ns
                       for client in CLIENTS])
    loop(BRICK, 10 * COUNT, mode, SIM)
    check_run(0 if mode == "ranges" else 10 * COUNT)
    return [statistics.median(column) for column in zip(*rounds)]


def instructions(client: Path | None, mode: str) -> float:
    """The difference of two runs leaves out the start.

    Calls of clock_gettime are left out too: callgrind's slowness decides how many events need one.
    """
    def total(count: int) -> int:
        subprocess.run(["valgrind", "--tool=callgrind", "--fair-sched=yes", "--callgrind-out-file=counts",
                        # --toggle-collect implies --collect-atstart=no, so their order matters.
                        "--toggle-collect=*EventClock::Anchor*", "--collect-atstart=yes",
                        BUILD / "tests/launch_loop", str(count), mode],
                       env=environment(client, SIM, BRICK_ON_FULL="wait"), check=True, capture_output=True)
        return int(re.findall(r"^summary: (\d+)", Path("counts").read_text(), re.MULTILINE)[0])

    return (total(153_600) - total(51_200)) / 102_400


def added_in_pytorch_ns(clients: list[Path], **settings: str) -> list[float]:
    def figures(client: Path) -> list[float]:
        Path("run.pb").unlink(missing_ok=True)
        variables = dict(os.environ, SIM_GPU=f"{SIM},time_callbacks", CUDA_INJECTION64_PATH=str(client), **settings)
        command = [f"{ROOT}/scripts/with-real", "torch", "python", f"{ROOT}/tests/bench/torch_launches.py"]
        return [*map(float, subprocess.check_output(command, env=variables).split())]

    rounds = []
    for _ in range(PYTORCH_ROUNDS):
        plain_ns, plain_callbacks, plain_others_ns = figures(NULL_CLIENT)
        rounds.append([ns - callbacks * plain_ns / plain_callbacks + others_ns - plain_others_ns
                       for ns, callbacks, others_ns in map(figures, clients)])
    return [statistics.median(column) for column in zip(*rounds)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if "torch" in sys.argv:
            compare("Added per launch in CUDA PyTorch", added_in_pytorch_ns(CLIENTS), "ns", 40)
            return show("  with BRICK_STACKS=off", f"{added_in_pytorch_ns([BRICK], BRICK_STACKS='off')[0]:.0f} ns")
        for what, mode, percent in (("launch", "eager", 40), ("replayed graph kernel", "graph", 100),
                                    ("NVTX push and pop", "ranges", 60)):
            compare(f"Added per {what}, on all of the host's threads", added_ns(mode), "ns", percent)
            plain = instructions(None if mode == "ranges" else NULL_CLIENT, mode)
            compare("  in instructions", [instructions(client, mode) - plain for client in CLIENTS], "", percent)


if __name__ == "__main__":
    main()
