"""Observe the container runtime behind kubelet, as it runs now."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._core import selinux_labels
from ..cdi import schema
from . import k3s_service, kubelet, oci_runtime
from .containerd import effective
from .crio import effective as crio_effective


@dataclass
class PodRuntime:
    name: str | None = None
    version: str | None = None
    native_cdi: bool = False
    spec_dirs: list[str] = field(default_factory=list)
    handlers: dict[str, str] = field(default_factory=dict)
    """Each name has its binary."""
    default_handler: str = ""
    container_annotations: list[str] = field(default_factory=list)
    """These are those of nvidia-cdi."""
    pod_annotations: list[str] = field(default_factory=list)
    """These are those of every handler that runs NVIDIA's runtime."""
    plugin_annotations: list[str] = field(default_factory=list)
    """These are the container annotations of those handlers."""
    selinux: bool = False
    """SELinux confines its pods."""


def observe(kubelets: list[list[str]]) -> PodRuntime:
    """Return kubelet's runtime. A node may run containerd and CRI-O, and then kubelet's endpoint decides."""
    kubelets = k3s_service.with_its_kubelet(k3s_service.find(), kubelets)
    return (_crio() if kubelet.uses_crio(kubelets) else _containerd() or _crio()) or PodRuntime()


def _crio() -> PodRuntime | None:
    crio = crio_effective.observe()
    if crio is None:
        return None
    handlers = crio.live_handlers or {}
    # CRI-O passes all of a pod's annotations on.
    runtime = PodRuntime("crio", crio.version, True, crio.spec_dirs, handlers, crio.default_handler, ["*"], ["*"])
    # It uses SELinux by default wherever the kernel has it.
    runtime.selinux = selinux_labels.enabled()
    return runtime


def _containerd() -> PodRuntime | None:
    containerd = effective.observe_for_pods()
    if containerd is None or not containerd.cri_enabled:
        return None
    handlers = containerd.live_handlers or {}
    ours = [handler for handler in handlers.values() if oci_runtime.is_nvidia(handler.binary)]
    return PodRuntime(
        name="containerd",
        version=containerd.version,
        native_cdi=bool(containerd.enable_cdi),
        spec_dirs=containerd.spec_dirs or list(schema.SPEC_DIRS),
        handlers={name: handler.binary for name, handler in handlers.items()},
        default_handler=containerd.default_handler,
        container_annotations=handlers["nvidia-cdi"].container_annotations if "nvidia-cdi" in handlers else [],
        pod_annotations=[pattern for handler in ours for pattern in handler.pod_annotations],
        plugin_annotations=[pattern for handler in ours for pattern in handler.container_annotations],
        selinux=containerd.enable_selinux and selinux_labels.enabled(),
    )
