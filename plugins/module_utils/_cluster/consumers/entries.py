"""Read the entries of the modules' `nodes`: each host's workload, and what keeps its devices from machines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.errors import Refused
from ..nodes import labels
from ..nodes.hosts import grouped
from . import kubevirt, offers

VENDOR_VFIO = f"the vGPUs use vendor VFIO. {kubevirt.NO_VALIDATION} {kubevirt.NEEDS_VERSION}"
NO_VGPU = "there is no vGPU, so the GPU Operator's validator would wait for ever. Set nvidia_vgpu_layout."
NO_PLUGIN = (
    "the GPU Operator's plugin offers whole GPUs only on a vm-passthrough node that passes all of its GPUs through, "
    "or beside mdevs. Set nvidia_consumers_device_plugin to kubevirt."
)
VARIANT_DRIVER = (
    "KubeVirt itself offers only GPUs that are bound to vfio-pci, not to a variant of it. "
    "Set nvidia_consumers_device_plugin to operator."
)


def described(entry: dict[str, Any]) -> dict[str, Any]:
    if not {"hostname", "workload", "devices", "pci_names"} <= set(entry["gpus"]):
        raise Refused(f"The gpus of {entry['host']} are not the `node` that gpu_consumers_info returns.")
    return dict(entry["gpus"])


def workload_of(entry: dict[str, Any]) -> str:
    had = described(entry)["workload"]
    return str(had if entry.get("workload") in (None, "auto") else entry["workload"])


def warnings(entries: Sequence[dict[str, Any]], operator: bool) -> list[str]:
    """Warn of devices that would not reach a machine through KubeVirt. `operator` is whether its plugin is to serve."""
    return grouped((entry["host"], problem) for entry in entries for problem in _problems(entry, operator))


def _problems(entry: dict[str, Any], operator: bool) -> Iterator[str]:
    workload, gpus = workload_of(entry), entry["gpus"]["devices"]
    kinds = {offer.kind for offer in offers.of_host(entry["gpus"])}
    whole = [gpu for gpu in gpus if offers.passed_through(gpu)]
    # The plugin starts only on a node for machines, and only once the validator has passed there.
    starts = {labels.VGPU: offers.MDEV in kinds, labels.PASSTHROUGH: whole == gpus}.get(workload)
    if offers.VENDOR_VFIO in kinds:
        yield VENDOR_VFIO
    if operator and workload == labels.VGPU and kinds <= {offers.WHOLE} and not offers.undescribed(entry["gpus"]):
        yield NO_VGPU
    if operator and whole and not starts:
        yield NO_PLUGIN
    if not operator and any(gpu["driver"] != "vfio-pci" for gpu in whole):
        yield VARIANT_DRIVER
