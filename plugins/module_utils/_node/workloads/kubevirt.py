"""Refuse to make mdevs that KubeVirt's virt-handler would delete."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.errors import Refused
from ..._core.names import ANY_MDEV_TYPE, KUBEVIRT_MDEV_GATE
from ..host import processes
from ..partitions.model import VENDOR_VFIO, Card, Layout
from ..runtimes import kubelet

SET_GATE = (
    f"Add {KUBEVIRT_MDEV_GATE} to spec.configuration.developerConfiguration.featureGates of the KubeVirt object, or "
    "set spec.featureGates.disableMDevConfiguration in the HyperConverged one"
)


def refuse_losses(card: Card, target: Layout, recorded: Layout, spared: Sequence[str] | None) -> None:
    """Raise Refused for such a layout. KubeVirt leaves the types `spared` alone; None means that is not known."""
    # Before its functions are up, a GPU does not tell its interface.
    if card.interface == VENDOR_VFIO:
        return
    new = {vgpu.type for vgpu in target.vgpus or () if not any(each.satisfies(vgpu) for each in card.vgpus)}
    if spared is None:
        # Each boot makes the recorded types anyway, and an upgrade has to bring them back.
        lost = sorted(new - {vgpu.type for vgpu in recorded.vgpus or ()})
        if lost and _has_virt_handler():
            raise Refused(
                f"KubeVirt runs on this node, and would delete the {', '.join(lost)} vGPUs of {card} unless it is "
                f"told to leave mdevs alone. No vGPU was changed. {SET_GATE}. Then name the cluster with "
                "gpu_kubeconfig, so that this can be read, or set nvidia_vgpu_kubevirt_has_gate=true."
            )
        return
    safe = {kind.name for kind in card.types if ANY_MDEV_TYPE in spared or kind.full_name.replace(" ", "_") in spared}
    if (lost := sorted(new - safe)) and (_has_virt_handler() or kubelet.is_present(kubelet.on_host())):
        raise Refused(
            f"The cluster's KubeVirt deletes mdevs that it did not make, so it would delete the {', '.join(lost)} "
            f"vGPUs of {card}. No vGPU was changed. {SET_GATE}, and run again. From KubeVirt 1.8 on, "
            "mediatedDevicesConfiguration.enabled must not be true either."
        )


def _has_virt_handler() -> bool:
    return any(process.name == "virt-handler" for process in processes.running())
