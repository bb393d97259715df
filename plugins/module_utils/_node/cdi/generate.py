"""Choose a generator, and accept its spec only if a container could use it."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ..._core.errors import Failed, GpuError
from ..gpu import roots, toolkit
from ..gpu.nvml import Snapshot
from . import ctk, devices, health, link_targets, native, schema
from .schema import Spec
from .settings import Settings


@dataclass(frozen=True)
class Generated:
    spec: Spec
    generator: str
    warnings: list[str]


def generate(settings: Settings, snapshot: Snapshot) -> Generated:
    root = roots.find(settings.driver_root)
    dev_root = os.path.normpath(settings.dev_root or root.dev_root)
    if not snapshot.gpus or not snapshot.driver_version:
        raise Failed(snapshot.error or "The driver is loaded but has found no GPU.")
    if settings.management:
        wanted = {"all": native.management_nodes(dev_root)}
    else:
        wanted = devices.node_paths(snapshot.gpus, settings.name_strategies, dev_root)
    if not wanted["all"]:
        raise Failed("There is no device to offer: every GPU is in MIG mode without instances, or has no node.")

    warnings = [f"{snapshot.error} The spec offers the GPUs that answer."] if snapshot.error else []
    generator = settings.generator
    if generator == "auto":
        # One GPU that does not answer makes nvidia-ctk fail or hang for all of them.
        generator = "nvidia-ctk" if toolkit.ctk() and not snapshot.error else "native"
    if generator == "native":
        body = native.generate(root, dev_root, snapshot.driver_version, wanted, settings.management)
    else:
        body = ctk.generate(settings, root, dev_root, snapshot.driver_version, wanted)
    if not settings.management:
        # A device must have an edit, so this one repeats a variable that the spec sets for every device.
        body["devices"].append({"name": schema.NO_GPU, "containerEdits": {"env": ["NVIDIA_VISIBLE_DEVICES=void"]}})
    header = {"cdiVersion": settings.cdi_version, "kind": settings.kind}
    spec = {**header, **body, **header}
    link_targets.add(spec)
    _accept(spec)
    return Generated(spec, generator, warnings)


def _accept(spec: Spec) -> None:
    try:
        schema.validate(spec)
    except GpuError as error:
        raise Failed(f"No runtime would load the new spec: {error}.") from error
    problems = health.problems(spec, "The new spec")
    if problems:
        about_nodes = any("/dev/" in problem.message for problem in problems)
        advice = " The nvidia_cdi role and `gpu-node apply` load the modules and make the nodes." if about_nodes else ""
        raise Failed(" ".join(problem.message for problem in problems) + advice)
