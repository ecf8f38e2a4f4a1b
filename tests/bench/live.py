"""Measures the lag of `brickctl top`, and what its view costs the collector. It imports from tests/e2e."""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from conftest import BUILD, Sandbox  # type: ignore
from tmux import Terminal  # type: ignore

KERNELS = 50
SECONDS = 20


def measure_lag(box: Sandbox, terminal: Terminal) -> None:
    host = box.start_host("launch:first sync wait" + "".join(f" launch:k{i}_ sync wait" for i in range(KERNELS)))
    terminal.top()
    terminal.wait("^first")
    lags = []
    for i in range(KERNELS):
        # So that launches fall anywhere in the periods of the flush, the batch and the view.
        time.sleep(random.uniform(0.5, 1.5))
        start = time.monotonic()
        box.resume(host)
        terminal.wait(f"^k{i}_")
        lags.append(time.monotonic() - start)
    print(f"From a launch to its row on the screen: median {statistics.median(lags):.2f} s, "
          f"at most {max(lags):.2f} s", flush=True)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_percent(pid: int) -> float:
    before = cpu_seconds(pid)
    time.sleep(SECONDS)
    return 100 * (cpu_seconds(pid) - before) / SECONDS


def measure_cpu(box: Sandbox, terminal: Terminal, launch_ns: int) -> None:
    box.start(BUILD / "tests/launch_loop", 10**10, **box.injected({"sim": f"kernel_ns=1000,launch_ns={launch_ns}"}))
    time.sleep(2)
    (collector,) = box.helpers("serve")
    unwatched = cpu_percent(collector)
    terminal.top()
    terminal.wait("LIVE", "^kernel_")
    time.sleep(SECONDS)
    watched = cpu_percent(collector)
    screen = terminal.wait(r"kernels/s \d")
    rate = screen.split("kernels/s ")[1].split()[0]
    print(f"The collector's share of a core at {rate} kernels a second: {unwatched:.1f}% with no viewer, "
          f"{watched:.1f}% with one{', which is behind' if 'Catching up' in screen else ''}", flush=True)


def measure_idle(box: Sandbox, _: Terminal) -> None:
    box.start_host("launch:k sync wait")
    time.sleep(2)
    percent = sum(cpu_percent(pid) for pid in box.helpers())
    print(f"An idle collector and relay together: {percent:.2f}% of a core", flush=True)


def main() -> None:
    measures: list[Callable[[Sandbox, Terminal], None]] = [
        measure_idle, measure_lag, partial(measure_cpu, launch_ns=200_000), partial(measure_cpu, launch_ns=20_000)]
    for measure in measures:
        with tempfile.TemporaryDirectory() as folder:
            box = Sandbox(Path(folder))
            terminal = Terminal(box)
            try:
                measure(box, terminal)
            finally:
                terminal.close()
                box.close()


if __name__ == "__main__":
    main()
