"""Moves this process into a throwaway copy of the machine's file system."""

import contextlib
import ctypes
import os
import stat
import sys
import tempfile
from pathlib import Path

from . import machine
from .machine import LabError

CLONE_NEWNS = 0x20000
RDONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
DETACH = 2
SYS_PIVOT_ROOT = 155

OLD_ROOT = Path("/.machine")
FRESH = ("/dev", "/run", "/sys", "/proc")
# Never real, even as the working folder: writes there must vanish.
SYSTEM = ("/", "/etc", "/usr", "/var", *FRESH)
BASIC_DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
BASIC_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
    "ptmx": "pts/ptmx",
}

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result, what):
    if result:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source, target, kind="", flags=0, options=""):
    words = map(os.fsencode, (source, target, kind))
    _check(_libc.mount(*words, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def tmpfs(target, mode=0o755):
    os.makedirs(target, exist_ok=True)
    mount("tmpfs", target, "tmpfs", options=f"mode={mode:o}")


def bind_read_only(source, target):
    mount(source, target, flags=BIND)
    mount("", target, flags=REMOUNT | BIND | RDONLY)


@contextlib.contextmanager
def entered(stage):
    """Enter the copy. Inside the block all writes vanish; after it the working and temporary folders are real."""
    working = os.getcwd()
    real = {os.path.realpath(folder) for folder in (working, tempfile.gettempdir(), "/tmp")}.difference(SYSTEM)
    if os.geteuid() or _libc.unshare(CLONE_NEWNS):
        raise LabError("Root, with the right to mount, is needed to make device nodes in a private mount namespace.")
    mount("", "/", flags=RECURSIVE | PRIVATE)
    tmpfs(stage)
    _pivot(_assemble(Path(stage)))
    yield
    for folder in sorted(real):
        os.makedirs(folder, exist_ok=True)
        mount(f"{OLD_ROOT}{folder}", folder, flags=BIND | RECURSIVE)
    _check(_libc.umount2(bytes(OLD_ROOT), DETACH), "detach the machine's root")
    OLD_ROOT.rmdir()
    os.chdir(working)


def _assemble(stage):
    root = stage / "root"
    _overlay("/", root, stage / "0")
    for folder in ("dev", "run", "sys"):
        tmpfs(root / folder)
    _basic_devices(root / "dev")
    mount("/proc", root / "proc", flags=BIND | RECURSIVE)
    bind_read_only("/proc/sys", root / "proc/sys")
    (root / "sys/devices/system").mkdir(parents=True)
    bind_read_only("/sys/devices/system", root / "sys/devices/system")
    for number, folder in enumerate(_other_file_systems(), 1):
        try:
            _overlay(folder, f"{root}{folder}", stage / str(number))
        except OSError:
            bind_read_only(folder, f"{root}{folder}")
    return root


def _overlay(lower, target, layer):
    for folder in (layer / "upper", layer / "work", target):
        os.makedirs(folder, exist_ok=True)
    mount("overlay", target, "overlay", options=f"lowerdir={lower},upperdir={layer}/upper,workdir={layer}/work")


def _other_file_systems():
    """An overlay leaves out what is mounted below it, so each mount that a command may need gets its own."""
    needed = ["/usr", "/etc", "/var", "/opt", "/home", Path.home(), machine.LAB.parent.parent, sys.prefix]
    needed += [sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())]
    found = set()
    for path in (Path(path).resolve() for path in needed if os.path.isdir(path)):
        point = next(folder for folder in (path, *path.parents) if os.path.ismount(folder))
        found.add(str(path if str(point) in FRESH else point))
    return sorted(found - {"/"})


def _basic_devices(dev):
    for name, numbers in BASIC_DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    for name, target in BASIC_LINKS.items():
        (dev / name).symlink_to(target)
    tmpfs(dev / "shm", 0o1777)
    (dev / "pts").mkdir()
    mount("devpts", dev / "pts", "devpts", options="newinstance,ptmxmode=0666")


def _pivot(root):
    os.chdir(root)
    os.mkdir(OLD_ROOT.name)
    _check(_libc.syscall(SYS_PIVOT_ROOT, b".", OLD_ROOT.name.encode()), "pivot_root")
    os.chdir("/")
