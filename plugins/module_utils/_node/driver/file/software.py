"""Give the node a driver that comes as a file: adopt the one it has, finish one, or install the user's file.

The record says which version a checksum stands for, so that a run need not see the file to know that it is installed.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...._core import files, system
from ...._core.errors import GpuError, Refused
from ...._core.plan import Plan
from ...gpu import kmod, roots
from ...host import lock, own_files, processes, systemd
from ...host.record_types import Software
from ...kernel import dkms, guards, next_kernel, nouveau, unload
from ...packages import recipes
from .. import installed, removal, staging
from ..installed import Driver, Kind
from . import delivery, installer, payload
from .delivery import Delivery, UploadNeeded
from .payload import Payload


@dataclass(frozen=True)
class Request:
    kind: Kind
    delivery: Delivery | None
    allow_reboot: bool
    allow_disruption: bool
    check: bool
    after_switch: bool
    runfile_options: Callable[[str], list[str]] = lambda _version: []
    """This returns the installer's options for a version, or raises Refused."""

    @classmethod
    def of(cls, kind: Kind, values: dict[str, Any], check: bool) -> Request:
        switching = check and values.get("after_switch", False)
        return cls(
            kind, Delivery.of(kind, values), values["allow_reboot"], values["allow_disruption"], check, switching
        )


class Planned(NamedTuple):
    plan: Plan
    version: str
    reboot_required: bool
    """If this is false, the driver can be loaded after the plan's steps."""


def converge(request: Request, make_plan: Callable[[], Plan]) -> dict[str, Any]:
    """Plan and apply, and return a module's result. A file that was fetched only to be refused does not stay."""

    def plan_or_discard() -> Plan:
        try:
            return make_plan()
        except GpuError:
            if not request.check:
                files.remove(delivery.path(request.kind))
            raise

    try:
        return lock.converge(plan_or_discard, check=request.check).report()
    except UploadNeeded as needed:
        return needed.result


def plan(request: Request) -> Planned:
    """Return what gives the node this driver. To judge a file that it will install, a real run fetches it."""
    found, result = _own_driver(request), Plan(result={"pending": [], "driver_changed": False})
    loaded, record = kmod.loaded() if found else None, request.kind.record.load() or {}
    unfinished = bool(found and record.get("unfinished") and found.version in (None, record.get("version")))
    reboots, why = nouveau.in_use(), "nouveau holds the GPUs and is in use, so it cannot be unloaded"
    if reboots:
        _require_reboot(request, why)

    # A driver that looks whole is kept even if its install was cut off, unless the file is there to finish it.
    if found and found.version and _is_whole(found) and not (unfinished and request.delivery):
        version = found.version
        _plan_adopt(result, request, version)
        if loaded and loaded.version != version:
            reboots, why = True, f"The loaded NVIDIA module is {loaded.version}, but {found} is installed"
            _require_reboot(request, why)
        if nouveau.loaded():
            result.extend(nouveau.plan())
    else:
        version = _plan_install(result, request, found, unfinished=unfinished, reboots=reboots)
        result.result["driver_changed"] = True
    if reboots or loaded is None:
        result.result["driver_changed"] = True
    result.extend(removal.plan_forget())
    if reboots:
        check = partial(guards.at_reboot, "A reboot is due", request.allow_disruption)
        details = [f"reboot the node: {why}", f"then set up the {request.kind.title} {version}"]
        result.add("ask for a reboot", check, details=details)
    result.result.update(version=version, reboot_required=reboots, control_plane=processes.is_control_plane())
    return Planned(result, version, reboots)


def _own_driver(request: Request) -> Driver | None:
    """Return the node's driver. Raise Refused if it has another owner, or is of another kind."""
    kind, owner = request.kind, installed.other_owner()
    if owner:
        raise Refused(f"The driver in {owner[0]} belongs to {owner[1]}, so the {kind.title} cannot be set up here.")
    if not systemd.booted():
        raise Refused(f"systemd is not running on this node, and the {kind.title}'s services need it.")
    found = installed.find()
    if found is None or found.kind == kind:
        return found
    if request.after_switch:
        return None
    advice = (
        "Set gpu_workload to vm-vgpu and run the site playbook, which replaces it."
        if kind == installed.MANAGER
        else "Remove it, or unset the nvidia_vgpu_guest variables if this is no virtual machine with a vGPU."
    )
    raise Refused(f"The node has the {found}, and cannot have the {kind.title} beside it. {advice}")


def _is_whole(found: Driver) -> bool:
    """Return whether its files are all there, and a module for the running kernel exists or can be built."""
    if found.kind.lacks_program or roots.DriverRoot().library_version != found.version:
        return False
    if not installed.is_configured(found.version):
        return False
    return _has_module(found.version) or dkms.can_build(found.version)


