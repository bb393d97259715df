"""Find the kernel that the next boot starts, and check that it has the driver's module."""

from __future__ import annotations

import os
import re

from ..._core import commands, files, versions
from ..._core.errors import Failed, Refused
from ..gpu import kmod, roots
from ..packages import managers
from ..packages.base import has_headers
from . import compiler, dkms

BOOT = "/boot"
IMAGE = "vmlinuz-"


def release() -> str:
    """Return the kernel of the next boot. If the boot loader does not tell, it is the newest, as on every system."""
    installed = [name.removeprefix(IMAGE) for name in files.listdir(BOOT) if re.match(rf"{IMAGE}[1-9]", name)]
    config, environment = (
        "".join(files.peek(f"{BOOT}/{folder}/{name}") for folder in ("grub", "grub2"))
        for name in ("grub.cfg", "grubenv")
    )
    if commands.which("grubby"):
        # It tells only the permanent default. The id of an entry has its kernel's release.
        told = [*re.findall(r"^next_entry=(.+)", environment, re.MULTILINE), _grubby_default()]
    else:
        told = [grub_default(config, environment)]
    named = (name for text in told for name in sorted(installed, key=len, reverse=True) if name in text)
    return next(named, None) or max(installed, key=versions.key, default=os.uname().release)


def _grubby_default() -> str:
    return commands.run(["grubby", "--default-kernel"], check=False).out


def grub_default(config: str, environment: str) -> str:
    """Return the image that GRUB will start, by a config as grub-mkconfig writes it, or "" if that is unclear."""
    saved = dict(re.findall(r"^(\w+)=(.*?)\r?$", environment, re.MULTILINE))
    settings = [each.rstrip().strip('"') for each in re.findall(r"^[ \t]*set default=(.*)", config, re.MULTILINE)]
    usual = next((each for each in settings if "next_entry" not in each), "0")
    choice = saved.get("next_entry") or (saved.get("saved_entry") if "saved_entry" in usual else usual) or "0"
    text = config
    for depth, part in enumerate(choice.split(">")):
        entries = re.split(rf"^(?=\t{{{depth}}}(?:menuentry|submenu) )", text, flags=re.MULTILINE)[1:]
        names = [(str(number), *re.findall(r"'(.*?)'", each.partition("\n")[0])) for number, each in enumerate(entries)]
        # GRUB falls back to its first entry.
        text = next((each for each, known in zip(entries, names) if part in known), None) or config
    image = re.search(r"^[ \t]*linux(?:efi|16)?\s+(\S+)", text, re.MULTILINE)
    return image[1] if image else ""


def module_is_on_disk(version: str) -> bool:
    """Return whether a loaded driver can be loaded again: by this kernel, or by one that is about to replace it."""
    if _has_module(os.uname().release, version):
        return True
    coming = release()
    return coming != os.uname().release and _has_module(coming, version)


def require_module(reason: str, *, build: bool) -> None:
    """Raise if the next kernel lacks the driver's module. Without `build`, one that DKMS could build passes."""
    version = roots.DriverRoot().library_version
    coming = release() if version else ""
    if version is None or coming == os.uname().release or _has_module(coming, version):
        return
    buildable = dkms.can_build(version) and has_headers(coming)
    if buildable and build:
        _install_compiler(coming)
        dkms.build(version, coming)
    if buildable and (not build or _has_module(coming, version)):
        return
    cure = dkms.build_errors(version) if buildable else "Install its headers or its module, or boot another kernel."
    error = Failed if buildable else Refused
    raise error(
        f"{reason}. The reboot that this needs would start kernel {coming}, which has no module of driver {version}, "
        f"so the node was not rebooted. {cure}"
    )


def _install_compiler(coming: str) -> None:
    """Install a kernel's compiler. One that came after the driver may have been built with a newer one."""
    if compiler.of_kernel(coming) and managers.exists():
        manager = managers.native()
        needs = compiler.needs(manager.available, coming, manager.installed())
        compiler.configure_dkms(coming, needs)
        if needs:
            manager.install(needs)


def _has_module(coming: str, version: str) -> bool:
    module = kmod.on_disk(coming)
    return bool(module and module.version == version)
