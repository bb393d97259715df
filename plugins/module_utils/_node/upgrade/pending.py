"""Why a node has to go through an upgrade, and what would stop it. Read-only."""

from __future__ import annotations

import os

from ..._core.errors import GpuError
from ..boot.apply import RECORDS
from ..driver import installed
from ..gpu import fabric_mode, kmod, pci, roots, usage, vgpu_manager
from ..host import processes, state
from ..host.processes import Process
from ..kernel import guards, module_params, next_kernel, unload
from ..partitions import undersized
from ..partitions.vgpu import functions
from ..partitions.vgpu import sysfs as vgpu_sysfs
from ..runtimes import kubelet
from ..verify import preflight
from . import machines
from .journal import Journal
from .request import Request

REBOOT_MARKS = ("/run/reboot-required", "/run/reboot-needed")
KUBERNETES, SLURM, TASKS = "kubernetes", "slurm", "tasks"


def require_provisioned() -> None:
    owner = installed.other_owner()
    if owner:
        raise GpuError(f"The driver in {owner[0]} belongs to {owner[1]}, which has to upgrade it.")
    if not any(map(state.load, RECORDS)):
        raise GpuError("This node has not been set up, so nothing could be proved on it. Run the site playbook first.")


def stale_module() -> str | None:
    """Why the loaded module is not the one that a load would give."""
    loaded, on_disk = kmod.loaded(), kmod.on_disk()
    libraries = roots.DriverRoot().library_version
    if loaded and libraries and loaded.version != libraries:
        return f"the loaded module is {loaded.version}, and the libraries are {libraries}"
    if loaded and on_disk and loaded.flavour not in (None, on_disk.flavour):
        return f"the loaded module is {loaded.flavour}, and the installed one is {on_disk.flavour}"
    return "the module has yet to read its new parameters" if module_params.awaits_reload() else None


def reboot() -> str | None:
    coming = next_kernel.release()
    if coming != os.uname().release:
        return f"kernel {coming} waits for a reboot"
    return next((f"{mark} asks for a reboot" for mark in REBOOT_MARKS if os.path.exists(mark)), None)


def reasons(request: Request, has_driver: bool) -> list[str]:
    """Those other than a change of driver."""
    found = [stale_module() if has_driver else None, *_settings(request, has_driver)]
    found.append(reboot() if request.allow_reboot else None)
    found.append("nvidia_upgrade_force is set" if request.force else None)
    return list(filter(None, found))


def reconfigures(request: Request, has_driver: bool) -> bool:
    """Whether the node has module parameters or a layout to apply."""
    return bool(_settings(request, has_driver)) or (has_driver and module_params.awaits_reload())


def _settings(request: Request, has_driver: bool) -> list[str]:
    found = {
        "the module parameters change": has_driver and module_params.plan(request.module_params).steps,
        "the GPUs are divided anew": request.repartitions,
        "MIG instances have too few multiprocessors": has_driver and undersized.recorded(),
    }
    return [reason for reason, applies in found.items() if applies]


def drains(request: Request, begun: Journal | None) -> list[str]:
    """A scheduler's daemon may be down on a node whose upgrade was cut off, so the journal counts too."""
    names, earlier = (
        {process.name for process in processes.running() if not process.in_pod},
        begun.drains if begun else [],
    )
    if KUBERNETES in earlier and not request.has_cluster:
        raise GpuError("An earlier run drained this node in its cluster. Name that with gpu_kubeconfig, and run again.")
    if TASKS in earlier and not request.own_drain:
        raise GpuError("An earlier run drained this node with nvidia_upgrade_drain_tasks. Set them, and run again.")
    found = {
        KUBERNETES: request.has_cluster and bool(names & set(kubelet.NAMES)),
        SLURM: "slurmd" in names,
        TASKS: request.own_drain,
    }
    return [name for name, applies in found.items() if applies or name in earlier]


def why_not_reboot(request: Request, drained: bool) -> str | None:
    if not request.allow_reboot:
        return "Run again with gpu_allow_reboot=true."
    others = [] if drained or request.allow_disruption else usage.scheduled_work()
    if others:
        return f"A reboot would stop {usage.located(others)}. Drain the node, or set gpu_allow_disruption."
    return machines.why_not_stop(machines.affected(reboot=True), request.stop_vms)


def gpu_users() -> tuple[list[Process], list[Process]]:
    """Return the processes and the containers that would lose a GPU. Only a reboot ends a process that is stuck."""
    users = usage.Users()
    return [each for each in users.of_driver() if not each.survived_kill], users.containers()


def refuse_users(request: Request) -> None:
    """Nothing is ever killed. With consent, a reboot ends the work that is left."""
    working, given = gpu_users()
    if working and not (request.allow_disruption and request.allow_reboot):
        raise GpuError(
            f"The GPUs are held by {usage.located(working)}. Stop that work in nvidia_upgrade_drain_tasks, or let a "
            "reboot end it with gpu_allow_disruption and gpu_allow_reboot."
        )
    if given and not request.allow_disruption:
        raise GpuError(
            f"The containers of {usage.located(given)} have a GPU, and would lose it. Stop them in "
            "nvidia_upgrade_drain_tasks, or set gpu_allow_disruption and restart them afterwards."
        )


def why_unprovable(request: Request) -> str | None:
    """Return why the node would fail its verification on the new driver, and after the rollback too."""
    found = " ".join(preflight.problems(request.handlers, request.runtimes))
    if not found:
        return None
    return f"No driver would pass the verification here, so none was tried. Run the site playbook first. {found}"


def refuse(request: Request, ways: list[str], changes_driver: bool, *, halfway: bool = False) -> None:
    """All that is sure to stop the upgrade after the drain, before it."""
    # The node would fail its verification afterwards, and after a rollback too, unless its new driver is the cause.
    unserved = fabric_mode.why_guests_fail() if vgpu_manager.installed() and not halfway else None
    if unserved:
        raise GpuError(unserved)
    reloads = changes_driver or stale_module() is not None
    in_cluster = any(process.name in kubelet.NAMES for process in processes.running())
    if in_cluster and not ({KUBERNETES, TASKS} & set(ways) or request.allow_disruption):
        raise GpuError(
            "kubelet runs on this node, and no cluster is named to drain it in. Set gpu_kubeconfig or "
            "nvidia_upgrade_drain_tasks, or gpu_allow_disruption to go on without a drain."
        )
    due = reboot() if request.allow_reboot and not reloads else None
    if TASKS not in ways:
        vms = [each for each in machines.affected(reboot=bool(due)) if not (each.in_pod and KUBERNETES in ways)]
        reason = machines.why_not_stop(vms, request.stop_vms)
        if reason:
            raise GpuError(reason)
    if not ways:
        refuse_users(request)
    for gpu in pci.gpus() if reloads or due else ():
        if gpu.driver == "nvidia" and vgpu_sysfs.functions(gpu.address):
            functions.require_lspci(gpu.address)
    others = unload.other_modules() if reloads else []
    if others and not (request.allow_reboot or TASKS in ways):
        raise GpuError(
            f"The driver cannot be unloaded while it is held by the module {', '.join(others)}. "
            "Unload that in nvidia_upgrade_drain_tasks, or run again with gpu_allow_reboot=true."
        )
    guards.before_changing_packages("An upgrade", bool(ways) or request.allow_disruption)
    if due:
        obstacle = None if ways else why_not_reboot(request, drained=False)
        if obstacle:
            raise GpuError(f"On this node {due}. {obstacle}")
        next_kernel.require_module(f"On this node {due}", build=False)
