"""Lets a running container open more character devices, as libnvidia-container does on either cgroup version."""

import ctypes
import os
import struct
from pathlib import Path

from . import Failure

BPF_SYSCALL = 321
LOAD, ATTACH, DETACH, GET_FD, GET_INFO, QUERY = 5, 8, 9, 13, 15, 16
PROGRAM_TYPE, ATTACH_TYPE, ALLOW_MULTI, CHARACTER_DEVICE = 15, 6, 2, 2
READ_16, READ_32, SKIP_UNLESS, SET, EXIT = 0x69, 0x61, 0x55, 0xB7, 0x95
MOST_PROGRAMS, MOST_BYTES = 64, 64 * 1024


def allow(pid, numbers):
    """`numbers` are pairs of a major and a minor."""
    groups = dict(line.split(":", 2)[1:] for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    if "devices" in groups:
        for major, minor in numbers:
            Path(f"/sys/fs/cgroup/devices{groups['devices']}/devices.allow").write_text(f"c {major}:{minor} rw")
    else:
        extend_filters(f"/sys/fs/cgroup{groups['']}", numbers)


def extend_filters(folder, numbers):
    """Replace each of a v2 cgroup's eBPF device filters by one that first lets these devices pass."""
    group, ids = os.open(folder, os.O_RDONLY), (ctypes.c_uint32 * MOST_PROGRAMS)()
    _bpf(QUERY, "IIIIQI", group, ATTACH_TYPE, 0, 0, ctypes.addressof(ids), MOST_PROGRAMS)
    for number in filter(None, ids):
        old = _bpf(GET_FD, "I", number)
        new = load(b"".join(_rule(*pair) for pair in numbers) + _instructions(old))
        attach(group, new)
        _bpf(DETACH, "III", group, old, ATTACH_TYPE)


def load(code):
    text, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(b"GPL")
    return _bpf(LOAD, "IIQQ", PROGRAM_TYPE, len(code) // 8, ctypes.addressof(text), ctypes.addressof(licence))


def attach(group, program):
    _bpf(ATTACH, "IIII", group, program, ATTACH_TYPE, ALLOW_MULTI)


def _rule(major, minor):
    """Register 1 points to the device's type, major and minor. Any other device skips to the end of the rule."""
    steps = []
    for read, offset, wanted, rest in (
        (READ_16, 0, CHARACTER_DEVICE, 6),
        (READ_32, 4, major, 4),
        (READ_32, 8, minor, 2),
    ):
        steps += [(read, 1 << 4 | 2, offset, 0), (SKIP_UNLESS, 2, rest, wanted)]
    return b"".join(struct.pack("BBhi", *step) for step in [*steps, (SET, 0, 0, 1), (EXIT, 0, 0, 0)])


def _instructions(program):
    code = ctypes.create_string_buffer(MOST_BYTES)
    info = ctypes.create_string_buffer(struct.pack("20xI8xQ", MOST_BYTES, ctypes.addressof(code)), 40)
    _bpf(GET_INFO, "IIQ", program, len(info), ctypes.addressof(info))
    return code.raw[: struct.unpack_from("I", info, 20)[0]]


def _bpf(command, layout, *fields):
    attributes = ctypes.create_string_buffer(struct.pack(layout, *fields), 128)
    result = ctypes.CDLL(None, use_errno=True).syscall(BPF_SYSCALL, command, attributes, len(attributes))
    if result < 0:
        raise Failure(f"failed to add device rules: bpf command {command}: {os.strerror(ctypes.get_errno())}")
    return result
