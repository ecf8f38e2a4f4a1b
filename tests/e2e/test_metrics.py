"""The Prometheus metrics, and the example queries of docs/collector.md."""

import json
import re
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

from collectors import Collector, certify
from conftest import BRICKCTL, DECODE, ROOT, TIMEOUT, wait_until

MANUAL = (ROOT / "docs/collector.md").read_text()


def get(url, headers=None, context=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with opener.open(urllib.request.Request(url, headers=headers or {}), timeout=TIMEOUT) as response:
        return response.read().decode()


def series(text, name, run=None):
    """{labels: value}, summed over the ranks, and over the runs unless one is named."""
    sums = {}
    for labels, value in re.findall(rf"^brick_{name}(?:{{(.*)}})? (\S+)$", text, re.M):
        own, owner = re.fullmatch(r'(.*?)(?:,?\brun="([^"]*)"(?:,rank="\d+")?)?', labels).groups()
        if run in (None, owner or ""):
            sums[own] = sums.get(own, 0) + float(value)
    return sums


def assert_promtool_accepts(text):
    result = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def decode(box, collector, name, tokens):
    result = box.run(DECODE, "--tokens", tokens, "--layers", 2, sim="drop_every=100",
                     **box.injected({"BRICK_COLLECTOR": collector.address, "BRICK_OUTPUT": f"{name}.pb"}))
    assert (result.returncode, result.stderr) == (0, "")
    return box.report(f"stored/{name}.pb")


class Prometheus:
    def __init__(self, box, collector):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        target = urllib.parse.urlparse(collector.metrics).netloc
        (box.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [
            {"job_name": "brick", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}]}))
        box.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=error",
                  f"--web.listen-address={self.address}")

    def query(self, text, at=""):
        """{the labels' values: value}"""
        try:
            answer = get(f"http://{self.address}/api/v1/query?" + urllib.parse.urlencode({"query": text, "time": at}))
        except OSError:
            return {}
        rows = json.loads(answer)["data"]["result"]
        return {" ".join(row["metric"].values()): float(row["value"][1]) for row in rows}

    def wait_for_scrape(self):
        """Returns its time."""
        now = time.time()
        return wait_until(lambda: self.query(f"max(timestamp(brick_processes)) > {now}"))[""]


def shares(pairs):
    sums = {}
    for name, value in pairs:
        sums[name] = sums.get(name, 0) + value
    return {name: value / sum(sums.values()) for name, value in sums.items() if value}


