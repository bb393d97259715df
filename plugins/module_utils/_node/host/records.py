"""Every record in /etc/gpu-node: its name, its type, and what to do if it is damaged and cannot be restored."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from ..._core import files
from . import record_types as types
from . import state
from .state import Record

T = TypeVar("T")
_ALL: dict[str, Record[Any]] = {}


def _record(name: str, content: type[T], remedy: str) -> Record[T]:
    _ALL[name] = Record(name, content, remedy)
    return _ALL[name]


def _declares(name: str, content: type[T], subject: str) -> Record[T]:
    remedy = f"remove it, and run the site playbook with every variable for {subject}, which it alone kept"
    return _record(name, content, remedy)


def _undoes(name: str, content: type[T], subject: str) -> Record[T]:
    remedy = f"move it away, but then uninstall cannot undo {subject}, and you must do that by hand"
    return _record(name, content, remedy)


CDI = _declares("cdi", types.Cdi, "the CDI spec")
GPUS = _record("gpus", types.Gpus, "see that no GPU is missing, remove the file, and run the site playbook")
PARTITIONS = _declares("partitions", types.Partitions, "the MIG and vGPU layouts")
VFIO = _declares("vfio", types.Vfio, "passthrough")
GPU_SETTINGS = _record(
    "settings",
    types.GpuSettings,
    "remove it, and run the site playbook with nvidia_settings_gpus, but then the GPUs' earlier values are lost",
)
WORKLOAD = _declares("workload", types.Workload, "the workload")
DRIVER = _undoes("driver", types.Software, "the driver's install and holds")
TOOLKIT = _undoes("toolkit", types.Software, "the toolkit's install and holds")
DRIVER_SETTINGS = _declares("driver-settings", types.Settings, "the driver")
TOOLKIT_SETTINGS = _declares("toolkit-settings", types.Settings, "the toolkit")
RUNTIME_SETTINGS = _declares("runtime-settings", types.Settings, "the runtimes")
WATCH = _declares("watch", types.Settings, "the health check")
IMEX = _undoes("imex", types.Imex, "the set-up of IMEX")
VGPU_MANAGER = _undoes("vgpu-manager", types.Software, "the vGPU manager's install")
VGPU_GUEST = _undoes("vgpu-guest", types.Software, "the guest driver's install")
REMOVAL = _undoes("removal", types.Removal, "what is left of the earlier driver")
PACKAGES = _undoes("packages", types.Packages, "the install of the packages that it lists")
INSTALLED_RUNTIMES = _undoes("installed-runtimes", types.InstalledRuntimes, "the install of the runtimes that it lists")
INSTALLING = _record("installing", types.Installing, "run `dpkg --configure -a`, and then remove the file")
RPM = _undoes("rpm", types.Rpm, "our repository keys, locks and products")
DCGM = _undoes("dcgm", types.Dcgm, "DCGM's install")
MODULE_PARAMS = _undoes("module_params", types.ModuleParams, "the module parameters")
MODULE_DEFAULTS = _record("module_defaults", types.ModuleParams, "rebuild the initramfs, and then remove the file")
SECURE_BOOT = _undoes("secure_boot", types.SecureBoot, "the signing key")
IOMMU = _undoes("iommu", types.Iommu, "the IOMMU's kernel arguments")
GRUBBY = _undoes("grubby", types.Grubby, "the IOMMU's kernel arguments")
GRES = _undoes("gres", types.Gres, "our lines in Slurm's gres.conf")
SELINUX = _undoes("selinux", types.Selinux, "the SELinux booleans")
DRA_LINK = _undoes("dra-link", types.DraLink, "our links in /usr/lib64 and beside libcuda")
IMAGES = _undoes("images", types.Images, "the import of images")
TOOLKIT_CONFIG = _undoes("requests", types.ToolkitConfig, "our settings in the toolkit's config.toml")
BACKUPS = _undoes("earlier", dict[str, types.LayerBackups], "our changes to other people's files and units")
CONTAINERD = _undoes("containerd", types.Containerd, "our handlers and settings in containerd's config")
NODEADM = _declares("containerd-nodeadm", types.Nodeadm, "containerd on EKS")
DOCKER = _undoes("docker", types.Docker, "our runtimes and settings in daemon.json")
CRIO = _undoes("crio", types.Crio, "our additions for CRI-O")
K3S = _undoes("k3s", types.Rancher, "our handlers in K3s's template")
RKE2 = _undoes("rke2", types.Rancher, "our handlers in RKE2's template")
UPGRADE = _record(
    "upgrade",
    types.Upgrade,
    "remove it, but then no play can roll the upgrade back or end its drain, so check the driver and return the node "
    "to service by hand",
)
DRAINING = _record("draining", types.Draining, "remove it, and resume the node in Slurm by hand")
REPAIR = _record(
    "repair", types.Repair, "remove it, but then no play can end its drain, so return the node to service by hand"
)
ACCEPTANCE = _record(
    "acceptance", types.Acceptance, "remove it, and run the accept playbook, whose figures then count as the first"
)
REPAIRS = _record(
    "repairs", types.Repairs, "remove it, but then a node that was left out must be returned to service by hand"
)
_UNKNOWN = _undoes("", dict[str, Any], "what it tells of")


def change(runtime: str) -> Record[types.Change]:
    """Return the journal of an open change to a runtime's config."""
    remedy = (
        "see that the runtime starts with its config as it is now, since no rollback is possible, and then remove the "
        "file"
    )
    return Record(f"{runtime}-change", types.Change, remedy)


def by_name(name: str) -> Record[Any]:
    """A runtime's config in an unusual place has a record of its own, whose name ends in a hash."""
    if name.endswith("-change"):
        return change(name.removesuffix("-change"))
    return _ALL.get(re.sub(r"-[0-9a-f]{12}$", "", name), _UNKNOWN).renamed(name)


def present() -> list[Record[Any]]:
    """Return the records that this node has."""
    return [by_name(name.removesuffix(".json")) for name in files.listdir(state.FOLDER) if name.endswith(".json")]
