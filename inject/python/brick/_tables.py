"""The tables that come from brickctl's two SQLite exports, as Arrow. docs/fleet.md explains their columns."""

from __future__ import annotations

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _brickctl

_BATCH_ROWS = 65536
_TYPES = {"text": "string", "flag": "bool_", "real": "float64"}


@dataclass(frozen=True)
class Table:
    export: str  # The format of `brickctl export`.
    columns: str  # Each is an integer, unless it has a type after a colon.
    source: str  # SQL with those columns, and `process` as an id of `processes`.


_AT = "start_ns + (SELECT origin_ns FROM run) AS start_ns"
TABLES = {
    "steps": Table("summaries", "start_ns step duration_ns wait_ns step_class:text is_warm_up:flag kernel_count "
                   "compute_ns communication_ns transfer_ns idle_ns", "steps"),
    "intervals": Table("summaries", "start_ns step_count step_ns compute_ns communication_ns transfer_ns idle_ns",
                       "intervals"),
    "interval_kernels": Table("summaries", "start_ns name:text kind:text launches gpu_ns blocks", "interval_kernels"),
    "interval_idle": Table("summaries", "start_ns cause:text name:text idle_ns", "interval_idle"),
    "stragglers": Table("summaries", "start_ns kind:text extra_ns suspects name:text text:text", "stragglers"),
    "work": Table("sqlite", "start_ns duration_ns launch_ns step type:text name:text kind:text category:text path:text "
                  "device stream bytes grid_x grid_y grid_z block_x block_y block_z correlation",
                  f"(SELECT process, {_AT}, duration_ns, launch_ns + (SELECT origin_ns FROM run) AS launch_ns, step, "
                  "type, name, kind, category, path, device, stream, bytes, grid_x, grid_y, grid_z, block_x, block_y, "
                  "block_z, correlation FROM named_work)"),
    "api_calls": Table("sqlite", "start_ns duration_ns step name:text path:text thread result correlation",
                       f"(SELECT process, {_AT}, duration_ns, step, calls.name, path, thread, result, correlation "
                       "FROM calls LEFT JOIN bricks ON bricks.id = brick)"),
    "ranges": Table("sqlite", "start_ns duration_ns step path:text thread",
                    f"(SELECT process, {_AT}, duration_ns, step, path, thread "
                    "FROM ranges LEFT JOIN bricks ON bricks.id = brick)"),
}


@contextlib.contextmanager
def exported(brickctl: str, path: str, export: str) -> Iterator[tuple[sqlite3.Connection, list[str]]]:
    """The database, and what brickctl has warned of."""
    with tempfile.TemporaryDirectory(prefix="brick-") as folder:
        file = Path(folder, "export.db")
        output = _brickctl.call(brickctl, "export", path, "--format", export, "-o", str(file))
        with contextlib.closing(sqlite3.connect(file)) as database:
            yield database, output.warnings


def schema_of(columns: str) -> Any:
    arrow = _brickctl.need("pyarrow")
    typed = (column.partition(":") for column in columns.split())
    return arrow.schema([(name, getattr(arrow, _TYPES.get(kind, "int64"))()) for name, _, kind in typed])


def select(columns: str, table: str) -> str:
    return ", ".join(f'{table}."{column.partition(":")[0]}"' for column in columns.split())


def batches(rows: sqlite3.Cursor, schema: Any) -> Iterator[Any]:
    """The rows have the schema's columns."""
    arrow = _brickctl.need("pyarrow")
    while some := rows.fetchmany(_BATCH_ROWS):
        yield arrow.record_batch([arrow.array(values).cast(kind) if kind == arrow.bool_() else arrow.array(values, kind)
                                  for values, kind in zip(zip(*some), schema.types)], schema=schema)
