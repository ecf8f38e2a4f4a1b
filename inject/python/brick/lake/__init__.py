"""Keeps the summaries of many runs as partitioned Parquet, and answers questions about all of them.

    brickctl export --> SQLite --store.py--> DIR/v1/LAYER/day=D/part=P/TABLE.parquet --engines.py--> DuckDB or Spark

brickctl does the analysis, pyarrow the writing, and an SQL engine the rest. docs/fleet.md has the schema.
"""

from .._brickctl import Error
from .engines import add, query
from .questions import QUESTIONS
from .store import SCHEMA_VERSION, Added

__all__ = ["QUESTIONS", "SCHEMA_VERSION", "Added", "Error", "add", "query"]
