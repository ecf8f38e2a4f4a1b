"""The named questions, in SQL that both DuckDB and Spark take."""

from typing import NamedTuple


class Question(NamedTuple):
    about: str
    sql: str


def _hours(column: str) -> str:
    """A fleet's year overflows 64 bits, and a sum of fractions would depend on its order."""
    return f"CAST(SUM(CAST(ROUND({column} * scale) AS DECIMAL(38, 0))) AS DOUBLE) / 3.6e12"


QUESTIONS = {
    "costly-kernels": Question("the kernels with the most GPU time", f"""
        SELECT name, kind, {_hours("gpu_ns")} AS gpu_hours,
               CAST(SUM(CAST(ROUND(launches * scale) AS BIGINT)) AS BIGINT) AS launches, COUNT(DISTINCT job) AS jobs
        FROM interval_kernels GROUP BY name, kind ORDER BY gpu_hours DESC, name, kind"""),
    "idle-hours": Question("GPU-hours idle, by job and cause", f"""
        SELECT job, cause, {_hours("idle_ns")} AS gpu_hours
        FROM interval_idle GROUP BY job, cause ORDER BY gpu_hours DESC, job, cause"""),
    "stragglers": Question("the hosts whose ranks were slower than their peers, or hung", """
        SELECT host, kind, COUNT(DISTINCT process) AS processes, COUNT(DISTINCT job) AS jobs,
               CAST(MAX(extra_ns) AS DOUBLE) / 1e6 AS worst_extra_ms, MIN(suspects) AS fewest_suspects
        FROM stragglers GROUP BY host, kind
        ORDER BY fewest_suspects, processes DESC, worst_extra_ms DESC, host NULLS LAST, kind"""),
    # A collective's time is mostly waiting, and a launch with other blocks is other work.
    "slower-kernels": Question("kernels that take 5% longer than in their job's version before", """
        WITH versions AS (
          SELECT job, version, LAG(version) OVER (PARTITION BY job ORDER BY MIN(start_ns), version) AS earlier
          FROM processes WHERE version IS NOT NULL GROUP BY job, version
        ), means AS (
          SELECT job, version, COALESCE(gpu, '') AS gpu, name, CAST(SUM(launches) AS BIGINT) AS launches,
                 CAST(SUM(gpu_ns) AS DOUBLE) / CAST(SUM(launches) AS DOUBLE) AS mean_ns,
                 CAST(COALESCE(SUM(blocks), 0) AS DOUBLE) / CAST(SUM(launches) AS DOUBLE) AS mean_blocks
          FROM interval_kernels WHERE kind <> 'communication' GROUP BY job, version, COALESCE(gpu, ''), name
        )
        SELECT b.job, b.name, b.gpu, a.version AS earlier, b.version AS later, a.mean_ns / 1e3 AS earlier_us,
               b.mean_ns / 1e3 AS later_us, (b.mean_ns - a.mean_ns) * b.launches / 1e9 AS extra_s
        FROM versions v JOIN means b ON b.job = v.job AND b.version = v.version
        JOIN means a ON a.job = v.job AND a.version = v.earlier AND a.gpu = b.gpu AND a.name = b.name
        WHERE b.mean_ns > 1.05 * a.mean_ns AND ABS(b.mean_blocks - a.mean_blocks) <= 0.01 * a.mean_blocks
        ORDER BY extra_s DESC, b.job, b.name, b.gpu, later"""),
}
