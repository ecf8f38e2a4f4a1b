"""Runs commands in a root folder of a test's own, as a container would. That needs root."""

import json
import os
import pty
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

OLD_GLIBC = Path(__file__).resolve().parents[2] / ".toolkit/old-glibc"
USER = 4321
EXAMPLE = ["/app/decode", "--tokens", "3", "--layers", "2"]
KERNEL_COUNT = 3 * (11 * 2 + 4)
GLIBC = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread)\.so")

# Its arguments are the root, ro or rw, and what chroot is to do there.
ENTER = """
set -e
mount --bind "$1" "$1"
mount -t proc proc "$1/proc"
for device in null urandom; do mount --bind /dev/$device "$1/dev/$device"; done
for folder in tmp work; do mount --bind "$1/$folder" "$1/$folder"; done
mount -o "remount,bind,$2" "$1"
shift 2
exec "$@"
"""
CHROOT = """
import json, os, sys
root, user, variables, *command = sys.argv[1:]
os.chroot(root)
os.chdir("/work")
os.setgroups([])
os.setgid(int(user))
os.setuid(int(user))
os.execvpe(command[0], command, json.loads(variables))
"""


def can_enter() -> bool:
    return os.geteuid() == 0 and subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"]).returncode == 0


def needed_libraries(program: Path, search: Path) -> list[Path]:
    listing = subprocess.run(["ldd", program], env={**os.environ, "LD_LIBRARY_PATH": str(search)},
                             capture_output=True, text=True, check=True).stdout
    assert "not found" not in listing, listing
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


class Root:
    """It has the example and the simulated GPU in /app, and a new /tmp and /work."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.folder = folder
        for name in ("proc", "dev", "app", "tmp", "work"):
            (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / name).chmod(0o1777 if name in ("tmp", "work") else 0o755)
        folder.chmod(0o755)
        for device in ("null", "urandom"):
            (folder / "dev" / device).touch()
        shutil.copy(build / "examples/decode", folder / "app")
        shutil.copy(build / "sim/libcupti.so.13", folder / "app")
        for library in needed_libraries(build / "examples/decode", build / "sim"):
            if not GLIBC.match(library.name):
                shutil.copy(library, folder / "app")

    def add_old_glibc(self) -> None:
        """Version 2.28, and builds of the example's libraries that run on it."""
        (sysroot,) = OLD_GLIBC.glob("*/sysroot")
        (self.folder / "lib64").mkdir()
        for library in (sysroot / "lib64").glob("*.so.*"):
            if GLIBC.match(library.name):
                shutil.copy(library, self.folder / "lib64")
        for library in (self.folder / "app").iterdir():
            if (OLD_GLIBC / "lib" / library.name).exists():
                shutil.copy(OLD_GLIBC / "lib" / library.name, library)
        assert "release version 2.28" in self.text("/lib64/libc.so.6")

    def run(self, *command: str, user: int = USER, stdout: int = subprocess.PIPE,
            **variables: str) -> subprocess.CompletedProcess[str]:
        """For any user but root, all is read-only except /tmp and /work."""
        environment = json.dumps({"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", **variables})
        return subprocess.run(
            ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", ENTER, "sh", str(self.folder),
             "ro" if user else "rw", "/usr/bin/python3", "-c", CHROOT, str(self.folder), str(user), environment,
             *command], stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120)

    def text(self, *command: str, user: int = USER, **variables: str) -> str:
        result = self.run(*command, user=user, stdout=subprocess.PIPE, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def doctor(self, brickctl: str, **variables: str) -> dict[str, Any]:
        checks = json.loads(self.text(brickctl, "doctor", "--json", user=USER, LD_LIBRARY_PATH="/app", **variables))
        return {check["name"]: check for check in checks["checks"]}

    def assert_profiled(self, brickctl: str, file: str) -> None:
        """brickctl reads it with none of the example's libraries on its path."""
        report = json.loads(self.text(brickctl, "report", file, "--json"))
        assert report["quality"]["complete"] and report["quality"]["dropped"] == 0
        assert (report["totals"]["kernel_count"], report["steps"]["count"]) == (KERNEL_COUNT, 3)
        assert (self.folder / "work" / file).stat().st_uid == USER
        source = self.text(brickctl, "source", "rmsnorm", file, "--ptx")
        assert "main" in source and "ld.global" in source

    def assert_injection_works(self, brickctl: str, library: str, file: str) -> None:
        result = self.run(*EXAMPLE, CUDA_INJECTION64_PATH=library, BRICK_OUTPUT=file, LD_LIBRARY_PATH="/app",
                          PATH="/nowhere")
        assert (result.returncode, result.stderr) == (0, "")
        self.assert_profiled(brickctl, file)


def check_tarball(root: Root, tarball: Path) -> None:
    """In a root that has only glibc: read-only, as an ordinary user, from a folder with a space, through links."""
    with tarfile.open(tarball) as archive:
        archive.extractall(root.folder / "my tools")
    (unpacked,) = (root.folder / "my tools").iterdir()
    home = Path("/") / unpacked.relative_to(root.folder)
    (root.folder / "links").mkdir()
    (root.folder / "links/profile").symlink_to(home / "bin/brickctl")
    (root.folder / "libbrick.so").symlink_to(home / "lib/libbrick.so")
    brickctl = "/links/profile"

    result = root.run(brickctl, "run", "--", *EXAMPLE, LD_LIBRARY_PATH="/app")
    assert result.returncode == 0 and "VERDICT" in result.stderr, result.stderr
    root.assert_profiled(brickctl, "run.pb")
    root.assert_injection_works(brickctl, "/libbrick.so", "injected.pb")

    # The two files alone, side by side.
    (root.folder / "copied").mkdir()
    for name in ("bin/brickctl", "lib/libbrick.so"):
        shutil.copy(unpacked / name, root.folder / "copied")
    root.assert_injection_works("/copied/brickctl", "/copied/libbrick.so", "copied.pb")

    statuses = {name: check["status"] for name, check in root.doctor(brickctl, TERM="xterm").items()}
    assert {name: status for name, status in statuses.items() if status != "ok"} == {
        "injection": "warning", "terminal": "warning"}
    refused = root.run(brickctl, "doctor", "-o", "/links/run.pb", LD_LIBRARY_PATH="/app")
    assert refused.returncode == 1 and "Failed: output." in refused.stdout

    screen, terminal = pty.openpty()
    top = root.run(brickctl, "top", "run.pb", "--tab", "kernels", stdout=terminal, TERM="xterm")
    assert top.returncode == 0 and "no terminfo entry for TERM=xterm, so this is one snapshot" in top.stderr
    assert b"rmsnorm" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
