#!/usr/bin/python3
"""Runs clang-tidy on the named sources, but for those that have passed and not changed since."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = BUILD / "tidy"
# Before version 22 it also walks the system's headers, which takes four times as long.
TIDY = ["clang-tidy-22", "--quiet"]


def fingerprint(command: dict[str, str], settings: bytes) -> str | None:
    """Of the flags, and of every file of the project's that the source includes."""
    words = shlex.split(command["command"])
    del words[words.index("-o"):words.index("-o") + 2]
    listing = subprocess.run([*words, "-M"], cwd=command["directory"], capture_output=True, text=True, check=False)
    if listing.returncode != 0:
        return None
    digest = hashlib.sha256(settings + " ".join(words).replace(str(ROOT), "").encode())
    for name in shlex.split(listing.stdout.replace("\\\n", " "))[1:]:
        path = Path(command["directory"], name)
        digest.update(path.read_bytes() if path.is_relative_to(ROOT) else b"%d" % path.stat().st_mtime)
    return digest.hexdigest()


def passes(source: Path, command: dict[str, str] | None, settings: bytes) -> bool:
    key = fingerprint(command, settings) if command else None
    if key and (PASSED / key).exists():
        return True
    result = subprocess.run([*TIDY, "-p", BUILD, source], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    elif key:
        (PASSED / key).touch()
    return result.returncode == 0


def main() -> int:
    commands = {Path(entry["file"]): entry for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    version = subprocess.run([*TIDY, "--version"], capture_output=True, check=True).stdout
    settings = version + " ".join(TIDY).encode() + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(exist_ok=True)
    sources = [Path(name).resolve() for name in sys.argv[1:]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(source, commands.get(source), settings), sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
