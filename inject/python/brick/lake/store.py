"""Appends a run to the lake.

A part is a folder with a file for each table. It is written aside and then renamed, so it appears whole or not at
all. Its table `processes` says how far it reaches in each process's time, and a later part takes only what follows.
"""

from __future__ import annotations

import contextlib
import datetime
import fcntl
import os
import shutil
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _brickctl, _tables

SCHEMA_VERSION = 1
LAYERS = {"summaries": "summaries", "events": "sqlite"}  # With the export that each is made from.

# Every row has these.
_COMMON = "job:text version:text process:text host:text rank gpu:text scale:real"
_PROCESSES = "pid command:text source:text dropped start_ns from_ns until_ns"
_DAY_NS = 86_400 * 10**9
_EARLIEST_NS = -2**63
_STILL_RECORDED = "still being recorded"  # This warning is no loss, because a later `add` brings the rest.


@dataclass(frozen=True)
class Request:
    brickctl: str
    lake: str
    run: str
    job: str
    version: str | None
    events: bool


@dataclass(frozen=True)
class Added:
    run: str
    processes: int  # That had something new.
    steps: int
    events: int
    is_running: bool  # Its last minute is left for later.
    warnings: tuple[str, ...]  # What the run lacks, and so the lake too.


def root_of(lake: str) -> Path:
    return Path(lake, f"v{SCHEMA_VERSION}")


def tables_of(layer: str) -> list[str]:
    return [name for name, table in _tables.TABLES.items() if table.export == LAYERS[layer]]


def _day(time_ns: int) -> str:
    return f"day={datetime.date(1970, 1, 1) + datetime.timedelta(days=time_ns // _DAY_NS)}"


def _first_day(process: dict[str, Any]) -> str:
    return _day(max(process["from_ns"], process["first_ns"]))


@contextlib.contextmanager
def _locked(path: Path, wait: bool = True) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _workplace(root: Path) -> Iterator[Path]:
    """A folder that no query sees. Those that crashes have left are removed."""
    drafts = root / ".drafts"
    drafts.mkdir(parents=True, exist_ok=True)
    own = drafts / uuid.uuid4().hex
    with contextlib.ExitStack() as stack:
        with _locked(root / ".lock"):
            for other in drafts.iterdir():
                with contextlib.suppress(OSError), _locked(other / "lock", wait=False):
                    shutil.rmtree(other)
            own.mkdir()
            stack.enter_context(_locked(own / "lock"))
        stack.callback(shutil.rmtree, own, ignore_errors=True)
        yield own


