"""What a cluster has to know about this node: who it is, its GPUs, and how a pod can be given one. Read-only."""

from __future__ import annotations

import socket
from dataclasses import asdict, dataclass, field
from typing import Any

from .boot import agent
from .cdi import default_kind, devices, registry, schema
from .cdi.settings import Settings
from .gpu import nvml, pci, roots, toolkit
from .host import files, labels, layout
from .runtimes import kubelet
from .runtimes.change import policy
from .runtimes.containerd import effective
from .runtimes.crio import effective as crio_effective

MODES = {"0x0300": "graphics", "0x0302": "compute"}


@dataclass
class Runtime:
    """The runtime behind kubelet, as it runs now."""

    name: str | None = None
    version: str | None = None
    native_cdi: bool = False
    spec_dirs: list[str] = field(default_factory=list)
    handlers: dict[str, str] = field(default_factory=dict)
    """Name to binary."""
    default_handler: str = ""
    container_annotations: list[str] = field(default_factory=list)
    """Those of nvidia-cdi."""
    pod_annotations: list[str] = field(default_factory=list)
    """Those of every handler that runs NVIDIA's runtime."""
    selinux: bool = False
    """Whether SELinux confines its pods."""


def describe(timeout: float = nvml.TIMEOUT) -> dict[str, Any]:
    settings = agent.recorded_settings() or Settings()
    root = roots.find(settings.driver_root)
    snapshot = nvml.snapshot(root, timeout)
    kubelets = kubelet.running()
    offered = registry.inspect(settings.spec_dirs, schema.VERSIONS[-1]).devices
    wanted = ["all", *(device.uuid for device in devices.offered(snapshot.gpus))]
    runtime = _runtime(kubelets)
    kinds = {binary: default_kind.of(binary) for binary in runtime.handlers.values() if policy.is_nvidia(binary)}
    return {
        "names": _names(kubelets),
        "boot_id": layout.boot_id(),
        "kubelet": bool(kubelets),
        "machine": files.peek("/sys/class/dmi/id/product_name") or "unknown",
        "driver_version": snapshot.driver_version,
        "cuda_version": snapshot.cuda_version,
        "error": snapshot.error or (None if snapshot.gpus else "The driver has found no GPU."),
        "gpus": [_gpu(gpu) for gpu in snapshot.gpus],
        "runtime": asdict(runtime),
        "kinds_without_gpus": {
            binary: kind for binary, kind in kinds.items() if kind and default_kind.names(kind, offered) <= {"all"}
        },
        "accepts_mounts": toolkit.switch(toolkit.ACCEPT_MOUNTS),
        "accepts_variable": toolkit.switch(toolkit.ACCEPT_VARIABLE),
        "missing_names": [name for name in wanted if f"{schema.GPU_KIND}={name}" not in offered],
        "driver_root": root.path,
        "dev_root": settings.dev_root or root.dev_root,
        "hook_path": settings.hook_path or toolkit.ctk(),
        "toolkit_version": toolkit.version(),
    }


def _names(kubelets: list[list[str]]) -> list[str]:
    """The likeliest first."""
    host = socket.gethostname()
    names = [kubelet.flag(kubelets, "hostname-override", "node-name"), host, host.partition(".")[0]]
    return list(dict.fromkeys(name.lower() for name in names if name))


def _gpu(gpu: nvml.Gpu) -> dict[str, Any]:
    return {
        "name": gpu.name,
        "pci_address": gpu.pci_address,
        "memory_mib": gpu.memory_mib,
        "compute_capability": gpu.compute_capability,
        "mode": MODES.get(files.peek(f"{pci.DEVICES}/{gpu.pci_address}/class")[:6], "unknown"),
        "mig_mode": gpu.mig_mode,
        "mig_devices": [{"profile": mig.profile, "memory_mib": mig.memory_mib} for mig in gpu.mig_devices],
    }


def _runtime(kubelets: list[list[str]]) -> Runtime:
    """A node may run both, and then kubelet's endpoint tells."""
    return (_crio() if kubelet.uses_crio(kubelets) else _containerd() or _crio()) or Runtime()


def _crio() -> Runtime | None:
    crio = crio_effective.observe()
    if crio is None:
        return None
    handlers = crio.live_handlers or {}
    # CRI-O passes all of a pod's annotations on.
    runtime = Runtime("crio", crio.version, True, crio.spec_dirs, handlers, crio.default_handler, ["*"], ["*"])
    # It uses SELinux by default wherever the kernel has it.
    runtime.selinux = labels.enabled()
    return runtime


def _containerd() -> Runtime | None:
    containerd = effective.observe_for_pods()
    if containerd is None or not containerd.cri_enabled:
        return None
    handlers = containerd.live_handlers or {}
    ours = [handler for handler in handlers.values() if policy.is_nvidia(handler.binary)]
    return Runtime(
        name="containerd",
        version=containerd.version,
        native_cdi=bool(containerd.enable_cdi),
        spec_dirs=containerd.spec_dirs or list(schema.SPEC_DIRS),
        handlers={name: handler.binary for name, handler in handlers.items()},
        default_handler=containerd.default_handler,
        container_annotations=handlers["nvidia-cdi"].container_annotations if "nvidia-cdi" in handlers else [],
        pod_annotations=[pattern for handler in ours for pattern in handler.pod_annotations],
        selinux=containerd.enable_selinux and labels.enabled(),
    )
