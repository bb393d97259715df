"""The QEMU process of a virtual machine. Its disk, console log, pid and SSH port are files in one folder."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

from .. import machine
from ..machine import LabError

PACKAGES = ("qemu-system-x86", "e2fsprogs")
KERNEL_OPTIONS = (
    "console=ttyS0 quiet net.ifnames=0",
    # Under emulation, self-tests and mitigations only cost time, and a busy host can upset the timer's check.
    "cryptomgr.notests mitigations=off no_timer_check",
    # Without periodic writeback, what a power cut loses does not depend on how slowly the machine runs.
    "sysctl.vm.dirty_writeback_centisecs=0",
)


def start(folder):
    """Switch the machine on. Its only network is SSH from a port on the loopback interface."""
    port = _free_port()
    (folder / "port").write_text(str(port))
    options = {
        "-accel": "tcg",
        "-machine": "q35",
        "-smp": 1,
        "-m": "2G",
        "-display": "none",
        "-kernel": "kernel/vmlinuz",
        "-initrd": "kernel/initramfs",
        "-append": " ".join(KERNEL_OPTIONS),
        # What the guest has written is in this machine's page cache, which outlives QEMU.
        "-drive": "file=disk,format=raw,if=virtio,cache=unsafe",
        "-netdev": f"user,id=ssh,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:22",
        "-device": "virtio-net-pci,netdev=ssh,romfile=",
        "-chardev": "file,id=console,path=console.log,append=on",
        "-serial": "chardev:console",
        "-pidfile": folder / "pid",
    }
    words = [word for pair in options.items() for word in pair]
    machine.run("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-daemonize", *words, cwd=folder)


def pid(folder):
    """Return the pid of the machine's QEMU, or None if it is not running."""
    with contextlib.suppress(OSError, ValueError):
        found = int((folder / "pid").read_text())
        if os.fsencode(folder / "pid") in Path(f"/proc/{found}/cmdline").read_bytes():
            return found
    return None


def kill(folder):
    """Cut the power. Whatever the guest has not yet written to its disk is lost."""
    found, deadline = pid(folder), time.monotonic() + 60
    if found is None:
        return
    os.kill(found, signal.SIGKILL)
    while pid(folder):
        if time.monotonic() > deadline:
            raise LabError(f"QEMU (pid {found}) did not end within a minute of being killed.")
        time.sleep(0.05)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
