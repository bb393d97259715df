"""Tell whether a node allocates GPUs strictly, so that a pod cannot take one by setting NVIDIA_VISIBLE_DEVICES."""

from __future__ import annotations

from ..._core import commands
from ..gpu import toolkit
from ..host import records
from . import kubelet

# These bring their own kubelet, which may be stopped or yet to start.
DISTRIBUTIONS = ("k3s", "rke2", "k0s", "microk8s")


def has_kubelet() -> bool:
    return kubelet.is_present(kubelet.on_host()) or any(map(commands.which, DISTRIBUTIONS))


def recorded() -> bool | None:
    """Return whether an earlier run made the node strict, or was told not to. None if none has decided."""
    record = records.TOOLKIT_CONFIG.load()
    accepts = record["ours"].get(toolkit.ACCEPT_VARIABLE) if record else None
    return None if accepts is None else not accepts


def wanted(asked: bool | None) -> bool | None:
    """Return whether the node is to be strict. None leaves a node without a kubelet as it is."""
    chosen = recorded() if asked is None else asked
    return (has_kubelet() or None) if chosen is None else chosen
