"""emulated_root.py SYSROOT PRELOAD FOLDER: makes the files that an emulated program finds before this machine's."""

import shutil
import struct
import sys
from pathlib import Path

PAGE_BYTES = 65536
LOADER = "ld-linux-aarch64.so.1"


def with_whole_last_page(loader: bytes) -> bytes:
    """The loader allocates from the rest of its last page, of which qemu-user maps only the first 4 KiB."""
    patched = bytearray(loader)
    (table,), (size, count) = struct.unpack_from("<Q", loader, 32), struct.unpack_from("<HH", loader, 54)
    is_loaded = struct.pack("<I", 1)
    last = max(header for header in range(table, table + size * count, size) if loader.startswith(is_loaded, header))
    address, _, _, length = struct.unpack_from("<4Q", loader, last + 16)
    struct.pack_into("<Q", patched, last + 40, length + -(address + length) % PAGE_BYTES)
    return bytes(patched)


def main(sysroot: Path, preload: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("etc", "lib"):
        (folder / name).mkdir(parents=True)
    for entry in [*sysroot.glob("lib/*"), *sysroot.glob("lib64"), sysroot / "usr"]:
        if entry.name != LOADER:
            (folder / entry.relative_to(sysroot)).symlink_to(entry)
    (folder / "lib" / LOADER).write_bytes(with_whole_last_page((sysroot / "lib" / LOADER).read_bytes()))
    (folder / "lib" / LOADER).chmod(0o755)
    (folder / "etc/ld.so.preload").write_text(f"{preload}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
