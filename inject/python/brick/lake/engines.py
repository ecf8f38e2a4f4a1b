"""Runs the adding and the queries: in this process with DuckDB, or on a Spark cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import _brickctl
from .._brickctl import Error
from . import store
from .questions import QUESTIONS

Location = str | os.PathLike[str]


@contextlib.contextmanager
def _spark(url: str) -> Iterator[Any]:
    """A session that was there before is used, and left running."""
    sessions = _brickctl.need("pyspark.sql").SparkSession
    earlier = sessions.getActiveSession()
    builder = sessions.builder.appName("brick.lake").config("spark.ui.showConsoleProgress", "false")
    session = earlier or builder.config("spark.log.level", "ERROR").master(url).getOrCreate()
    try:
        yield session
    finally:
        if earlier is None:
            session.stop()


def _add_or_fail(request: store.Request) -> store.Added | Error:
    try:
        return store.add_run(request)
    except Error as error:
        return error
    except OSError as error:
        return Error(f"cannot add {request.run} to {request.lake}: {error.strerror or error}")


def _add_on_spark(requests: list[store.Request], url: str) -> list[store.Added | Error]:
    """A task for each run. The workers get this package, and need the same paths as the driver."""
    with _spark(url) as session, tempfile.TemporaryDirectory(prefix="brick-") as folder:
        package = Path(__file__).resolve().parents[1]
        session.sparkContext.addPyFile(
            shutil.make_archive(f"{folder}/{Path(folder).name}", "zip", package.parent, package.name))
        return list(session.sparkContext.parallelize(requests, len(requests)).map(_add_or_fail).collect())


def _name_of(run: str) -> str:
    return re.sub(r"(\.(pb|json|sqlite|gz))+$", "", Path(run).name)


def add(lake: Location, runs: Sequence[Location], *, job: str | None = None, version: str | None = None,
        events: bool = False, spark: str | None = None) -> list[store.Added | Error]:
    """Adds what the lake lacks of each run. One that cannot be read gives its error, and the others are added."""
    first = store.Request(_brickctl.find(), os.path.abspath(lake), "", "", version, events)
    requests = [dataclasses.replace(first, run=path, job=job or _name_of(path))
                for path in (os.path.abspath(run) for run in runs)]
    return _add_on_spark(requests, spark) if spark and requests else [_add_or_fail(one) for one in requests]


def _views(lake: Location) -> dict[str, tuple[str, str]]:
    """For each table that the lake has: the folder of its layer, and a pattern for its files in that."""
    root = store.root_of(os.path.abspath(lake))
    views = {}
    for layer in store.LAYERS:
        if any((root / layer).glob("day=*/part=*")):
            for name in store.tables_of(layer) + (["processes"] if layer == "summaries" else []):
                views[name] = str(root / layer), f"day=*/part=*/{name}.parquet"
    if not views:
        raise Error(f"{lake} has no runs of schema {store.SCHEMA_VERSION}: add some with `python -m brick.lake add`")
    return views


def _query_duckdb(views: dict[str, tuple[str, str]], sql: str) -> Any:
    duckdb = _brickctl.need("duckdb")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            for name, (folder, files) in views.items():
                connection.read_parquet(f"{glob.escape(folder)}/{files}", hive_partitioning=True).create_view(name)
            return _brickctl.need("pyarrow").table(connection.execute(sql).arrow())
    except duckdb.Error as error:
        raise Error(str(error).strip().partition("\n")[0]) from error


def _query_spark(views: dict[str, tuple[str, str]], sql: str, url: str) -> Any:
    with _spark(url) as session:
        try:
            for name, (folder, files) in views.items():
                # Listing a table's files takes Spark about a second.
                if re.search(rf"(?i)\b{name}\b", sql):
                    pattern = re.sub(r"[][{}*?\\]", r"\\\g<0>", folder)
                    session.read.option("basePath", folder).parquet(f"{pattern}/{files}").createOrReplaceTempView(name)
            return session.sql(sql).toArrow()
        except _brickctl.need("pyspark.errors").PySparkException as error:
            raise Error(str(error).strip().partition("\n")[0]) from error


def query(lake: Location, question: str, *, limit: int | None = None, spark: str | None = None) -> Any:
    """The answer to SQL or to a named question, as a pyarrow table. `limit` is for a named one."""
    _brickctl.need("pyarrow")
    if question in QUESTIONS:
        question = QUESTIONS[question].sql + ("" if limit is None else f" LIMIT {limit:d}")
    elif len(question.split()) < 2:
        raise Error(f"'{question}' is neither SQL nor one of: {', '.join(QUESTIONS)}")
    return _query_spark(_views(lake), question, spark) if spark else _query_duckdb(_views(lake), question)
