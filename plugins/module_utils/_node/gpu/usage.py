"""The one definition of who uses a GPU, a MIG instance or a VFIO device, and of whose work a reboot would stop."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from ..._core import consent, files
from ..._core.errors import Refused
from ..host import isolate, processes
from ..host.processes import Process
from . import access, nodes, pci, procfs, services

NVIDIA, VFIO, KVM = "/dev/nvidia", "/dev/vfio/", "anon_inode:kvm-vm"
POD = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")
MOST_NAMED = 5
# This is the DRA driver's plugin for compute domains, and also the daemon of each domain.
COMPUTE_DOMAIN = "compute-domain-"
# The containers of these programs get every GPU in order to offer or watch it. The kernel cuts names at 15 characters.
CARETAKERS = (
    *("nvidia-device-p", "config-manager", "gpu-feature-dis", "mps-control-dae", "gpu-kubelet-plu"),
    *("dcgm-exporter", "nv-hostengine", "hami-device-plu", "vGPUmonitor", COMPUTE_DOMAIN),
)


class Users:
    """This is one snapshot of the node's processes, taken when it is first needed.

    The daemons in `services` are no users, since a change stops them itself. While the driver stays, it stops only
    those that may be paused, so the others count then.
    """

    def of_driver(self) -> list[Process]:
        """Return the processes that have one of the driver's device nodes open."""
        return _without_daemons(self._opening(lambda path: path.startswith(NVIDIA)), driver_stays=False)

    def of_any_gpu(self, *, driver_stays: bool = False) -> list[Process]:
        """Return the processes that have a GPU open, through the driver or through VFIO."""
        return _without_daemons(self._opening(lambda path: path.startswith((NVIDIA, VFIO))), driver_stays)

    def of_gpu(self, minor: int | None, *, daemons_too: bool = False) -> list[Process]:
        """Return the processes that keep one GPU from being reset or unbound."""
        found = self._opening(lambda path: path == f"{NVIDIA}{minor}")
        return found if daemons_too else _without_daemons(found, driver_stays=True)

    def of_vfio(self, folder: str) -> list[Process]:
        """Return the VMs that have a PCI device or mdev in sysfs. A VM opens its group, or with iommufd its node."""
        wanted = {vfio_node(folder), *(f"{VFIO}devices/{name}" for name in files.listdir(f"{folder}/vfio-dev"))}
        return self._opening(lambda path: path in wanted)

    def vms(self) -> list[Process]:
        """Return every virtual machine, with or without a device."""
        return self._opening(lambda path: path == KVM or path.startswith(VFIO))

    def vms_with_device(self) -> list[Process]:
        return self._opening(lambda path: path.startswith(VFIO))

    def vms_with_vgpu(self) -> list[Process]:
        """Return the VMs whose work would end with the vGPU manager. They need open no node of the driver."""
        cards = [f"{pci.DEVICES}/{gpu.address}" for gpu in pci.gpus() if not gpu.passed_through]
        functions = [path for card in cards for path in glob.glob(f"{card}/virtfn*")]
        mdevs = [path for parent in (*cards, *functions) for path in glob.glob(f"{parent}/????????-????-*")]
        return list(dict.fromkeys(vm for folder in (*functions, *mdevs) for vm in self.of_vfio(folder)))

    def containers(self, node: str = nodes.CONTROL) -> list[Process]:
        """Return one process of each container that was given a device node, whether or not it uses it just now."""
        return [each for each in self._containers if access.numbers(f"/proc/{each.pid}/root{node}")]

    def containers_of_gpu(self, minor: int | None) -> list[Process]:
        return self.containers(f"{NVIDIA}{minor}")

    def work_containers_of_gpu(self, minor: int | None) -> list[Process]:
        """Return those of a GPU's containers that were given it for work, and not to offer or watch it."""
        return [each for each in self.containers_of_gpu(minor) if _dev_of(each) not in self._caretakers]

    def containers_of_instance(self, minor: int, instance_id: int | None) -> list[Process]:
        """Return one process of each container that was given this MIG instance of a GPU."""
        return self.containers(instance_node(minor, instance_id))

    def stopped_by_reboot(self) -> list[Process]:
        return list(dict.fromkeys([*self.of_any_gpu(), *self.vms(), *scheduled_work()]))

    def _opening(self, matches: Callable[[str], bool]) -> list[Process]:
        return [process for process, paths in self._open if any(map(matches, paths))]

    @cached_property
    def _open(self) -> list[tuple[Process, set[str]]]:
        return [(process, process.open_files) for process in processes.running() if not _is_watching(process)]

    @cached_property
    def _caretakers(self) -> set[int | None]:
        return {_dev_of(process) for process in processes.running() if process.name in CARETAKERS}

    @cached_property
    def _containers(self) -> list[Process]:
        """Return one process of each container with its own /dev. A privileged one has every node, and is left out."""
        found: dict[int, Process] = {}
        for process in sorted(processes.running(), key=lambda process: process.pid):
            if (dev := _dev_of(process)) is not None:
                found.setdefault(dev, process)
        found.pop(os.stat("/dev").st_dev, None)
        return [process for process in found.values() if not access.numbers(f"/proc/{process.pid}/root/dev/kmsg")]


