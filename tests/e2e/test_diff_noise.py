"""How often brickctl diff cries wolf, and how often it finds a planted regression."""

import math
import random
import statistics

import pytest
from made_up import ADD, FLASH, GEMM, NORM, Trace
from test_traces import EXPECTED, TRACES

PAIRS = 200
STEPS = 30
KERNELS = {NORM: 60, GEMM: 1800, FLASH: 900, ADD: 40, "softmax_warp_forward": 200}


def real_noises(box):
    """For each trace with several steady steps: how far each is from their mean, as a share of it."""
    noises = []
    for name in EXPECTED:
        steps = box.json("report", TRACES / name)["steps"]
        steady = range(steps["warm_up_count"] or 0, steps["count"] or 0)[:20]
        if len(steady) > 1 and steps["source"] == "ranges":
            lengths = [box.json("report", TRACES / name, "--steps", i)["steps"]["mean_ns"] for i in steady]
            # A few steps are nearer to their own mean than to the true one.
            widening = math.sqrt(len(lengths) / (len(lengths) - 1))
            noises.append([(length / statistics.mean(lengths) - 1) * widening for length in lengths])
    return noises


def made_up_noises(box):
    dice = random.Random(0)
    return [[dice.gauss(0, 0.03) for _ in range(500)], [dice.expovariate(50) for _ in range(500)]]


def exact(microseconds):
    """Eighths are whole nanoseconds and add up exactly, so no step is rounded into the next."""
    return round(8 * microseconds) / 8


def noisy_run(dice, noise, steps, place, culprit=None):
    """A step's noise falls on every kernel, on the longest alone, or on the host."""
    trace = Trace()
    host = 1000
    whole = sum(KERNELS.values()) + host
    for _ in trace.steps(steps):
        share = dice.choice(noise)
        trace.host(exact(host + {"all": host, "host": whole}.get(place, 0) * share))
        for name, duration in KERNELS.items():
            duration += {"all": duration, name: whole}.get(place, 0) * share
            trace.kernel(name, exact(duration + (0.05 * whole if name == culprit else 0)))
        trace.sync()
    return trace


def error_rates(box, noises, steps):
    false_alarms = undecided = caught = 0
    for seed in range(PAIRS):
        dice = random.Random(seed)
        noise, place = noises[seed % len(noises)], dice.choice(["all", GEMM, "host"])
        culprit = dice.choice(list(KERNELS))
        for file, planted in [("before", None), ("same", None), ("slower", culprit)]:
            noisy_run(dice, noise, steps, place, planted).write(box.folder / file)
        verdict = box.json("diff", "before", "same")["verdict"]
        false_alarms += verdict in ["faster", "slower"]
        undecided += verdict == "unknown"
        diff = box.json("diff", "before", "slower")
        blamed = [row["after"]["name"] for row in diff["kernels"]
                  if row["after"] and row["time"]["name"] == diff["cause"]]
        caught += diff["verdict"] == "slower" and blamed == [culprit]
    return false_alarms / PAIRS, undecided / PAIRS, caught / PAIRS


@pytest.mark.parametrize("source", [made_up_noises, real_noises])
def test_noise_is_called_noise_and_a_regression_is_blamed_on_its_kernel(box, source):
    noises = source(box)
    if not noises:
        pytest.skip(f"no recorded traces in {TRACES}: set BRICK_TRACES")
    false_alarms, undecided, caught = error_rates(box, noises, STEPS)
    print(f"CVs {[f'{statistics.pstdev(noise):.1%}' for noise in noises]}: {false_alarms=}, {undecided=}, {caught=}")
    assert false_alarms + undecided <= 0.05 and caught >= 0.95