def _has_module(version: str | None) -> bool:
    """Return whether the module is on disk. One that is only in memory would be gone at the next boot."""
    loaded, on_disk = kmod.loaded(), kmod.on_disk()
    if on_disk and on_disk.version == version:
        return True
    return bool(loaded and loaded.version == version and next_kernel.module_is_on_disk(loaded.version))


def _plan_adopt(result: Plan, request: Request, version: str) -> None:
    kind, wanted, record = request.kind, request.delivery, request.kind.record.load() or {}
    if wanted and (record.get("checksum"), record.get("version")) != (wanted.checksum, version):
        offered = payload.identify(wanted.inspect(), kind).version
        if offered == version:
            # What is recorded of another version, such as that its install failed, is not true of this one.
            known = record if record.get("version") == version else _holds(kind)
            kind.record.plan_save(result, {**known, "checksum": wanted.checksum, "version": version})
        else:
            result.extend(staging.plan_file(kind, version, offered))
            request.runfile_options(offered)
    if not _has_module(version):
        result.result["driver_changed"] = True
        guards.before_installing("the kernel's headers", request.allow_disruption)
        installer.preflight_build()
        result.add("install the kernel's headers and the build tools", installer.install_build_tools)
        result.add(f"build the {kind.title} {version} for the running kernel", partial(dkms.ensure_built, version))
    own_files.plan_remove(result, delivery.path(kind))
    for folder in installer.leftovers():
        result.add(f"remove {folder}", partial(shutil.rmtree, folder))


def _plan_install(result: Plan, request: Request, found: Driver | None, *, unfinished: bool, reboots: bool) -> str:
    """Add the steps that install the user's file, and return its version."""
    kind, wanted = request.kind, request.delivery
    if wanted is None:
        seen = (
            f"The {found} is incomplete, or has no module for this kernel" if found else f"No {kind.title} is installed"
        )
        why = "only NVIDIA's licensing portal offers it" if kind in installed.LICENSED else "its source is a runfile"
        raise Refused(
            f"{seen}, and {why}. Set {kind.variables}_src to the file or its URL, "
            f"such as {kind.example}, and {kind.variables}_checksum to its SHA-256 checksum."
        )
    guards.before_installing(f"the {kind.title}", request.allow_disruption)
    # A download is made only once. A file on the controller is judged before it is uploaded.
    preview = wanted.fetch() if wanted.src and not request.check else wanted.inspect()
    file = payload.identify(preview, kind)
    # What a failed install left may give way to another version, as long as it does not run.
    if found and found.version and found.version != file.version and (kmod.loaded() or not unfinished):
        raise staging.other_file(kind, found.version, file.version)
    options = request.runfile_options(file.version)
    installer.preflight_file(preview.name, file)
    if not file.rhel:
        installer.preflight_build()
    if file.rhel not in (None, system.os_release().get("VERSION_ID")):
        result.warnings.append(f"The package was built for RHEL {file.rhel}, and its module may not fit this kernel.")

    result.extend(nouveau.plan())
    if reboots:
        return file.version  # NVIDIA's installer loads the module that it builds, so it waits for the reboot.
    if found:
        result.extend(_plan_clear(request, found, file))
    if wanted.src is None and not request.check:
        wanted.fetch()
    if not file.rhel:
        result.add("install the kernel's headers and the build tools", installer.install_build_tools)
    result.add(
        f"install the {kind.title} {file.version}", partial(install, wanted.path, wanted.checksum, file, options)
    )
    return file.version


def _plan_clear(request: Request, found: Driver, file: Payload) -> Plan:
    """Make way in what is left of an earlier install. A runfile replaces a runfile, and a package itself."""
    packages = installed.packages(found.version)
    same = not packages if file.form == "run" else packages == [file.package] and found.version == file.version
    return unload.plan() if same else removal.plan_remove(request.allow_disruption)


def install(path: str, checksum: str, file: Payload, options: Sequence[str]) -> None:
    record: Software = {**_holds(file.kind), "checksum": checksum, "version": file.version, "package": file.package}
    if file.kind == installed.DATA_CENTER:
        record["source"] = recipes.RUNFILE
    file.kind.record.save({**record, "unfinished": True})
    installer.install(path, file, options)
    file.kind.record.save(record)


def _holds(kind: Kind) -> Software:
    """Return the part of a record that outlasts a version."""
    record = kind.record.load() or {}
    return {"held": record["held"]} if "held" in record else {}


def _require_reboot(request: Request, reason: str) -> None:
    guards.before_rebooting(reason, request.allow_reboot, request.allow_disruption)
