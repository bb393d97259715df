"""Run a checked runfile, or install a checked package, and verify that it built its module."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence

from ...._core import commands, files
from ...._core.errors import Failed, Refused
from ...gpu import roots, signing
from ...kernel import compiler, dkms
from ...packages import managers
from ...packages.base import has_headers
from .. import packages as driver_packages
from ..installed import DATA_CENTER, LICENSED, Kind
from .payload import Payload

# A runfile runs programs from where it unpacks, and hardened nodes mount /tmp, or even /var, noexec.
WORK_PARENTS = ("/var/lib", "/opt", "/usr/local")
WORK_NAME = "gpu-node-install"
BUILD_TOOLS = ("gcc", "make", "libc6-dev")
LOG = "/var/log/nvidia-installer.log"


def preflight_build() -> None:
    """Refuse a node on which no module can be built, before any change."""
    if has_headers() and (commands.which("dkms") or not _needs_dkms()):
        return
    if not managers.exists():
        raise Refused("The running kernel's headers are missing, and the node has no apt, dnf or zypper to get them.")
    manager = managers.native()
    with manager.fresh() as offers:
        manager.build_needs(offers, os.uname().release)
        if _needs_dkms() and not (commands.which("dkms") or offers("dkms")):
            raise Refused("No repository offers dkms, which builds the module for each kernel. Check apt's sources.")


def _needs_dkms() -> bool:
    """Return False on RPM systems, where it is in a repository apart. A runfile does without, until the next kernel."""
    return managers.backend().has_dkms and managers.exists()


def preflight_file(name: str, payload: Payload) -> None:
    if payload.form == "run":
        preflight_runfile(payload.kind)
    elif payload.kind == DATA_CENTER:
        raise Refused(f"{name} is a package, not a runfile. Serve it from a repository, with the others.")


def preflight_runfile(kind: Kind) -> None:
    """Refuse a node on which NVIDIA's installer is sure to fail, before any change."""
    _work_parent()
    if kind in LICENSED and signing.enforced():
        raise Refused(
            "The kernel loads only signed modules, as under Secure Boot, and NVIDIA's installer gives up when it "
            f"cannot load the one it builds. Set {kind.variables}_src to the .deb or .rpm, or run the installer "
            "yourself with your signing key, and the driver will be adopted."
        )


def install_build_tools() -> None:
    if not managers.exists():
        return
    manager = managers.native()
    manager.update()
    present = manager.installed()
    tools = [name for name in BUILD_TOOLS if name not in present]
    tools += [] if commands.which("dkms") else ["dkms"]
    wanted = driver_packages.prepare_build(os.uname().release)
    wanted += [name for name in tools if name not in wanted and manager.available(name)]
    # apt does nothing else while a package that it has no file for is half unpacked.
    if wanted:
        manager.install(wanted)


def install(path: str, payload: Payload, options: Sequence[str] = ()) -> None:
    """Install the file, which uses it up. `options` are for a runfile."""
    with work_folder() as folder:
        # Package managers know a file by its ending.
        file = shutil.move(path, f"{folder}/driver.{payload.form}")
        if payload.form == "run":
            _run(file, folder, options)
        else:
            with dkms.explaining(payload.version):
                managers.native().install([file], replace=True)
    if payload.kind.lacks_program or roots.DriverRoot().library_version != payload.version:
        raise Failed(
            f"The {payload.kind.title} {payload.version} was installed without an error, "
            f"but {payload.kind.program or 'a program'} or its {roots.NVML} is missing."
        )
    dkms.ensure_built(payload.version)


def leftovers() -> list[str]:
    return [folder for folder in (f"{parent}/{WORK_NAME}" for parent in WORK_PARENTS) if os.path.isdir(folder)]


def _work_parent() -> str:
    usable = (path for path in WORK_PARENTS if os.path.isdir(path))
    parent = next((path for path in usable if not os.statvfs(path).f_flag & (os.ST_NOEXEC | os.ST_RDONLY)), None)
    if parent is None:
        raise Refused(f"{', '.join(WORK_PARENTS)} are all mounted noexec or read-only, so the installer cannot run.")
    return parent


@contextlib.contextmanager
def work_folder() -> Iterator[str]:
    folder = f"{_work_parent()}/{WORK_NAME}"
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder, 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run(file: str, folder: str, options: Sequence[str] = ()) -> None:
    """Run a runfile. The options that are added here are those that every release knows."""
    argv = ["sh", file, "--silent", *options, *(["--dkms"] if commands.which("dkms") else [])]
    settings = {"TMPDIR": folder, **compiler.environment(os.uname().release)}
    mask = os.umask(0o022)
    try:
        result = commands.run(argv, timeout=3600, check=False, env=settings, cwd=folder)
    finally:
        os.umask(mask)
    if result.code:
        errors = [line.strip() for line in files.peek(LOG).splitlines() if "error:" in line.lower()][:5]
        raise Failed("\n".join([f"NVIDIA's installer failed: {result.reason}", f"{LOG} has the details.", *errors]))
