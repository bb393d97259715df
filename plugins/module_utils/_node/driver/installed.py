"""Find out which kind of NVIDIA driver a node has. Each brings its own nvidia module, so a node can have only one."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core import system
from ..._core.errors import Refused
from ..._core.names import OPERATOR_DRIVER_ROOT
from ..cdi import previous
from ..gpu import kmod, nested, pci, roots, vgpu_manager, vgpu_profiles
from ..host import records
from ..host.record_types import Software
from ..host.state import Record
from ..packages import managers
from .packages import STACK

# The packages that hold the libraries of a data center driver.
DATA_CENTER_PACKAGES = ("libnvidia-compute*", "libnvidia-ml*", "nvidia-compute-G*", "nvidia-driver-cuda*")


@dataclass(frozen=True)
class Kind:
    title: str
    record: Record[Software]
    program: str = ""
    """Only this kind has this file."""
    variables: str = ""
    """The names of its variables begin with this."""
    example: str = ""

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def lacks_program(self) -> bool:
        return bool(self.program) and not os.path.exists(self.program)


DATA_CENTER = Kind(
    "data center driver", STACK.record, "", "nvidia_driver_runfile", "NVIDIA-Linux-x86_64-580.178.04.run"
)
MANAGER = Kind(
    "vGPU manager",
    records.VGPU_MANAGER,
    vgpu_manager.PROGRAM,
    "nvidia_vgpu_manager",
    "Host_Drivers/NVIDIA-*-vgpu-kvm.run",
)
GUEST = Kind(
    "vGPU guest driver",
    records.VGPU_GUEST,
    "/usr/bin/nvidia-gridd",
    "nvidia_vgpu_guest",
    "Guest_Drivers/NVIDIA-*-grid.run",
)
LICENSED = (MANAGER, GUEST)
KINDS = (DATA_CENTER, *LICENSED)


@dataclass(frozen=True)
class Driver:
    kind: Kind
    version: str | None

    def __str__(self) -> str:
        return f"{self.kind.title} {self.version or 'of an unknown version'}"


def kind_of(name: str) -> Kind:
    return next(kind for kind in KINDS if kind.name == name)


def find() -> Driver | None:
    """Return the driver in /, even if it is only half installed or half removed."""
    version = roots.DriverRoot().library_version or _module_version() or _recorded_version()
    for kind in LICENSED:
        if os.path.exists(kind.program) and not (kind == GUEST and _replaced_guest_driver(version)):
            return Driver(kind, version)
    if version is None:
        return None
    for kind in LICENSED:
        record = kind.record.load() or {}
        if record.get("version") == version and set(packages(version)) <= {record.get("package")}:
            return Driver(kind, version)
    return Driver(DATA_CENTER, version)


def packages(version: str | None) -> list[str]:
    """Return the installed packages of the driver of this version."""
    return managers.native().driver_parts(version)


def is_configured(version: str | None) -> bool:
    """Return whether no package of the driver of this version is half installed."""
    return all(package.configured for package in STACK.members(managers.native().installed(), version))


def other_owner(driver_root: str | None = None) -> tuple[str, str] | None:
    """Return the root and the owner of a driver that is not the node's own. None takes the root on record."""
    driver_root = previous.driver_root(driver_root)
    root = roots.find(driver_root)
    if nested.is_nested():
        return root.path, nested.OWNER
    recorded_root = (records.CDI.load() or {}).get("driver_root")
    # The Operator's root is empty while its driver pod is down.
    operators = recorded_root == OPERATOR_DRIVER_ROOT and not root.library(roots.NVML)
    if not (operators or root.path != "/" or system.IS_COS):
        return None
    path = OPERATOR_DRIVER_ROOT if operators and not driver_root else root.path
    return path, "the GPU Operator" if path == OPERATOR_DRIVER_ROOT else "its installer"


def require_guest_driver(gpus: Sequence[pci.Device], found: Driver | None, names: Sequence[str]) -> None:
    """Refuse a vGPU, unless the node has a guest driver to adopt or one is among the user's package `names`."""
    # The data center module declines a vGPU when it probes it, so one that is bound has a module that fits.
    vgpu = next((gpu for gpu in gpus if gpu.driver != "nvidia" and vgpu_profiles.is_vgpu(gpu)), None)
    if vgpu is None or any("grid" in name for name in names):
        return
    is_guest_driver = found is not None and found.kind == GUEST
    if is_guest_driver and roots.DriverRoot().library_version:
        return
    advice = (
        "Set nvidia_vgpu_guest_src and nvidia_vgpu_guest_checksum to the guest driver of the host's vGPU release. "
        "In a cloud, the provider supplies that file, often as the GRID driver."
    )
    if found and not is_guest_driver:
        advice = f"The node has the {found}, so first remove that, as the uninstall playbook can. {advice}"
    raise Refused(f"GPU {vgpu} is a vGPU, which the data center driver cannot run. Nothing was changed. {advice}")


def _replaced_guest_driver(version: str | None) -> bool:
    """Return whether data center packages came over a guest driver that no vGPU needs, as in the image of EKS."""
    if any(map(vgpu_profiles.is_vgpu, pci.gpus())):
        return False
    names = packages(version)
    return any(fnmatch.filter(names, pattern) for pattern in DATA_CENTER_PACKAGES)


def _module_version() -> str | None:
    module = kmod.on_disk() or kmod.loaded()
    return module.version if module else None


def _recorded_version() -> str | None:
    """Return the version on record. A removal records it too, since the files that tell it are not the last to go."""
    recorded = [(records.REMOVAL.load() or {}).get("version")]
    recorded += [(kind.record.load() or {}).get("version") for kind in KINDS]
    return next((version for version in recorded if version and packages(version)), None)
