"""Run the _gpu_openshift module. There the GPU Operator does the work, so the layouts become its settings."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import Refused
from ..._core.yaml_writer import to_yaml
from ..._node.partitions import request, request_values
from ..._node.partitions.request import Entry
from ..._node.runtimes.snippets import machine_config
from ..client import objects
from ..client.kubectl import Object
from ..client.objects import name_of
from ..nodes import labels
from . import config_maps, folder, kubevirt, offers
from .folder import headed
from .offers import MDEV, WHOLE, Offer

FOLDER = "openshift"
OPTIONAL = ("iommu-machineconfig.yaml", "hyperconverged.patch.yaml", "vgpu-configmap.yaml", "mig-configmap.yaml")
POLICY = "clusterpolicy gpu-cluster-policy"
ON = {"enabled": True}
# The driver puts one of these before a type's name, and only a node can tell which.
BRANDS = ("NVIDIA", "GRID")
ONLY_MDEV = (
    f"{kubevirt.NO_VALIDATION} Its device manager cannot make such vGPUs either. "
    "Check that the nodes have /sys/class/mdev_bus once the vGPU manager runs."
)


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    wanted, warnings = render(params)
    paths = {f"{FOLDER}/{name}": text for name, text in wanted.items()}
    plan = folder.plan(os.path.abspath(params["output_dir"]), paths, [f"{FOLDER}/{name}" for name in OPTIONAL])
    plan.warnings += warnings
    if not check:
        plan.apply()
    return plan.report()


def render(params: dict[str, Any]) -> tuple[dict[str, str], list[str]]:
    """Return text by file name, and warnings."""
    vgpu = request.vgpu_entries(params["vgpu_layout"], params["vgpu_config"], params["vgpu_config_name"])
    mig = request.mig_entries(params["mig_layout"], params["mig_config"], params["mig_config_name"])
    workload = _workload(params, vgpu, mig)
    namespace = objects.check_name(params["namespace"], "a namespace")
    found: dict[str, str] = {}
    warnings: list[str] = []
    spec: Object = {}
    node_labels = {labels.WORKLOAD: workload}

    def config_map(kind: request.Kind, entries: Sequence[Entry]) -> str:
        item, remarks = config_maps.render(kind, entries, namespace)
        name = f"{kind.title.lower()}-configmap.yaml"
        found[name] = headed(
            to_yaml(item), "Apply this before the ClusterPolicy's patch:", command=f"oc apply -f {name}"
        )
        node_labels[f"nvidia.com/{kind.title.lower()}.config"] = config_maps.CONFIG
        warnings.extend(remarks)
        return name_of(item)

    if workload == labels.CONTAINER:
        spec["migManager"] = {**ON, "config": {"name": config_map(request.MIG, mig)}}
        spec["mig"] = {"strategy": "mixed"}
    else:
        spec.update(sandboxWorkloads=ON, sandboxDevicePlugin=ON)
        found["iommu-machineconfig.yaml"] = machine_config.iommu(params["pool"]).content
        permitted = _permitted(vgpu, offers.parse_names(params["resource_names"] or {}), workload)
        if permitted.mediated or permitted.pci:
            found.update(kubevirt.hyperconverged_file(permitted, None))
        warnings += permitted.warnings
    if workload == labels.PASSTHROUGH:
        spec["vfioManager"] = ON
    if workload == labels.VGPU:
        config = {"name": config_map(request.VGPU, vgpu), "default": config_maps.CONFIG}
        spec["vgpuDeviceManager"] = {**ON, "config": config}
        spec["vgpuManager"] = {**ON, **_image(params["vgpu_manager_image"])}
        warnings += [ONLY_MDEV, f"{kubevirt.DELETES} hyperconverged.patch.yaml sets it."]
        if not params["vgpu_manager_image"]:
            warnings.append(
                "The patch names no image for the vGPU manager, and NVIDIA publishes none. Unless the ClusterPolicy "
                "has yours already, set nvidia_consumers_openshift_vgpu_manager_image."
            )
        if mig:
            warnings.append("The MIG layout is left out: the device manager makes the instances that its vGPUs need.")
    found["clusterpolicy.patch.yaml"] = headed(
        to_yaml({"spec": spec}),
        "The Operator then sets up the labelled nodes anew, so stop what uses their GPUs first.",
        command=f"oc patch {POLICY} --type=merge --patch-file=clusterpolicy.patch.yaml",
    )
    found["node-labels.sh"] = _label_script(params["nodes"], node_labels)
    return found, warnings


def _workload(params: dict[str, Any], vgpu: Sequence[Entry], mig: Sequence[Entry]) -> str:
    asked = params["workload"]
    chosen = params["vfio_gpus"] not in (None, "", [])
    if chosen and (asked != labels.PASSTHROUGH or request_values.gpus(params["vfio_gpus"]) is not None):
        raise Refused(
            "The GPU Operator passes through all GPUs of a node or none, so nvidia_vfio_gpus cannot choose. "
            "Unset it. For all of them, set gpu_workload to vm-passthrough."
        )
    if asked == labels.PASSTHROUGH:
        if vgpu or mig:
            raise Refused("With vm-passthrough GPUs go to machines whole, so they can have no vGPU or MIG layout.")
        return labels.PASSTHROUGH
    if vgpu and asked == labels.CONTAINER:
        raise Refused("A vGPU layout is given, but gpu_workload is container. Set it to vm-vgpu.")
    if vgpu:
        return labels.VGPU
    if mig and asked != labels.VGPU:
        return labels.CONTAINER
    raise Refused(
        "There is nothing to render. Set nvidia_vgpu_layout or nvidia_vgpu_config_file for vGPUs, "
        "nvidia_mig_layout or nvidia_mig_config_file for containers, or gpu_workload to vm-passthrough."
    )


def _permitted(vgpu: Sequence[Entry], names: Mapping[str, str], workload: str) -> kubevirt.Permitted:
    found = [Offer(WHOLE, key, "") for key in names if re.fullmatch("[0-9a-f]{4}", key)]
    for written in (name for entry in vgpu for name in entry.counts):
        name, brand = config_maps.type_name(written), config_maps.words(written)[0]
        # A suffix such as GFX may be part of the type's name, or only choose the MIG profile.
        backed = config_maps.MIG_BACKED.fullmatch(name)
        found += [
            Offer(MDEV, "", f"{prefix} {each}")
            for prefix in ([brand] if brand in BRANDS else BRANDS)
            for each in (name, backed[1] if backed else name)
        ]
    permitted = kubevirt.permit(found, names, external=True)
    permitted.warnings += offers.unused(names, found)
    if workload == labels.PASSTHROUGH and not permitted.pci:
        permitted.warnings.append(
            "No GPU is permitted to machines, as no model is known. Put each one's PCI device id and the resource that "
            'its nodes offer in nvidia_consumers_resource_names, such as {"2236": nvidia.com/GA102GL_A10}.'
        )
    return permitted


def _image(image: str | None) -> Object:
    if not image:
        return {}
    parts = re.fullmatch(r"(?P<repository>\S+)/(?P<image>[^\s/:@]+)[:@](?P<version>sha256:\w+|[\w.-]+)", image.strip())
    if not parts:
        raise Refused(f"{image!r} is not an image such as registry.example.com/nvidia/vgpu-manager:580.82.07.")
    return parts.groupdict()


def _label_script(nodes: Sequence[str], wanted: Mapping[str, str]) -> str:
    names = [name.strip() for name in nodes]
    for name in names:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
            raise Refused(f"{name!r} cannot be a node's name: use lower-case letters, digits, hyphens and dots.")
    pairs = shlex.join(f"{key}={value}" for key, value in wanted.items())
    note = "Run it with sh." if names else "Run it with sh, and the nodes' names as arguments."
    return headed(" ".join(["oc label --overwrite node", *names, '"$@"', pairs]) + "\n", note)
