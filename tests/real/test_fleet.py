"""A job of 1,024 ranks on 128 nodes: seeded trials with the noise of real traces, and its lake on a Spark cluster."""

import contextlib
import os
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
from pathlib import Path

import pytest

from conftest import BRICKCTL, wait_until
from fleet import accused, is_right, make_job
from lakes import QUESTIONS, TOTALS, Lake, totals_of
from test_traces import TRACES

TRIALS = int(os.environ.get("BRICK_TRIALS", "20"))
SPARK = Path(os.environ["BRICK_SPARK"])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """How each steady step of the real traces differs from its trace's median: in kernel time, and in idle time."""
    found, file = [], tmp_path_factory.mktemp("noise") / "summaries.db"
    for trace in sorted([*TRACES.glob("*.json.gz"), *TRACES.glob("*.sqlite")]):
        subprocess.run([BRICKCTL, "export", trace, "--format", "summaries", "-o", file], check=True,
                       capture_output=True)
        with contextlib.closing(sqlite3.connect(file)) as database:
            steps = database.execute("SELECT duration_ns, compute_ns, idle_ns FROM steps WHERE process = 0 AND "
                                     "NOT is_warm_up AND idle_ns NOT NULL AND compute_ns > 0").fetchall()
        if len(steps) >= 3:
            length, compute, idle = map(statistics.median, zip(*steps))
            found += [(own_compute / compute, (own_idle - idle) / length) for _, own_compute, own_idle in steps]
    return found or pytest.skip(f"no recorded traces in {TRACES}: set BRICK_TRACES")


@pytest.mark.parametrize("fault", ["none", "throttle", "loader", "link", "hang"])
def test_seeded_trials(box, noise, fault):
    misses = []
    for seed in range(TRIALS):
        rank = make_job(box.folder / "job", fault, nodes=128, steps=20, seed=seed, noise=noise)
        report = box.report("job")
        if not is_right(report, fault, rank):
            misses.append((seed, rank, accused(report)))
        shutil.rmtree(box.folder / "job")
    print(f"{fault}: right in {TRIALS - len(misses)} of {TRIALS}")
    assert len(misses) <= TRIALS // 20, misses


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(box):
    """A standalone master and two workers, all on loopback. Gives its URL, its variables and the master's log."""
    home = next(SPARK.glob("lib/python3.*/site-packages/pyspark"))
    variables = {"JAVA_HOME": SPARK / "lib/jvm", "SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "HOME": box.folder,
                 "SPARK_LOCAL_DIRS": box.folder, "PYSPARK_PYTHON": SPARK / "bin/python", "SPARK_DAEMON_MEMORY": "512m"}
    port, log = free_port(), box.folder / "spark.log"
    url = f"spark://127.0.0.1:{port}"

    def start(role, *flags):
        box.start("sh", "-c", f'exec "$@" >>{log} 2>&1', "sh", home / "bin/spark-class",
                  f"org.apache.spark.deploy.{role}",
                  "--host", "127.0.0.1", "--webui-port", 0, *flags, **variables)
    start("master.Master", "--port", port)
    wait_until(lambda: log.exists() and "ALIVE" in log.read_text())
    for worker in range(2):
        start("worker.Worker", "--cores", 1, "--memory", "2g", "--work-dir", box.folder / f"worker{worker}", url)
    wait_until(lambda: log.read_text().count("Registering worker") == 2)
    return url, variables, log


def test_spark_gives_duckdbs_answers_and_the_reports_totals(box, cluster):
    url, variables, log = cluster
    rank = make_job(box.folder / "train", "throttle", nodes=128, steps=20)
    for version, gemm_ns in (("1", 20_000), ("2", 30_000)):
        box.host("init " + "push:step launch:gemm launch:add sync pop " * 10,
                 sim=f"kernel_ns=5000,ns_of_gemm={gemm_ns}",
                 BRICK_OUTPUT=f"serve{version}.pb")
    python = str(SPARK / "bin/python")
    duckdb, spark = Lake(box, python, "local"), Lake(box, python, "a [cluster]", ("--spark", url), **variables)
    for lake in (duckdb, spark):
        assert lake.text("add", "train", "serve1.pb", "--job", "all", "--version", "1").count(": added") == 2
        lake.text("add", "serve2.pb", "--job", "all", "--version", "2", "--events")
    files = spark.files()
    assert "nothing new" in spark.text("add", "serve1.pb") and spark.files() == files
    assert len(set(re.findall(r"Launching executor \S+ on worker (\S+)", log.read_text()))) == 2
    answers = {question: duckdb.query(question) for question in (*QUESTIONS, TOTALS, "SELECT COUNT(*) AS n FROM work")}
    assert {question: spark.query(question) for question in answers} == answers
    assert answers[TOTALS] == [totals_of(*map(box.report, ("train", "serve1.pb", "serve2.pb")))]
    assert [row["host"] for row in answers["stragglers"]] == [f"node{rank // 8:03d}"]
    assert [row["name"] for row in answers["slower-kernels"]] == ["gemm"]
