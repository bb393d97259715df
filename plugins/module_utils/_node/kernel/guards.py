"""What must hold before packages are installed on a busy node, or it is rebooted."""

from __future__ import annotations

import dataclasses

from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..gpu import legacy_hook, nodes, pci
from ..host import processes
from ..packages.apt import apt
from . import next_kernel

RUNTIME_PACKAGES = ("containerd", "cri-o", "docker", "kubelet", "moby", "podman", "slurm")
# The drivers' own processes, by the kernel's short names.
DAEMONS = (
    *nodes.DRIVER_DAEMONS,
    "nvidia-vgpu-mgr",
    "nvidia-vgpud",
    "nvidia-gridd",
    "nvidia-topology",
    "nvidia-imex",
    "nvidia-powerd",
)


def host_gpus(*, released: bool = False) -> list[pci.Device]:
    """The GPUs that a driver would get. `released` counts on those of virtual machines being given back."""
    found = pci.gpus()
    if released:
        found = [dataclasses.replace(gpu, driver=None) if gpu.passed_through else gpu for gpu in found]
    gpus = [gpu for gpu in found if not gpu.passed_through]
    if found and not gpus:
        raise GpuError(
            "Every NVIDIA GPU is bound to VFIO, for virtual machines, so there is nothing to provision. To keep that, "
            "set gpu_workload to vm-passthrough; to take them back, set it to container or vm-vgpu. Then run the site "
            "playbook."
        )
    if not gpus:
        raise GpuError(
            "No NVIDIA GPU is on the PCI bus, so there is nothing to provision. Check the hardware, or take the node "
            "out of the play. To prepare an image here, set gpu_machine_image=true."
        )
    return gpus


def before_installing(what: str, allow_disruption: bool) -> None:
    before_changing_packages(f"Installing {what}", allow_disruption)


def plan_finishing(allow_disruption: bool) -> Plan:
    """What dpkg has yet to do for an install of ours."""
    result = Plan()
    if apt.has_open_install():
        before_changing_packages("Finishing an install that was cut off", allow_disruption)
        result.add("finish an install that was cut off", apt.finish_install)
    return result


def before_changing_packages(work: str, allow_disruption: bool) -> None:
    legacy_hook.refuse_reload(work, allow_disruption)
    unfinished = [
        name
        for name, package in apt.installed().items()
        if not package.configured and name.startswith(RUNTIME_PACKAGES)
    ]
    if unfinished and not allow_disruption:
        raise GpuError(
            f"{work} would first finish the interrupted install of {', '.join(unfinished)}, which restarts "
            "that service. Run `dpkg --configure -a` when it suits you, or run again with gpu_allow_disruption=true."
        )


def before_rebooting(reason: str, allow_reboot: bool, allow_disruption: bool) -> None:
    if not allow_reboot:
        raise GpuError(
            f"{reason}. The node needs a reboot before its GPUs can be used, and nothing was changed. "
            "Run again with gpu_allow_reboot=true."
        )
    _refuse_to_stop_work(reason, allow_disruption)
    next_kernel.require_module(reason, build=False)


def at_reboot(reason: str, allow_disruption: bool) -> None:
    """The last step before a reboot. What came before takes minutes, in which work may have started."""
    next_kernel.require_module(reason, build=True)
    _refuse_to_stop_work(reason, allow_disruption)


def _refuse_to_stop_work(reason: str, allow_disruption: bool) -> None:
    if allow_disruption:
        return
    machines = [process for process in processes.running() if "anon_inode:kvm-vm" in process.open_files]
    holders = [process for process in nodes.holders() if process.name not in DAEMONS]
    users = list(dict.fromkeys([*holders, *machines, *processes.containers(), *processes.control_plane()]))
    if users:
        raise GpuError(
            f"{reason}. The reboot that this needs would stop {', '.join(map(str, users[:5]))}. "
            "Drain the node, or run again with gpu_allow_disruption=true."
        )
