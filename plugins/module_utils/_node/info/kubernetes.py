"""What a cluster has to know about this node: who it is, its GPUs, and how a pod can be given one. Read-only."""

from __future__ import annotations

import os
import socket
from dataclasses import asdict
from typing import Any

from ..._core import files, system
from ..cdi import default_kind, devices, previous, registry, schema
from ..cdi.settings import Settings
from ..gpu import dra_link, nvml, pci, roots, services, toolkit
from ..runtimes import allocation, kubelet, oci_runtime, pod_runtime

MODES = {"0x0300": "graphics", "0x0302": "compute"}


def describe(timeout: float = nvml.TIMEOUT) -> dict[str, Any]:
    settings = previous.recorded() or Settings()
    root = roots.find(settings.driver_root)
    snapshot = nvml.snapshot(root, timeout)
    kubelets = kubelet.running()
    offered = registry.inspect(settings.spec_dirs, schema.VERSIONS[-1]).devices
    wanted = ["all", *(device.uuid for device in devices.offered(snapshot.gpus))]
    runtime = pod_runtime.observe(kubelets)
    kinds = {binary: default_kind.of(binary) for binary in runtime.handlers.values() if oci_runtime.is_nvidia(binary)}
    return {
        "names": _names(kubelets),
        "boot_id": system.boot_id(),
        "kubelet": bool(kubelets),
        "kubelet_root": kubelet.root(kubelets),
        "imex": bool(services.running([services.IMEX])) or os.path.exists(f"{services.BOOT_WANTS}/{services.IMEX}"),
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
        "strictness_declined": allocation.recorded() is False,
        "missing_names": [name for name in wanted if f"{schema.GPU_KIND}={name}" not in offered],
        "driver_root": root.path,
        "dev_root": settings.dev_root or root.dev_root,
        "dra_link": dra_link.describe(root),
        "hook_path": settings.hook_path or toolkit.ctk(),
        "toolkit_version": toolkit.version(),
    }


def _names(kubelets: list[list[str]]) -> list[str]:
    """Return the names that the cluster may know this node by, the likeliest first."""
    host = socket.gethostname()
    names = [kubelet.flag(kubelets, "hostname-override", "node-name"), host, host.partition(".")[0]]
    return list(dict.fromkeys(name.lower() for name in names if name))


def _gpu(gpu: nvml.Gpu) -> dict[str, Any]:
    return {
        "name": gpu.name,
        "uuid": gpu.uuid,
        "pci_address": gpu.pci_address,
        "memory_mib": gpu.memory_mib,
        "compute_capability": gpu.compute_capability,
        "mode": MODES.get(files.peek(f"{pci.DEVICES}/{gpu.pci_address}/class")[:6], "unknown"),
        "mig_mode": gpu.mig_mode,
        "mig_devices": [
            {"uuid": mig.uuid, "profile": mig.profile, "memory_mib": mig.memory_mib} for mig in gpu.mig_devices
        ],
    }
