"""What `brick.read` gives: a run's report, and its tables as Arrow."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from . import _brickctl, _tables
from ._brickctl import Error

__all__ = ["Error", "Run"]

_OF_THE_PROCESS = "host:text pid rank"


class _Tables(Mapping[str, Any]):
    def __init__(self, brickctl: str, path: str, report: dict[str, Any]) -> None:
        self._brickctl = brickctl
        self._path = path
        self._lists = {name: rows for name, rows in report.items() if isinstance(rows, list)}
        self._made: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._lists, *_tables.TABLES]))

    def __len__(self) -> int:
        return len({*self._lists, *_tables.TABLES})

    def __contains__(self, name: object) -> bool:
        return name in self._lists or name in _tables.TABLES

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            self._made[name] = (_brickctl.need("pyarrow").Table.from_pylist(self._lists[name]) if name in self._lists
                                else self._export(_tables.TABLES[name]))
        return self._made[name]

    def _export(self, table: _tables.Table) -> Any:
        schema = _tables.schema_of(f"{_OF_THE_PROCESS} {table.columns}")
        with _tables.exported(self._brickctl, self._path, table.export) as (database, _):
            rows = database.execute(
                f"SELECT {_tables.select(_OF_THE_PROCESS, 'p')}, {_tables.select(table.columns, 't')} "
                f"FROM {table.source} t JOIN processes p ON p.id = t.process")
            return _brickctl.need("pyarrow").Table.from_batches(_tables.batches(rows, schema), schema)


class Run:
    """`report` is what `brickctl report --json` prints. `tables` maps names to pyarrow tables, made when asked for."""

    def __init__(self, path: str | os.PathLike[str], flags: Mapping[str, object]) -> None:
        brickctl, self.path = _brickctl.find(), os.path.abspath(path)
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        self.report: dict[str, Any] = json.loads(_brickctl.call(brickctl, "report", self.path, "--json", *words).stdout)
        self.tables: Mapping[str, Any] = _Tables(brickctl, self.path, self.report)

    def __repr__(self) -> str:
        return f"<brick.Run {self.path}: {self.report.get('verdict', {}).get('text', '')}>"
