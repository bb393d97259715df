"""The architecture and the SONAME of a shared library."""

from __future__ import annotations

import mmap
import os
import struct

MAGIC_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NULL, DT_STRTAB, DT_SONAME = 0, 5, 14


def is_foreign(path: str) -> bool:
    """Return whether the linker passes over this file, as a library for 32-bit programs or for another processor."""
    try:
        with open(path, "rb") as stream:
            header = stream.read(20)
    except OSError:
        return False
    if not header.startswith(b"\x7fELF"):
        return False
    machine = int.from_bytes(header[18:], "little")
    return not header.startswith(MAGIC_64_LITTLE_ENDIAN) or machine != MACHINES.get(os.uname().machine, machine)


def soname(path: str) -> str | None:
    """Return the SONAME, or None for a file that has none or is not such a library."""
    try:
        with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as image:
            return _soname(image) if image[:6] == MAGIC_64_LITTLE_ENDIAN else None
    except (OSError, ValueError, OverflowError, struct.error, StopIteration, KeyError):
        return None


def _soname(image: mmap.mmap) -> str:
    table, entry_size, count = struct.unpack_from("<Q14xHH", image, 32)
    segments = [struct.unpack_from("<I4xQQ8xQ", image, table + index * entry_size) for index in range(count)]
    start, length = next((offset, size) for kind, offset, _address, size in segments if kind == PT_DYNAMIC)
    tags = {}
    for position in range(start, start + length, 16):
        tag, value = struct.unpack_from("<qQ", image, position)
        if tag == DT_NULL:
            break
        tags[tag] = value
    strings = next(
        tags[DT_STRTAB] - address + offset
        for kind, offset, address, size in segments
        if kind == PT_LOAD and address <= tags[DT_STRTAB] < address + size
    )
    name = strings + tags[DT_SONAME]
    return image[name : name + 256].partition(b"\0")[0].decode()
