"""Compute node labels, under the names and with the values of NVIDIA's GPU feature discovery."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..._core import versions
from ..client.kubectl import Object
from ..client.objects import labels_of
from .sharing import CONFIG_KEYS, GPU, Sharing

PRESENT = f"{GPU}.present"
MPS = "nvidia.com/mps.capable"
WORKLOAD = f"{GPU}.workload.config"
CONTAINER, VGPU, PASSTHROUGH = "container", "vm-vgpu", "vm-passthrough"
FOR_MACHINES = (VGPU, PASSTHROUGH)
# The labels that `discover` can give.
DESCRIBING = re.compile(r"nvidia\.com/(gpu\.(?!deploy|workload).+|cuda\..+|mig-.+|mig\.strategy|(mig|mps)\.capable)")
# Each family's compute capabilities run from its entry to the next one.
FAMILIES = (
    ((0,), "undefined"),
    ((3,), "kepler"),
    ((5,), "maxwell"),
    ((6,), "pascal"),
    ((7,), "volta"),
    ((7, 5), "turing"),
    ((8,), "ampere"),
    ((8, 9), "ada-lovelace"),
    ((9,), "hopper"),
    ((10,), "blackwell"),
    ((13,), "rubin"),
    ((14,), "undefined"),
)


def is_for_machines(node: Object) -> bool:
    """Return what its label says. Its resources cannot tell, as kubelet keeps those of a lost plugin for 5 minutes."""
    return labels_of(node).get(WORKLOAD) in FOR_MACHINES


def discover(info: dict[str, Any], sharing: Sharing) -> dict[str, str]:
    """Return the labels of a node's GPUs. Labels have room for one model, so they describe the node's commonest."""
    gpus = info["gpus"]
    if not gpus:
        return {}
    model, count = Counter(gpu["name"] for gpu in gpus).most_common(1)[0]
    gpu = next(gpu for gpu in gpus if gpu["name"] == model)
    modes = {gpu["mode"] for gpu in gpus}
    found = {
        PRESENT: "true",
        f"{GPU}.machine": value(info["machine"]),
        f"{GPU}.mode": modes.pop() if len(modes) == 1 else "unknown",
        "nvidia.com/mig.capable": any(gpu["mig_mode"] != "unsupported" for gpu in gpus),
        MPS: sharing.method == "mps",
        **of_driver(info),
        **_architecture(gpu["compute_capability"]),
        **_resource(GPU, model, count, gpu["memory_mib"], sharing),
        **_mig(gpus, sharing),
    }
    return {key: text(each) for key, each in found.items() if each is not None}


def sharing(found: Mapping[str, str]) -> Sharing | None:
    """Return the sharing that `discover` described with these labels, if the GPUs are shared."""
    method, replicas = found.get(f"{GPU}.sharing-strategy"), found.get(f"{GPU}.replicas", "")
    if method not in CONFIG_KEYS or not replicas.isdigit():
        return None
    return Sharing(str(method), int(replicas), not found.get(f"{GPU}.product", "").endswith("-SHARED"))


def of_driver(info: dict[str, Any]) -> dict[str, str]:
    return {
        **_version("driver", info["driver_version"], ("major", "minor", "revision")),
        **_version("runtime", info["cuda_version"], ("major", "minor")),
    }


def text(scalar: object) -> str:
    """Return a value as a label or a taint has it."""
    return str(scalar).lower() if isinstance(scalar, bool) else "" if scalar is None else str(scalar)


def value(words: str) -> str:
    return "-".join(re.sub(r"[^-\w. ]", "", words, flags=re.ASCII).split())[:63].strip("-_.")


def _version(kind: str, version: str | None, names: tuple[str, ...]) -> dict[str, str]:
    parts = {"full": version, **dict(zip(names, [*version.split("."), ""]))} if version else {}
    return {f"nvidia.com/cuda.{kind}-version.{name}": part for name, part in parts.items()}


def _architecture(capability: str | None) -> dict[str, object]:
    if not capability:
        return {}
    major, minor = versions.key(capability)
    family = [name for first, name in FAMILIES if first <= (major, minor)][-1]
    return {f"{GPU}.family": family, f"{GPU}.compute.major": major, f"{GPU}.compute.minor": minor}


def _resource(resource: str, product: str, count: int, memory: int | None, sharing: Sharing) -> dict[str, object]:
    return {
        f"{resource}.product": value(f"{product} SHARED" if sharing.on and not sharing.rename else product),
        f"{resource}.count": count,
        f"{resource}.memory": memory,
        f"{resource}.replicas": sharing.replicas if sharing.on else 1,
        f"{resource}.sharing-strategy": sharing.method,
    }


def _mig(gpus: list[dict[str, Any]], sharing: Sharing) -> dict[str, object]:
    if sharing.mig_strategy == "none":
        return {}
    found: dict[str, object] = {"nvidia.com/mig.strategy": sharing.mig_strategy}
    instances = [(gpu["name"], mig) for gpu in gpus for mig in gpu["mig_devices"] if mig["profile"]]
    counts = Counter(mig["profile"] for _model, mig in instances)
    for model, mig in instances:
        profile = mig["profile"]
        product = f"{model} MIG {profile.replace('+', '.')}"
        found.update(_resource(sharing.resource(profile), product, counts[profile], mig["memory_mib"], sharing))
    return found