class _Part:
    """What one layer lacks of a run."""

    def __init__(self, request: Request, layer: str, processes: list[dict[str, Any]], only: str | None = None) -> None:
        """With `only`, it has just that table, whose own rows say how far it reaches."""
        self._request = request
        self._tables = [only] if only else ["processes", *tables_of(layer)]
        self._folder = root_of(request.lake) / layer
        self._all = processes
        self._read: set[Path] = set()
        self._reached: dict[str, int] = {}

    def missing(self) -> list[dict[str, Any]]:
        """The processes with something new, each with `from_ns`. It reads only the parts that it has not seen."""
        if not self._all:
            return []
        days = _day(min(row["start_ns"] for row in self._all)), _day(max(row["until_ns"] for row in self._all))
        for day in (day for day in self._folder.glob("day=*") if days[0] <= day.name <= days[1]):
            for file in set(day.glob(f"part=*/{self._tables[0]}.parquet")) - self._read:
                self._read.add(file)
                column, margin_ns = ("until_ns", 0) if self._tables[0] == "processes" else ("start_ns", 1)
                known = _brickctl.need("pyarrow.parquet").ParquetFile(file).read(["process", column])
                for key, time_ns in zip(known["process"].to_pylist(), known[column].to_pylist()):
                    self._reached[key] = max(time_ns + margin_ns, self._reached.get(key, _EARLIEST_NS))
        rows = [{**row, "from_ns": self._reached.get(row["process"], _EARLIEST_NS)} for row in self._all]
        return [row for row in rows if max(row["from_ns"], row["first_ns"]) < row["until_ns"]]

    def write(self, database: sqlite3.Connection, workplace: Path) -> Counter[str]:
        """Returns the number of each table's rows. It starts again if another writer was first."""
        written: Counter[str] = Counter()
        while missing := self.missing():
            # A process is looked for only under its own days.
            first_day = min(map(_first_day, missing))
            draft = workplace / uuid.uuid4().hex
            counts = self._write_tables(database, [row for row in missing if _first_day(row) == first_day], draft)
            with _locked(root_of(self._request.lake) / ".lock"):
                if self.missing() != missing:
                    continue
                day = self._folder / first_day
                day.mkdir(parents=True, exist_ok=True)
                draft.rename(day / f"part={draft.name}")
                _sync(day)
            written.update(counts)
            self._all = [row for row in missing if _first_day(row) != first_day]
        return written

    def _write_tables(self, database: sqlite3.Connection, processes: list[dict[str, Any]],
                      draft: Path) -> dict[str, int]:
        names = _tables.schema_of(f"{_COMMON} {_PROCESSES}").names
        database.executescript(f"DROP TABLE IF EXISTS temp.wanted; CREATE TEMP TABLE wanted (id, {', '.join(names)});"
                               "CREATE INDEX temp.by_id ON wanted (id)")
        ids = dict(database.execute("SELECT key, id FROM processes"))
        database.executemany(f"INSERT INTO wanted VALUES (?{', ?' * len(names)})",
                             [(ids.get(row["process"]), *map(row.get, names)) for row in processes])
        queries = {}
        for name in self._tables:
            if name == "processes":
                queries[name] = _PROCESSES, f"{_tables.select(_PROCESSES, 'w')} FROM wanted w"
                continue
            table = _tables.TABLES[name]
            queries[name] = table.columns, (
                f"{_tables.select(table.columns, 't')} FROM {table.source} t CROSS JOIN wanted w ON w.id = t.process "
                "WHERE t.start_ns >= w.from_ns AND t.start_ns < w.until_ns")
        draft.mkdir()
        counts = dict.fromkeys(queries, 0)
        for name, (columns, query) in queries.items():
            schema = _tables.schema_of(f"{_COMMON} {columns}").with_metadata({"brick.lake": str(SCHEMA_VERSION)})
            file = draft / f"{name}.parquet"
            rows = database.execute(f"SELECT {_tables.select(_COMMON, 'w')}, {query}")
            with _brickctl.need("pyarrow.parquet").ParquetWriter(file, schema, compression="zstd") as writer:
                for batch in _tables.batches(rows, schema):
                    writer.write_batch(batch)
                    counts[name] += batch.num_rows
            _sync(file)
        _sync(draft)
        return counts


def _processes(summaries: sqlite3.Connection, request: Request) -> list[dict[str, Any]]:
    """Those with any row. A key ends in the process's start."""
    rows = summaries.execute(
        "SELECT key AS process, host, rank, gpu, coalesce(1 + 1.0 * untraced_ns / traced_ns, 1.0) AS scale, pid, "
        "command, dropped, first_ns, coalesce(settled_ns, last_ns + 1) AS until_ns, settled_ns FROM processes "
        "WHERE first_ns NOT NULL ORDER BY id")
    processes = [dict(zip((column[0] for column in rows.description), row)) for row in rows]
    for row in processes:
        start_ns = min(int(row["process"].rpartition(":")[2]), row["first_ns"])
        row.update(job=request.job, version=request.version, source=request.run, start_ns=start_ns)
    return processes


def add_run(request: Request) -> Added:
    _brickctl.need("pyarrow.parquet")
    with (_tables.exported(request.brickctl, request.run, LAYERS["summaries"]) as (summaries, warnings),
          _workplace(root_of(request.lake)) as workplace):
        processes = _processes(summaries, request)
        rows = _Part(request, "summaries", processes).write(summaries, workplace)
        # A job's folder accuses ranks that its nodes' files, added before it, could not.
        accused = {key for key, in summaries.execute("SELECT key FROM stragglers JOIN processes ON id = process")}
        later = _Part(request, "summaries", [row for row in processes if row["process"] in accused],
                      only="stragglers").write(summaries, workplace)
        events = _Part(request, "events", processes)
        event_rows: Counter[str] = Counter()
        if request.events and events.missing():
            with _tables.exported(request.brickctl, request.run, LAYERS["events"]) as (database, _):
                event_rows = events.write(database, workplace)
    return Added(request.run, max(rows["processes"], later["stragglers"], event_rows["processes"]), rows["steps"],
                 sum(event_rows[name] for name in tables_of("events")),
                 any(row["settled_ns"] is not None for row in processes),
                 tuple(text for text in warnings if _STILL_RECORDED not in text))