def test_prometheus_scrapes_it_and_each_example_query_agrees_with_the_report(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    # A rate starts at a series' first sample, so the first job is in none.
    first = decode(box, collector, "job", 10)
    prometheus = Prometheus(box, collector)
    # A window that starts just before a sample leaves Prometheus nothing to extrapolate there.
    at = f"{prometheus.wait_for_scrape() + 5 * 60 - 0.001:.3f}"
    report = decode(box, collector, "job", 20)
    prometheus.wait_for_scrape()
    assert_promtool_accepts(get(collector.metrics))

    queries = dict(re.findall(r"^# (.*)\n((?:[^#`\n].*\n)+)", MANUAL.split("### Queries")[1], re.M))

    def answer(title):
        return {name: value for name, value in prometheus.query(queries.pop(title), at).items() if value > 0}

    def close_to(expected):
        return pytest.approx(expected, rel=1e-3, abs=1e-9)

    assert answer("Each category's share of GPU time") == close_to(
        shares((row["name"], row["gpu_ns"]) for row in report["categories"]))
    bricks = shares((row["path"][-1], row["self_gpu_ns"]) for row in report["layer_bricks"])
    top = answer("The five bricks with the most GPU time, in GPUs kept busy")
    assert sorted(bricks[name] for name in top) == close_to(sorted(bricks.values())[-5:])
    assert shares(top.items()) == close_to(shares((name, bricks[name]) for name in top))
    assert answer("Each kernel's mean time, in seconds") == close_to(
        {row["short_name"]: row["total_ns"] / row["count"] / 1e9 for row in report["kernels"]})

    # The device was idle between the two jobs as well, for no known cause.
    (box.folder / "both.pb").write_bytes(b"".join(path.read_bytes() for path in sorted(box.folder.glob("stored/*"))))
    (both,) = box.report("both.pb")["devices"]
    idle_ns, span_ns = (both[key] - first["devices"][0][key] for key in ("idle_ns", "span_ns"))
    assert answer("Each host's idle share") == close_to({both["host"]: idle_ns / span_ns})
    between = ("unknown", idle_ns - report["devices"][0]["idle_ns"])
    assert answer("Each cause's share of idle time") == close_to(
        shares([between, *((row["cause"], row["ns"]) for row in report["idle"])]))

    # A bucket's ends are at most 3 times apart.
    (median,) = answer("The median step, in seconds").values()
    assert median / 3 <= max(report["steps"]["p50_ns"] / 1e9, 0.00025) <= median * 3
    assert answer("Events lost so far") == {"": first["quality"]["dropped"] + report["quality"]["dropped"]}
    assert not queries

    dashboard = json.loads((ROOT / "examples/dashboard.json").read_text())
    assert dashboard["templating"]["list"][1]["query"] == "label_values(brick_processes, run)"
    assert prometheus.query('group by (run) (brick_processes{run!=""})', at) == {"job": 1}
    for panel in dashboard["panels"]:
        (target,) = panel["targets"]
        values = prometheus.query(target["expr"].replace("$run", "job").replace("$__rate_interval", "5m"), at)
        assert values and all(value >= 0 for value in values.values()), panel["title"]


def test_jobs_at_once_have_their_own_series_and_top_chooses_one(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    hosts = [box.start_host(f"{launches} sync flush wait", BRICK_COLLECTOR=collector.address, BRICK_RUN=run, RANK=rank)
             for run, rank, launches in (("a", 0, "launch:x"), ("a", 1, "launch:x launch:x"), ("b", None, "launch:y"))]
    wanted = {'kernel="x",run="a",rank="0"} 1', 'kernel="x",run="a",rank="1"} 2', 'kernel="y",run="b"} 1'}
    wait_until(lambda: set(re.findall(r"^brick_kernel_runs_total{(.*)", get(collector.metrics), re.M)) == wanted)
    assert_promtool_accepts(get(collector.metrics))
    assert series(get(collector.metrics), "processes", "a")['state="running"'] == 2
    top = ("top", "--collector", collector.address)
    assert "runs a, b" in box.text(*top, "--once")
    assert [(row["name"], row["count"]) for row in box.json(*top, "--run", "a")["kernels"]] == [("x", 3)]
    refusal = box.run(BRICKCTL, *top, "--run", "c")
    assert refusal.returncode == 2 and "the collector has a, b" in refusal.stderr
    for host in hosts:
        host.kill()


def test_work_that_does_not_finish_is_overdue_and_an_idle_process_is_not(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    started = time.time()
    hosts = [box.start_host(steps, BRICK_COLLECTOR=collector.address, BRICK_RUN=run)
             for run, steps in (("idle", "launch:k sync wait"), ("hung", "init timed:k:600000 wait"))]
    since = wait_until(lambda: series(get(collector.metrics), "overdue_since_timestamp_seconds", "hung"))[""]
    assert started < since < time.time()
    assert not series(get(collector.metrics), "overdue_since_timestamp_seconds", "idle")
    for host in hosts:
        host.kill()


def test_the_counters_are_the_reports_figures(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    assert_promtool_accepts(get(collector.metrics))
    report = decode(box, collector, "job", 10)
    box.text("reset", "--collector", collector.address)
    text = get(collector.metrics)
    assert {labels: value for labels, value in series(text, "gpu_seconds_total").items() if value} == pytest.approx(
        {f'category="{row["name"]}"': row["gpu_ns"] / 1e9 for row in report["categories"]})
    assert sum(series(text, "kernel_runs_total").values()) == report["totals"]["kernel_count"]
    assert sum(series(text, "idle_seconds_total").values()) == pytest.approx(report["devices"][0]["idle_ns"] / 1e9)
    assert series(text, "step_duration_seconds_count") == {"": report["steps"]["count"]}
    assert series(text, "lost_events_total")['reason="cupti"'] == report["quality"]["dropped"] > 0
    assert series(text, "backlog_seconds") == {"": 0}
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(re.findall(r"^\| `(brick_\w+)`", MANUAL, re.M))


def test_names_without_end_give_few_series_and_lose_no_time(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    box.host('names:2000:8 unique:2000 push:"quo\\te" timed:"quo\\te":50 pop sync', BRICK_COLLECTOR=collector.address)
    totals = box.report("stored/run.pb")["totals"]
    text = get(collector.metrics)
    assert_promtool_accepts(text)
    for name in ("kernel_seconds_total", "brick_seconds_total"):
        assert len(series(text, name)) <= 33
        assert sum(series(text, name).values()) == pytest.approx(totals["kernel_ns"] / 1e9)
    assert series(text, "kernel_seconds_total")[r'kernel="\"quo\\te\""'] == pytest.approx(0.05)


def test_metrics_have_the_collectors_tls_and_token(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0", *certify(box.folder), BRICK_TOKEN="right")
    context = ssl.create_default_context(cafile=box.folder / "server.crt")
    assert "brick_processes" in get(collector.metrics, {"Authorization": "Bearer right"}, context)
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            get(collector.metrics, headers, context)


def test_a_job_that_stores_nothing_is_named_by_brick_run(box):
    collector = Collector(box, "--metrics", "127.0.0.1:0")
    hosts = [box.start_host("launch:k sync flush wait", BRICK_COLLECTOR=collector.address, BRICK_OUTPUT="none",
                            BRICK_RUN=run) for run in ("a", "b")]
    wanted = {'kernel="k",run="a"} 1', 'kernel="k",run="b"} 1'}
    wait_until(lambda: set(re.findall(r"^brick_kernel_runs_total{(.*)", get(collector.metrics), re.M)) == wanted)
    assert not list(box.folder.glob("**/*.pb"))
    for host in hosts:
        host.kill()
