"""Make the spec now, then install gpu-node, its wanted state and its units so that each boot makes it again."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._core import system
from ..._core.errors import GpuError, HungError, Refused
from ..._core.names import COS_HOOK, OPERATOR_DRIVER_ROOT
from ..._core.plan import Plan
from ..cdi import install, previous
from ..cdi.settings import Settings
from ..driver import machine_image
from ..gpu import inventory, roots, services
from ..host import program, records, systemd
from ..runtimes.containerd import effective
from . import bring_up, units

MAX_WAIT = 3600
# These may be missing in a check, before the toolkit is installed.
PACKAGED_HOOKS = ("/usr/bin/nvidia-cdi-hook", "/usr/bin/nvidia-ctk", COS_HOOK)


@dataclass(frozen=True)
class Request:
    settings: Settings
    spec_dirs_given: bool
    bundle: bytes
    boot_wait: int
    forget_gpus: list[str]
    allow_disruption: bool
    is_image: bool
    allow_transient: bool = False

    @classmethod
    def of(cls, values: dict[str, Any]) -> Request:
        """Build the request. What `values` leave out comes from earlier runs."""
        plain = {key: values[key] for key in ("bundle", "forget_gpus", "allow_disruption", "allow_transient")}
        plain["boot_wait"] = units.installed_wait() if values["boot_wait"] is None else values["boot_wait"]
        is_image = machine_image.is_being_built(values["machine_image"])
        settings = previous.completed(values)
        if values["name_by_uuid"] and "uuid" not in settings.name_strategies:
            settings = replace(settings, name_strategies=[*settings.name_strategies, "uuid"])
        # The runtimes follow chosen folders, also when that choice is taken back.
        dirs_given = (
            bool(values["spec_dirs"] or previous.chosen_spec_dirs()) or settings.spec_dirs != Settings().spec_dirs
        )
        return cls(settings, dirs_given, is_image=is_image, **plain)


def plan(request: Request, *, check: bool) -> Plan:
    program.preflight(request.bundle)
    _refuse_the_impossible(request)
    before = previous.recorded()
    settings = _with_operator_root(request.settings, before)
    make_spec = partial(bring_up.plan, settings, before.target if before else None, refuse_hung=True)
    try:
        result = Plan() if request.is_image else make_spec()
    except GpuError as error:
        if not check or isinstance(error, HungError):
            raise
        # A check has not run the roles before this one, which may be what fixes this.
        result = Plan(warnings=[f"As the node is now, no spec can be made: {error}"])
        result.add(f"update {settings.target}", make_spec)
    if before and before.spec_dirs != settings.spec_dirs:
        result.then("leave the earlier spec folders", partial(install.plan_leave_folders, before, settings))
    # Only after the spec, so that settings which cannot work are never recorded.
    records.CDI.plan_save(result, settings)
    result.extend(plan_program(request.bundle, request.boot_wait, request.forget_gpus, request.allow_disruption))
    # Replacing the driver, earlier in the play, leaves the node's own monitors paused.
    result.extend(services.plan_resume())
    return result


def plan_program(bundle: bytes, boot_wait: int, forget_gpus: list[str], allow_disruption: bool) -> Plan:
    """Plan to install gpu-node, the list of GPUs that it expects, and its units."""
    result = program.plan(bundle)
    result.extend(inventory.plan(forget_gpus))
    if system.IS_COS:
        result.warnings.append(system.FORGETS)
    else:
        result.extend(units.plan(boot_wait, allow_disruption))
    return result


def _with_operator_root(settings: Settings, before: Settings | None) -> Settings:
    """Pin the GPU Operator's root, which is empty at boot and while its pod is down, and so could not be found then."""
    found = roots.find(settings.driver_root)
    was_operators = before and before.driver_root == OPERATOR_DRIVER_ROOT and not found.library(roots.NVML)
    if not settings.driver_root and (found.path == OPERATOR_DRIVER_ROOT or was_operators):
        return replace(settings, driver_root=OPERATOR_DRIVER_ROOT)
    return settings


def refuse_transient(allowed: bool) -> None:
    """Raise Refused on a system whose next boot wipes the set-up, unless the user accepts that."""
    if system.IS_COS and not allowed:
        raise Refused(f"{system.FORGETS} {system.ALLOW_TRANSIENT}")


def _refuse_the_impossible(request: Request) -> None:
    refuse_transient(request.allow_transient)
    settings = request.settings
    if not settings.in_spec_dirs:
        raise Refused(
            f"Runtimes would not find {settings.target}: it is outside {', '.join(settings.spec_dirs)}. "
            "Choose another path, or add its folder to gpu_cdi_spec_dirs."
        )
    if not 0 <= request.boot_wait <= MAX_WAIT:
        raise Refused(f"The wait for the driver at boot must be 0 to {MAX_WAIT} seconds, not {request.boot_wait}.")
    for path in (settings.driver_root, settings.dev_root, settings.hook_path):
        if path and path not in PACKAGED_HOOKS and not os.path.exists(path):
            raise Refused(f"{path} does not exist. Check the spec's driver root, device root and hook path.")
    if not systemd.booted():
        raise Refused("systemd is not running on this node, so nothing could rebuild the spec at boot.")
    theirs = [] if request.spec_dirs_given else _containerd_spec_dirs()
    if theirs and not replace(settings, path=settings.target, spec_dirs=theirs).in_spec_dirs:
        raise Refused(
            f"containerd reads CDI specs only from {', '.join(theirs)}, so it would not find {settings.target}. "
            "Set gpu_cdi_spec_dirs to the folders that everything should use."
        )


def _containerd_spec_dirs() -> list[str]:
    try:
        containerd = effective.observe_for_pods(ask_daemon=False)
    except GpuError:
        return []  # containerd_runtime says what is wrong with the config.
    return containerd.spec_dirs if containerd else []
