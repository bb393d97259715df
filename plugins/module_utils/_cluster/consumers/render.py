"""One run of the _gpu_consumers module.

Each host leaves a record in the folder, and the cluster's files are made from all records. So a run on some hosts does
not drop the devices of the others.
"""

from __future__ import annotations

import json
import os
import shlex
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from ..._core import files
from ..._core.errors import GpuError
from ..._core.yaml_writer import to_yaml
from ..device_plugin import charts
from ..nodes import labels
from ..nodes.hosts import Host, listing
from . import choices, entries, folder, kubevirt, libvirt, offers, slurm
from .offers import MDEV, VENDOR_VFIO, WHOLE, Offer

RECORD = "host.json"
FORMAT = 1


@dataclass(frozen=True)
class Record:
    node: str | None
    """None for a host that is in no cluster."""
    workload: str
    offers: list[Offer]


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    root, cluster = os.path.abspath(params["output_dir"]), params["cluster"] or {}
    _refuse_unsound_slurm(params["nodes"])
    chosen = choices.load(root).updated(params)
    names = chosen.resource_names
    wanted = {} if chosen == choices.Choices() else {choices.FILE: chosen.render()}
    records, warnings, swept = {}, [], [choices.FILE, *(f"cluster/{file}" for file in kubevirt.FILES)]
    for entry in params["nodes"]:
        host, gpus = Host.of(entry), entries.described(entry)["devices"]
        name = quote(host.name, safe="").replace("..", "%2E%2E")
        node = host.likely_name if host.node_name or host.info["kubelet"] else None
        node = cluster.get("node_names", {}).get(host.name, node)
        offered = offers.of_host(entry["gpus"])
        if unknown := offers.undescribed(entry["gpus"]):
            earlier = _load(f"{root}/hosts/{name}/{RECORD}")
            offered = sorted({*offered, *(earlier.offers if earlier else ())})
            warnings.append(
                f"{host.name}: the driver does not describe the vGPUs of {listing(unknown)}, so the files may lack "
                "them. What earlier runs wrote is kept. The playbook doctor names the cause."
            )
        else:
            swept += [f"hosts/{name}/libvirt/{pattern}" for pattern in libvirt.FILES]
        record = records[name] = Record(node, entries.workload_of(entry), offered)
        own = {RECORD: json.dumps({"note": folder.MARK, "format": FORMAT, **asdict(record)}, indent=2) + "\n"}
        own.update({f"libvirt/{file}": text for file, text in libvirt.render(gpus).items()})
        if record.workload == labels.CONTAINER:
            gres, silent = slurm.render(chosen.slurm_names.get(host.name) or entry["gpus"]["hostname"], gpus)
            own.update(gres)
            if silent:
                warnings.append(f"{host.name}: gres.conf lacks {listing(silent)}, which the driver does not describe.")
            if absent := slurm.absent_files(gpus):
                lack = (
                    f"{host.name}: slurmd will not start with this gres.conf until the node has {listing(absent)}. "
                    "The role nvidia_cdi makes them, now and at every boot."
                )
                if entry["gpus"].get("slurm"):
                    raise GpuError(f"{lack} No file was written.")
                warnings.append(lack)
        wanted.update({f"hosts/{name}/{file}": text for file, text in own.items()})
        swept += [f"hosts/{name}/{file}" for file in slurm.FILES]
    for name in files.listdir(f"{root}/hosts"):
        if name not in records and (stored := _load(f"{root}/hosts/{name}/{RECORD}")):
            records[name] = stored
    records = dict(sorted(records.items()))

    every = sorted({offer for record in records.values() for offer in record.offers})
    external = (chosen.device_plugin or cluster.get("device_plugin", "operator")) == "operator"
    permitted = kubevirt.permit(every, names, external)
    shared = {**_values(records, external), **_labels(records)}
    virt, converged = cluster.get("kubevirt"), cluster.get("hyperconverged")
    # A HyperConverged resource owns the KubeVirt one, and undoes any patch to it.
    if every and not converged:
        shared.update(kubevirt.kubevirt_files(permitted, virt))
    if every and (converged or not virt):
        shared.update(kubevirt.hyperconverged_file(permitted, converged))
    wanted.update({f"cluster/{file}": text for file, text in shared.items()})

    plan = folder.plan(root, wanted, swept)
    plan.warnings += [*warnings, *dict.fromkeys(permitted.warnings), *offers.unused(names, every)]
    if not cluster:
        # Where there is a cluster, the module that looked at it has warned.
        plan.warnings += entries.warnings(params["nodes"], external)
        if any(offer.kind == MDEV for offer in every):
            plan.warnings.append(f"{kubevirt.DELETES} The patches in {root}/cluster set it.")
    plan.result["resources"] = permitted.resources
    if not check:
        plan.apply()
    return plan.report()


def _refuse_unsound_slurm(nodes: list[dict[str, Any]]) -> None:
    found: dict[str, list[str]] = {}
    for entry in nodes:
        if entries.workload_of(entry) == labels.CONTAINER and (
            problem := slurm.why_unsound(entry["gpus"]["devices"], entry["gpus"].get("slurm"))
        ):
            found.setdefault(problem, []).append(entry["host"])
    if found:
        problems = " ".join(f"{listing(names)}: {problem}" for problem, names in found.items())
        raise GpuError(f"{problems} No file was written. Add that, restart Slurm's daemons, and run again.")


def _load(path: str) -> Record | None:
    data = files.read_bytes(path)
    if data is None:
        return None
    try:
        stored = json.loads(data)
        record = Record(stored["node"], stored["workload"], [Offer(**offer) for offer in stored["offers"]])
        texts = [record.node or "", *(value for offer in record.offers for value in asdict(offer).values())]
        if (
            stored["format"] == FORMAT
            and record.workload in (labels.CONTAINER, *labels.FOR_MACHINES)
            and all(isinstance(text, str) for text in texts)
            and all(offer.kind in (MDEV, VENDOR_VFIO, WHOLE) for offer in record.offers)
        ):
            return record
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise GpuError(f"{path} is not a record of format {FORMAT}. Remove it, and run again with that host.")


def _values(records: dict[str, Record], external: bool) -> dict[str, str]:
    values: charts.Values = {part: {"enabled": False} for part in ("driver", "toolkit", "migManager")}
    if any(record.workload != labels.CONTAINER for record in records.values()):
        values.update(charts.sandbox_values(device_plugin=external))
    note = (
        "Add these to the GPU Operator's Helm values, so that it leaves drivers, partitions and bindings alone. "
        "They hold for all GPU nodes of the cluster: one whose driver the Operator runs would lose it."
    )
    return {"gpu-operator.values.yaml": folder.headed(to_yaml(values), note)}


def _labels(records: dict[str, Record]) -> dict[str, str]:
    lines = (
        shlex.join(["kubectl", "label", "--overwrite", "node", record.node, f"{labels.WORKLOAD}={record.workload}"])
        if record.node
        else f"# No kubelet runs on {name}, whose workload is {record.workload}."
        for name, record in records.items()
    )
    note = "Give the GPU Operator its values first, or it acts on these labels with its own managers."
    return {"node-labels.sh": folder.headed("".join(f"{line}\n" for line in ["set -e", *lines]), note)}
