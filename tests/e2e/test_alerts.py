"""The alert rules of examples/alerts.yml, under `promtool test rules`."""

import json
import subprocess

import pytest

from conftest import ROOT


def counter(name, labels, *rates):
    """`rates` are pairs of minutes and the growth in each."""
    values = [0]
    for minutes, growth in rates:
        values += [values[-1] + growth * (minute + 1) for minute in range(minutes)]
    return {"series": f"brick_{name}{{{labels}}}", "values": " ".join(map(str, values))}


def steps(run, *phases):
    """`phases` are pairs of minutes and the steps in each."""
    labels = f'run="{run}"'
    return [counter("step_duration_seconds_count", labels, *phases),
            counter("step_duration_seconds_sum", labels, *((minutes, 60 * (count > 0)) for minutes, count in phases))]


def ranks(run, *waiting_seconds, later=None):
    """`later` has the waiting of some ranks in the last 20 minutes."""
    return [counter("device_seconds_total", f'run="{run}",rank="{rank}",state="{state}"',
                    (70, own(waiting)), (20, own((later or {}).get(rank, waiting))))
            for rank, waiting in enumerate(waiting_seconds)
            for state, own in (("communication", lambda seconds: seconds), ("compute", lambda seconds: 60 - seconds))]


def overdue(run, values):
    return {"series": f'brick_overdue_since_timestamp_seconds{{run="{run}",rank="0"}}', "values": values}


def lost(run, values):
    return {"series": f'brick_lost_events_total{{run="{run}",reason="cupti"}}', "values": values}


CASES = {
    "BrickSlowerStep": ([*steps("slower", (70, 100), (20, 80)), *steps("steady", (90, 100)),
                         *steps("one_stall", (70, 100), (1, 10), (19, 100)), *steps("resting", (70, 100), (20, 0))],
                        ['run="slower"']),
    "BrickStraggler": ([*ranks("four", 25, 26, 5, 25), *ranks("two", 5, 25), *ranks("even", 20, 22, 18, 21),
                        *ranks("alone", 0), *ranks("stages", *[41] * 4, *[26] * 4, *[43] * 4, *[39] * 4),
                        *ranks("node", 25, 25, 25, 25, later={0: 5, 1: 5})],
                       ['run="four",rank="2"', 'run="two",rank="0"', 'run="node",rank="0"', 'run="node",rank="1"']),
    "BrickHang": ([overdue("hung", "_x80 4800x10"), overdue("long_kernel", "_x88 5280x2"),
                   overdue("recovered", "_x70 4200x10 stale")], ['run="hung"']),
    "BrickLostEvents": ([lost("lossy", "0x85 7x5"), lost("from_the_start", "_x85 7x5"), lost("long_ago", "0x10 7x80"),
                         lost("", "0x85 7x5")], ['run="lossy",reason="cupti"', 'run="from_the_start",reason="cupti"']),
}


@pytest.mark.parametrize("alert", CASES)
def test_it_fires_for_the_faulty_runs_alone(tmp_path, alert):
    series, firing = CASES[alert]
    query = f'count without (alertname, alertstate, severity) (ALERTS{{alertname="{alert}",alertstate="firing"}})'
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ROOT / "examples/alerts.yml")], "tests": [{
        "interval": "1m", "input_series": series, "promql_expr_test": [{
            "expr": query, "eval_time": "90m",
            "exp_samples": [{"labels": f"{{{one}}}", "value": 1} for one in firing]}]}]}))
    result = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True,
                            check=False)
    assert result.returncode == 0, result.stdout + result.stderr