def instance_node(minor: int, instance_id: int | None) -> str:
    return f"{nodes.CAPS}{procfs.mig_minors().get(f'gpu{minor}/gi{instance_id}/access')}"


def _dev_of(process: Process) -> int | None:
    """Return what tells the /dev of a process from that of another container."""
    try:
        return os.stat(f"/proc/{process.pid}/root/dev").st_dev
    except OSError:
        return None


def scheduled_work() -> list[Process]:
    """Return the containers and the control plane, which a reboot stops whether or not they have a GPU."""
    return [*processes.containers(), *processes.control_plane()]


def refuse_fabric_stop(cause: str, allow_disruption: bool) -> None:
    """Raise Refused if `cause` would stop the fabric manager without consent, which aborts the jobs on every GPU."""
    if allow_disruption or not services.running([services.FABRIC_MANAGER]):
        return
    if working := Users().of_any_gpu(driver_stays=True):
        harm = f"{cause} stops the fabric manager for a moment, which ends the work of {listing(working)}."
        consent.require_disruption(allow_disruption, harm)


def refuse_in_use(gpu: object, users: Iterable[Process]) -> None:
    """Raise Refused if the GPU has users. No consent helps, since the driver takes nothing from running work."""
    if names := listing(users):
        raise Refused(f"{gpu} is in use by {names}. Nothing was changed. Stop that work first.")


def _is_watching(process: Process) -> bool:
    """Return whether this is a probe of `gpu-node check`, which is nobody's work and ends before a change can begin."""
    return process.name == isolate.PROCESS_NAME and "check" in process.argv[-3:] and not process.survived_kill


def _without_daemons(found: list[Process], driver_stays: bool) -> list[Process]:
    def is_user(process: Process) -> bool:
        daemon = services.daemon_of(process)
        return daemon is None or (driver_stays and daemon.pause is services.Pause.NEVER)

    return list(filter(is_user, found))


def vfio_node(folder: str) -> str:
    return f"{VFIO}{files.link_name(f'{folder}/iommu_group')}"


def pod_of(process: Process) -> str | None:
    """Return the UID of the pod in which the process runs."""
    found = POD.search(files.peek(f"/proc/{process.pid}/cgroup"))
    return found[1].replace("_", "-") if found else None


def by_pid(pids: Iterable[int]) -> list[Process]:
    """Return the processes that NVML lists for a GPU or a MIG instance."""
    return [Process(pid, files.peek(f"/proc/{pid}/comm") or "a process") for pid in pids]


def listing(users: Iterable[object], containers: Iterable[Process] = ()) -> str:
    """Name the first few users, for a message."""
    names = [*map(str, users), *(f"the container of {each}" for each in containers)]
    return ", ".join(list(dict.fromkeys(names))[:MOST_NAMED])


def located(users: Iterable[Process]) -> str:
    """Name the first few users, each with its pod or unit."""

    def title(process: Process) -> str:
        if pod := pod_of(process):
            return f"{process} in the pod with UID {pod}"
        unit = re.search(r"/([^/\n]+\.service)$", files.peek(f"/proc/{process.pid}/cgroup"))
        return f"{process} of {unit[1]}" if unit else str(process)

    return listing(map(title, users))
