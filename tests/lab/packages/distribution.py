"""Kernel, headers and module tools. A node runs this machine's kernel, so they carry its release."""

import os
import re

from ..archives import Package, script


def command(name):
    """A program that hands over to the guest package."""
    return script(f'exec /usr/lib/lab/run {name} "$@"')


def packages():
    release = os.uname().release
    suffix = re.sub(r"[^a-z0-9.+-]", "-", release.lower())
    modules = f"/usr/lib/modules/{release}"
    yield Package(
        f"linux-image-{suffix}",
        "1.0-1",
        {f"/boot/vmlinuz-{release}": "", f"{modules}/modules.builtin": ""},
        {"postinst": f"depmod {release}; update-initramfs -c -k {release}"},
        depends=["kmod", "initramfs-tools"],
    )
    yield Package(
        f"linux-headers-{suffix}",
        "1.0-1",
        {f"{modules}/build/Makefile": "# Stand-in kernel headers.\n"},
        {"postinst": f"if command -v dkms >/dev/null; then dkms autoinstall -k {release} || true; fi"},
    )
    for kind in ("image", "headers"):
        yield Package(f"linux-{kind}-amd64", "1.0-1", depends=[f"linux-{kind}-{suffix}"])
    tools = ("modprobe", "rmmod", "modinfo", "lsmod", "depmod")
    yield Package("kmod", "30-1", {f"/usr/sbin/{tool}": command(tool) for tool in tools})
    yield Package("initramfs-tools", "0.142", {"/usr/sbin/update-initramfs": command("update-initramfs")})
    yield Package("dkms", "3.0.10-8", {"/usr/sbin/dkms": command("dkms")}, depends=["kmod"])
