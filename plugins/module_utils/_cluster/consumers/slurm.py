"""Render a node's gres.conf, and its parts of slurm.conf and cgroup.conf."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..._core.errors import Refused
from .folder import headed
from .offers import passed_through

FILES = ("gres.conf", "slurm-gres.conf", "slurm-cgroup.conf")


def render(node: str, gpus: Sequence[dict[str, Any]]) -> tuple[dict[str, str], list[str]]:
    """Return the files, and the addresses of the GPUs that the driver says too little about."""
    if not re.fullmatch(r"[\w.-]+", node, re.ASCII):
        raise Refused(f"{node!r} cannot be a Slurm node's name. Set nvidia_consumers_slurm_node_name.")
    own = [gpu for gpu in gpus if not passed_through(gpu)]
    known = sorted(filter(_is_known, own), key=lambda gpu: gpu["minor"])
    silent = [gpu["pci_address"] for gpu in own if not _is_known(gpu)]
    devices = [device for gpu in known for device in _devices(gpu)]
    if not devices:
        return {}, silent
    lines = (
        f"NodeName={node} AutoDetect=off Name=gpu Type={kind} {paths} Flags=nvidia_gpu_env\n" for kind, paths in devices
    )
    gres = ",".join(f"gpu:{kind}:{count}" for kind, count in Counter(kind for kind, _device in devices).items())
    return {
        "gres.conf": headed(
            "".join(lines), "Drain the node before its devices change.", "It needs the lines of slurm-cgroup.conf."
        ),
        "slurm-gres.conf": headed(
            f"GresTypes=gpu\nTaskPlugin=task/cgroup\nNodeName={node} Gres={gres}\n",
            "For slurm.conf: add gpu to GresTypes, task/cgroup to TaskPlugin, and Gres= to the line that the node has.",
        ),
        "slurm-cgroup.conf": headed(
            "ConstrainDevices=yes\n",
            "For cgroup.conf. Without it a job sees every GPU, and CUDA may number them otherwise than Slurm does.",
        ),
    }, silent


def why_unsound(gpus: Sequence[dict[str, Any]], config: dict[str, Any] | None) -> str:
    """Return why jobs would get the wrong devices under the node's Slurm config, or an empty string."""
    if not (config and config["lacks"]):
        return ""
    known = [gpu for gpu in gpus if not passed_through(gpu) and _is_known(gpu)]
    if any(gpu["mig"]["mode"] == "enabled" and gpu["mig"]["devices"] for gpu in known):
        harm = "a job could not tell which MIG device is its own"
    elif len({kind for gpu in known for kind, _paths in _devices(gpu)}) > 1:
        harm = "a job could get another model of GPU than it asked for"
    else:
        return ""
    lacks = " and ".join(f"{line} in {name}" for name, line in config["lacks"].items())
    return f"Slurm's config in {config['folder']} lacks {lacks}, so {harm}."


def absent_files(gpus: Sequence[dict[str, Any]]) -> list[str]:
    """Return the device nodes that MIG instances lack. Making a MIG instance does not make its device nodes."""
    return sorted({path for gpu in gpus for mig in gpu["mig"]["devices"] for path in mig["absent_capabilities"]})


def _is_known(gpu: dict[str, Any]) -> bool:
    told = gpu["minor"] is not None and gpu["name"] and gpu["mig"]["mode"]
    return bool(told) and all(len(mig["capabilities"]) == 2 for mig in gpu["mig"]["devices"])


def _devices(gpu: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the type and the files of each device. A GPU in MIG mode cannot be used whole."""
    path = f"/dev/nvidia{gpu['minor']}"
    if gpu["mig"]["mode"] != "enabled":
        return [(_type(gpu["name"]), f"File={path}")]
    return [
        (_type(mig["profile"] or "mig"), f"MultipleFiles={','.join([path, *mig['capabilities']])}")
        for mig in gpu["mig"]["devices"]
    ]


def _type(name: str) -> str:
    return re.sub(r"[^a-z0-9.-]+", "_", name.lower()).strip("_")
