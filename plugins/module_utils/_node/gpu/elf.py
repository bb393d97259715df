"""The SONAME of a 64-bit shared library."""

from __future__ import annotations

import mmap
import struct

MAGIC_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NULL, DT_STRTAB, DT_SONAME = 0, 5, 14


def is_32_bit(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(5) == b"\x7fELF\x01"
    except OSError:
        return False


def soname(path: str) -> str | None:
    """None for a file that has none, or is not such a library."""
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
