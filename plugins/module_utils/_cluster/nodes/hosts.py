"""Match the inventory's hosts with the cluster's nodes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._core import versions
from ..._core.errors import Refused
from ..client.kubectl import Object
from ..client.objects import dig, name_of


@dataclass(frozen=True)
class Host:
    name: str
    node_name: str | None
    info: dict[str, Any]
    """This is what kubernetes_node_info returned."""
    labels: dict[str, Any] | None
    taints: list[Any] | None
    """None keeps those of an earlier run, as it does for `labels`."""
    planned: dict[str, Any] = field(default_factory=dict)
    """This is what the roles before this one would change, in a check."""

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Host:
        info = entry["info"]
        if not {"names", "boot_id", "kubelet", "gpus", "runtime"} <= set(info):
            raise Refused(f"The info of {entry['host']} is not the `node` that kubernetes_node_info returns.")
        labels, taints, planned = entry.get("labels"), entry.get("taints"), entry.get("planned") or {}
        return cls(entry["host"], entry.get("name") or None, info, labels, taints, planned)

    def as_planned(self) -> Host:
        """Return the host with the toolkit and the MIG layout that it is about to get."""
        layouts = {gpu["pci_address"]: gpu for gpu in self.planned.get("mig") or []}
        gpus = [_partitioned(gpu, layouts.get(gpu.get("pci_address"))) for gpu in self.info["gpus"]]
        toolkit = versions.find(self.planned.get("toolkit_version") or "") or self.info.get("toolkit_version")
        return replace(self, info={**self.info, "gpus": gpus, "toolkit_version": toolkit})

    @property
    def likely_name(self) -> str:
        return self.node_name or str(self.info["names"][0])


def _partitioned(gpu: dict[str, Any], layout: dict[str, Any] | None) -> dict[str, Any]:
    """Return a GPU with a planned layout. An instance that does not exist yet has the memory that its name gives."""
    if layout is None:
        return gpu
    sizes = {mig["profile"]: mig["memory_mib"] for mig in gpu["mig_devices"]}
    names = [name for instance in layout["instances"] for name in instance["devices"]]
    present = Counter(mig["profile"] for mig in gpu["mig_devices"])
    if layout["mig_mode"] == gpu["mig_mode"] and Counter(names) == present:
        return gpu
    devices = [{"profile": name, "memory_mib": sizes.get(name) or _named_mib(name)} for name in names]
    return {**gpu, "mig_mode": layout["mig_mode"], "mig_devices": devices}


def _named_mib(profile: str) -> int:
    size = re.search(r"(\d+)gb", profile)
    return int(size[1]) * 1024 if size else 0


def match(hosts: Sequence[Host], nodes: Sequence[Object]) -> tuple[dict[str, Host], list[str]]:
    """Return hosts by node name, and a warning for those that are in no cluster."""
    matched: dict[str, Host] = {}
    outside = []
    for host in hosts:
        name = _find(host, nodes)
        if name is None and not host.info["kubelet"] and not host.node_name:
            outside.append(host.name)
        elif name is None:
            raise Refused(
                f"The cluster has no node for {host.name}: none is named {host.likely_name}"
                f"{'' if host.node_name else ' or has its boot id'}. Check the context, or set gpu_kube_node_name."
            )
        else:
            _claim(matched, name, host)
    if hosts and not matched:
        raise Refused(f"None of the hosts is a node of the cluster: no kubelet runs on {listing(outside)}.")
    return matched, [f"No kubelet runs on {listing(outside)}, so the cluster's part leaves it out."] if outside else []


def node_of(host: Host, nodes: Sequence[Object]) -> Object:
    name = next(iter(match([host], nodes)[0]))
    return next(node for node in nodes if name_of(node) == name)


def guess(hosts: Sequence[Host]) -> dict[str, Host]:
    """Return hosts by node name, where there is no cluster to ask."""
    matched: dict[str, Host] = {}
    for host in hosts:
        _claim(matched, host.likely_name, host)
    return matched


def _claim(matched: dict[str, Host], name: str, host: Host) -> None:
    if matched.setdefault(name, host) is not host:
        raise Refused(f"{matched[name].name} and {host.name} are both the node {name}. Set gpu_kube_node_name.")


def _find(host: Host, nodes: Sequence[Object]) -> str | None:
    names = [name_of(node) for node in nodes]
    if host.node_name:
        return host.node_name if host.node_name in names else None
    # Nodes that are containers on one machine share its boot id.
    booted = [name_of(node) for node in nodes if dig(node, "status", "nodeInfo", "bootID") == host.info["boot_id"]]
    if len(booted) == 1:
        return booted[0]
    if not host.info["kubelet"]:
        return None
    return next((name for name in [*host.info["names"], host.name.lower()] if name in (booted or names)), None)


def listing(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def grouped(problems: Iterable[tuple[str, str | None]]) -> list[str]:
    """Turn pairs of a host and its problem, if it has one, into a phrase for each problem that lists its hosts."""
    found: dict[str, list[str]] = {}
    for name, problem in problems:
        if problem:
            found.setdefault(problem, []).append(name)
    return [f"{listing(names)}: {problem}" for problem, names in found.items()]
