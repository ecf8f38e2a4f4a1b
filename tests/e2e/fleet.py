"""Makes jobs with a planted fault (tests/fleet), and says what a report on one must conclude."""

import subprocess

from conftest import BUILD

KINDS = {"throttle": "slower_kernels", "loader": "late_host", "link": "slow_link", "work": "more_work"}
FINDINGS = {"throttle": "late_rank", "loader": "late_rank", "work": "late_rank", "link": "slow_link", "hang": "hang"}


def make_job(folder, fault="none", nodes=16, steps=12, layers=1, seed=1, noise=()):
    """Returns the faulty rank. `noise` has a factor on the kernels and an extra idle share for each real step."""
    done = subprocess.run([BUILD / "tests/make_job", folder, *map(str, (nodes, steps, layers, seed)), fault], text=True,
                          input="".join(f"{factor} {share}\n" for factor, share in noise), capture_output=True,
                          check=True)
    return int(done.stdout)


def accused(report):
    """{(kind, ranks)} of all that the report holds against any rank."""
    found = {(row["kind"], tuple(row["ranks"])) for row in report["stragglers"]}
    if report["hang"]:
        found.add(("hang", tuple(row["rank"] for row in report["hang"]["culprits"])))
    return found


def is_right(report, fault, rank):
    """It names the fault and its rank first, and no other."""
    if fault == "none":
        return not accused(report) and not any(row["ranks"] for row in report["findings"])
    first = report["findings"][0]
    return (accused(report), first["id"], first["ranks"]) == ({(KINDS.get(fault, fault), (rank,))}, FINDINGS[fault],
                                                              [rank])
