#!/usr/bin/python3
"""Runs clang-tidy on the named sources, but for those that have passed and not changed since.

Sources are checked in the groups that they are compiled in. A group is joined into one file, and
not included from one, because some checks look only at the main file.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
WORK = BUILD / "tidy"
# Before version 22 it also walks the system's headers, which takes four times as long.
TIDY = ["clang-tidy-22", "--quiet"]


@dataclass
class Group:
    sources: list[Path]
    compiler: str
    flags: list[str]

    @staticmethod
    def of(entry: dict[str, str]) -> "Group":
        """From an entry of compile_commands.json."""
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        is_unity = file.parent.name == "Unity"
        sources = [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())] if is_unity else [file]
        folders = sorted({f"-iquote{source.parent}" for source in sources})
        return Group(sources, words[0], words[1:words.index("-o")] + folders)

    def locate(self, line: int) -> str:
        """Where a line of the joined file comes from."""
        for source in self.sources:
            length = source.read_text().count("\n")
            if line <= length:
                break
            line -= length
        return f"{source}:{line}"


def fingerprint(group: Group, joined: Path, settings: bytes) -> str | None:
    """Of the flags, and of every file that the group includes."""
    listing = subprocess.run([group.compiler, *group.flags, "-M", joined], cwd=BUILD, capture_output=True, text=True,
                             check=False)
    if listing.returncode != 0:
        return None
    digest = hashlib.sha256(settings + " ".join(group.flags).replace(str(ROOT), "").encode())
    for name in shlex.split(listing.stdout.replace("\\\n", " "))[1:]:
        path = BUILD / name
        digest.update(path.read_bytes() if path.is_relative_to(ROOT) else b"%d" % path.stat().st_mtime)
    return digest.hexdigest()


def passes(group: Group, settings: bytes) -> bool:
    joined = WORK / group.sources[0].relative_to(ROOT)
    joined.parent.mkdir(parents=True, exist_ok=True)
    if (own_settings := group.sources[0].with_name(".clang-tidy")).exists():
        shutil.copy(own_settings, joined.parent)
        settings += own_settings.read_bytes()
    joined.write_text("".join(source.read_text() for source in group.sources))
    key = fingerprint(group, joined, settings)
    if key and (WORK / key).exists():
        return True
    result = subprocess.run([*TIDY, joined, "--", *group.flags], cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        output = result.stdout + result.stderr
        print(re.sub(re.escape(str(joined)) + r":(\d+)", lambda at: group.locate(int(at[1])), output), end="",
              flush=True)
    elif key:
        (WORK / key).touch()
    return result.returncode == 0


def groups_of(sources: set[Path]) -> list[Group]:
    """Each source is in one of them. Those that this build leaves out get the flags of their nearest neighbour."""
    compiled = [Group.of(entry) for entry in json.loads((BUILD / "compile_commands.json").read_text())]
    groups, left = [], set(sources)
    for group in compiled:
        if named := [source for source in group.sources if source in left]:
            groups.append(Group(named, group.compiler, group.flags))
            left -= set(named)
    for source in sorted(left):
        nearest = max(groups, key=lambda group: (len(os.path.commonpath([source, group.sources[0]])), len(group.flags)))
        groups.append(Group([source], nearest.compiler, nearest.flags))
    return groups


def main() -> int:
    version = subprocess.run([*TIDY, "--version"], capture_output=True, check=True).stdout
    settings = version + (ROOT / ".clang-tidy").read_bytes()
    groups = groups_of({Path(name).resolve() for name in sys.argv[1:]})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda group: passes(group, settings), groups))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
