"""python -m brick.lake add|query"""

from __future__ import annotations

import argparse
import decimal
import json
import sys
from typing import Any

from . import QUESTIONS, Added, Error, add, query


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m brick.lake",
                                     description="Keep many runs as Parquet, and ask about them.")
    commands = parser.add_subparsers(dest="command", required=True)
    adding = commands.add_parser("add", help="Append runs. What is there already is not added again")
    asking = commands.add_parser(
        "query", help="Answer SQL or a named question", formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="questions:\n" + "\n".join(f"  {name:16} {one.about}" for name, one in QUESTIONS.items()))
    for command in (adding, asking):
        command.add_argument("lake", metavar="DIR")
        command.add_argument("--spark", metavar="URL", help="Run on this Spark master, as in spark://head:7077")
    adding.add_argument("runs", metavar="RUN", nargs="+", help="A run, a trace, or a job's folder")
    adding.add_argument("--job", metavar="NAME", help="What to call the job (the run's name)")
    adding.add_argument("--version", metavar="TEXT", help="The version of its code, for slower-kernels")
    adding.add_argument("--events", action="store_true", help="Add every kernel, call and range too")
    asking.add_argument("question", metavar="SQL|QUESTION")
    asking.add_argument("--top", metavar="N", type=int, default=20, help="Rows of a named question (20)")
    asking.add_argument("--json", action="store_true", help="Print a list of objects")
    return parser


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else (
        f"{value:.0f}" if isinstance(value, float) else _printable(str(value)))


def _text(table: Any) -> str:
    if table.num_rows == 0:
        return "No rows."
    columns = []
    for name, values in zip(table.column_names, (column.to_pylist() for column in table.columns)):
        cells = [_printable(name), *map(_cell, values)]
        width = max(map(len, cells))
        is_text = any(isinstance(value, str) for value in values)
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns))


def _plain(value: object) -> object:
    """DuckDB's sum of integers is a decimal."""
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return str(value)


def _line(added: Added) -> str:
    counts = ", ".join(f"{count:,} {one if count == 1 else many}" for count, one, many in (
        (added.processes, "process", "processes"), (added.steps, "step", "steps"), (added.events, "event", "events")
    ) if count)
    return _printable(f"{added.run}: {'added ' + counts if added.processes else 'nothing new'}"
                      + (". It is running, so its last minute is left for later" if added.is_running else ""))


def main() -> int:
    options = _parser().parse_args()
    results: list[Added | Error] = []
    try:
        if options.command == "add":
            results = add(options.lake, options.runs, job=options.job, version=options.version, events=options.events,
                          spark=options.spark)
        else:
            table = query(options.lake, options.question, limit=options.top, spark=options.spark)
            print(json.dumps(table.to_pylist(), indent=2, default=_plain) if options.json else _text(table))
    except Error as error:
        results = [error]
    for result in results:
        if isinstance(result, Error):
            print(f"brick.lake: {_printable(str(result))}", file=sys.stderr)
        else:
            print(_line(result))
            for warning in result.warnings:
                print(f"brick.lake: {_printable(f'{result.run}: {warning}')}", file=sys.stderr)
    return 2 if any(isinstance(result, Error) for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
