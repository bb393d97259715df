"""The devices that a spec should offer: their names and nodes."""

from __future__ import annotations

from dataclasses import dataclass

from ..._core import files
from ..gpu import access, nodes, pci, procfs
from ..gpu.nvml import Gpu, MigDevice


@dataclass(frozen=True)
class Device:
    """A whole GPU, or one MIG device of it."""

    gpu: Gpu
    mig: MigDevice | None = None

    @property
    def uuid(self) -> str:
        return (self.mig or self.gpu).uuid

    @property
    def busy(self) -> bool:
        return (self.mig or self.gpu).busy

    def name(self, strategy: str) -> str:
        index = f"{self.gpu.index}:{self.mig.index}" if self.mig else str(self.gpu.index)
        return {"index": index, "type-index": ("mig" if self.mig else "gpu") + index, "uuid": self.uuid}[strategy]


def offered(gpus: list[Gpu]) -> list[Device]:
    """A GPU in MIG mode cannot be used whole, so only its instances are offered."""
    found: list[Device] = []
    for gpu in gpus:
        found += [Device(gpu, mig) for mig in gpu.mig_devices] if gpu.mig_mode == "enabled" else [Device(gpu)]
    return found


def node_paths(gpus: list[Gpu], strategies: list[str], dev_root: str) -> dict[str, list[str]]:
    """Return the device nodes by device name, with `all` last."""
    table = procfs.mig_minors()
    paths = [(device, _paths(device, table, dev_root)) for device in offered(gpus)]
    named = {device.name(strategy): own for device, own in paths for strategy in strategies}
    return {**named, "all": list(dict.fromkeys(path for _device, own in paths for path in own))}


def _paths(device: Device, table: dict[str, int], dev_root: str) -> list[str]:
    gpu = device.gpu
    own = [f"/dev/nvidia{gpu.minor}"]
    if device.mig:
        return own + [f"{nodes.CAPS}{minor}" for minor in nodes.cap_minors(gpu, device.mig, table)]
    drm = (f"/dev/dri/{name}" for name in files.listdir(f"{pci.DEVICES}/{gpu.pci_address}/drm"))
    return own + [path for path in drm if access.numbers(dev_root.rstrip("/") + path)]
