"""Reads brick's exports with the tools that they are for, and compares them with the report."""

import collections
import decimal
import json
import re
import subprocess

WORK = ("kernel", "memcpy", "memset", "graph")


def export(box, form, *flags, file="run.pb"):
    box.text("export", file, "--format", form, "-o", f"out.{form}", *flags)
    return box.folder / f"out.{form}"


def tool(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def sql(database, query):
    rows = json.loads(tool("sqlite3", "-readonly", "-json", database, query) or "[]")
    return [tuple(row.values()) for row in rows]


def pprof(profile, *flags):
    return tool("go", "tool", "pprof", *flags, profile)


def top(profile, *flags):
    """{name: (own, with callees)}, in nanoseconds or operations."""
    text = pprof(profile, "-top", "-nodefraction=0", *(flags or ["-unit=ns"]))
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$", text, re.MULTILINE)
    return {name: (int(own), int(whole)) for own, whole, name in rows}


def folded(path):
    lines = [line.rsplit(" ", 1) for line in path.read_bytes().decode().split("\n")[:-1]]
    assert len(dict(lines)) == len(lines)
    return {tuple(frames.split(";")): int(ns) for frames, ns in lines}


def chrome(path):
    return json.loads(path.read_bytes(), parse_float=decimal.Decimal)


def summed(pairs):
    sums = collections.Counter()
    for key, value in pairs:
        sums[key] += value
    return +sums


def total(report, figure):
    return sum(report["totals"][f"{work}_{figure}"] for work in WORK)


def own_ns(report):
    return summed((tuple(brick["path"]), brick["self_gpu_ns"]) for brick in report["bricks"])


def assert_slices_nest(events):
    tracks = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], -event["dur"]))
    for slices in tracks.values():
        ends = []
        for start, negative in sorted(slices):
            while ends and ends[-1] <= start:
                ends.pop()
            assert not ends or start - negative <= ends[-1]
            ends.append(start - negative)


def assert_chrome_agrees(box, report, file="run.pb"):
    """By the events that a viewer shows."""
    events = chrome(export(box, "chrome", file=file))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    for work in WORK:
        category = work if work == "kernel" else f"gpu_{work}"
        assert sum(e["dur"] * 1000 for e in slices if e["cat"] == category) == report["totals"][f"{work}_ns"]
    assert_slices_nest(events)
    places = {(event["pid"], event["tid"], event["ts"], event["args"].get("correlation")) for event in slices}
    assert all((e["pid"], e["tid"], e["ts"], e["id"]) in places for e in events if e["ph"] in "sf")
    return events


def assert_profiles_agree(box, report, file="run.pb"):
    profile = export(box, "pprof", file=file)
    rows = top(profile)
    assert sum(own for own, _ in rows.values()) == total(report, "ns")
    kernels = summed((kernel["short_name"], kernel["total_ns"]) for kernel in report["kernels"])
    assert {name: rows[name][0] for name in kernels} == kernels
    assert sum(own for own, _ in top(profile, "-sample_index=operations").values()) == total(report, "count")
    lines = folded(export(box, "folded", "--by", "brick", file=file))
    assert sum(lines.values()) == total(report, "ns")
    assert summed((path[:-1], ns) for path, ns in lines.items() if len(path) > 1) == own_ns(report)


def assert_database_agrees(box, report, file="run.pb"):
    database = export(box, "sqlite", file=file)
    totals, quality = report["totals"], report["quality"]
    assert sql(database, "PRAGMA integrity_check") == [("ok",)]
    assert set(sql(database, "SELECT type, sum(count), sum(duration_ns) FROM work GROUP BY 1")) == {
        (work, totals[f"{work}_count"], totals[f"{work}_ns"]) for work in WORK if totals[f"{work}_count"]}
    assert sql(database, """SELECT *, (SELECT count(*) FROM ranges) AS a, (SELECT count(*) FROM markers) AS b,
        (SELECT count(*) FROM calls WHERE is_sync) AS c, (SELECT count(*) FROM work WHERE launch_ns IS NULL) AS d,
        (SELECT coalesce(sum(bytes), 0) FROM work WHERE type = 'memcpy') AS e FROM run""")[0][1:] == (
        quality["complete"], quality["dropped"], quality["untimed"], totals["range_count"], totals["mark_count"],
        totals["sync_count"], quality["no_launch"], totals["memcpy_bytes"])
    assert sorted(sql(database, "SELECT name, count(*), sum(duration_ns) FROM work JOIN kernels ON id = kernel "
                                "GROUP BY id")) == sorted(
        (kernel["name"], kernel["count"], kernel["total_ns"]) for kernel in report["kernels"])
    assert summed(sql(database, "SELECT path, sum(duration_ns) FROM named_work WHERE brick GROUP BY 1")) == summed(
        (" > ".join(path), ns) for path, ns in own_ns(report).items())
    for column, key in (("kind", "kinds"), ("category", "categories")):
        assert dict(sql(database, f"SELECT {column}, sum(duration_ns) FROM work GROUP BY 1")) == {
            row["name"]: row["gpu_ns"] for row in report[key]}
    return database
