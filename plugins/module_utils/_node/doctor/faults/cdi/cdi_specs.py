"""CDI specs that do not load, are out of date, or are not there."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ....._core import files
from ....._core.finding import DRIVER, ERROR, NOTE, WARNING, Finding, site
from ....boot import units
from ....cdi import schema
from ....cdi.health import Problem, listing
from ....cdi.registry import Registry
from ....gpu import driver_files, nodes, toolkit
from ....runtimes import prepared_claims
from ....runtimes.needed import label
from ... import engines
from ...node import Node
from .. import journal
from . import cdi_kind, strays

REFRESH_UNITS = (toolkit.REFRESH_UNIT, units.BOOT)
MEANINGS = {
    "cdi-stale": "A CDI spec was made for files that have since been replaced.",
    "cdi-hook-missing": "A CDI spec runs a hook that is not there, so containers cannot start.",
    "cdi-incomplete": "A CDI spec lacks a part of the driver.",
    "cdi-nodes-omitted": "A CDI spec was made before all device nodes existed.",
    "cdi-major-drift": "Containers get a device number that the kernel has since assigned differently.",
    "cdi-duplicate": "Two CDI specs in one folder define the same devices, which are therefore unresolvable.",
    "cdi-too-new": "A CDI spec has a newer format than the runtime reads, so its devices are unresolvable.",
    "cdi-unparsable": "A CDI spec does not load, so its devices are unresolvable.",
}
NOT_LOADING = ("cdi-too-new", "cdi-unparsable")
# What a spec's content follows. The loss of one GPU changes nothing in the entries of the others.
BELOW = ("gpu-absent", *DRIVER, "nodes", "mig-no-instances", "layout-drift")


def check(node: Node) -> Iterator[Finding]:
    specs = node.specs()
    for problem in specs.problems:
        yield _missing(node, problem) if problem.id == "cdi-missing" else of_file(node, specs, problem)
    if specs.devices and (unread := strays.forgotten(node)):
        message = "A spec for the GPUs lies where no runtime reads it, so an edit of it has no effect."
        yield Finding("cdi-spec-unread", "cdi", message, unread, "Remove it.", severity=NOTE)
    for note in specs.notes:
        message = "An older CDI spec is overridden by another one."
        yield Finding(note.id, "cdi", message, [note.message], "Remove it.", severity=NOTE)
    for path in sorted(set(specs.devices.values())):
        named = {each["path"] for each in schema.entries(specs.specs[path], "deviceNodes")}
        omits = nodes.MODESET in node.device_nodes() and nodes.MODESET not in named
        if omits and specs.specs[path]["kind"] == schema.GPU_KIND and all(each.path != path for each in specs.problems):
            evidence = [f"{path} lacks {nodes.MODESET}, which the host has, so Vulkan fails in containers."]
            yield Finding(
                "cdi-nodes-omitted", "cdi", MEANINGS["cdi-nodes-omitted"], evidence, "", site(), WARNING, BELOW
            )


def of_file(node: Node, specs: Registry, problem: Problem) -> Finding:
    path = str(problem.path)
    kind = specs.specs.get(path, {}).get("kind")
    is_nvidias = "nvidia" in (kind or os.path.basename(path) + files.peek(path)[:4096]).lower()
    served = any(name.startswith(f"{schema.GPU_KIND}=") for name in specs.devices)
    ours = kind == schema.GPU_KIND or (
        kind is None and is_nvidias and not served and "k8s." not in os.path.basename(path)
    )
    harmless = not is_nvidias or (problem.id in NOT_LOADING and served and "k8s." not in os.path.basename(path))
    evidence = [problem.message]
    if problem.id == "cdi-too-new":
        evidence += [f"{each.name} is {each.version}" for each in node.engines() if each.spec_dirs]
    if ours:
        advice = "That writes one spec that is right, and keeps it so across reboots and driver changes."
    elif kind == f"{prepared_claims.VENDOR}/claim":
        advice = (
            "Delete every pod that has the ResourceClaim whose UID is in this file's name. The DRA driver writes a "
            "claim's spec anew only after that. If no pod has it, remove the file."
        )
    elif node.kubelets():
        advice = "Restart what wrote this file, such as the device plugin's or the toolkit's pod, or remove it."
    else:
        advice = "Run again what wrote this file, or remove it."
    return Finding(
        problem.id,
        "cdi",
        MEANINGS[problem.id],
        evidence,
        advice,
        site() if ours else None,
        WARNING if harmless else ERROR,
        () if problem.id in (*NOT_LOADING, "cdi-duplicate", "cdi-hook-missing") else (*BELOW, *_daemons(specs, path)),
    )


def _daemons(specs: Registry, path: str) -> tuple[str, ...]:
    """Return the findings that would explain a spec which lacks only sockets, since those go with their daemons."""
    mounts = (each["hostPath"] for each in schema.entries(specs.specs[path], "mounts"))
    gone = [each for each in mounts if each.startswith("/") and not os.path.exists(each)]
    return (
        ("fabric", "upgrade-unfinished") if gone and all(each.endswith(driver_files.SOCKETS) for each in gone) else ()
    )


def _missing(node: Node, problem: Problem) -> Finding:
    causes = ("pci", *BELOW, "record-missing", "boot-program-missing", "boot-units-off")
    failed = [name for name in REFRESH_UNITS if (unit := node.unit(name)) and unit["Result"] not in ("", "success")]
    if failed and node.snapshot().gpus:
        logged = [line for name in failed for line in journal.cause(name)]
        evidence = [*logged, problem.message, *(f"{name} failed in this boot" for name in failed), "NVML answers now"]
        message = "There is no CDI spec: making it failed at boot, as when the driver is not yet usable."
        advice = "That waits for the driver, tries again, and ends before the runtimes start."
        return Finding("cdi-boot-race", "cdi", message, evidence, advice, site(), follows=causes)
    cdi_handlers = [name for name, _path, _kind in cdi_kind.in_cdi_mode(node)]
    needed = _is_needed(node, problem, cdi_handlers)
    unread = strays.find(node) if node.serves_containers() else {}
    if unread and not node.settings():
        reader = next((f"{label(each.name)} {each.version}" for each in node.engines() if each.spec_dirs), "A runtime")
        return Finding(
            "cdi-spec-unread",
            "cdi",
            f"{reader} does not read the spec {listing(unread)}, so a request for a GPU is unresolvable.",
            list(unread.values()),
            f"Move it to {node.spec_dirs()[-1]}/nvidia.yaml, or have its folder among those that the runtime reads.",
            severity=ERROR if needed else WARNING,
        )
    return Finding(
        "cdi-missing",
        "cdi",
        f"No CDI spec offers {schema.GPU_KIND}, so a request for it is unresolvable.",
        [problem.message, *unread.values(), f"In CDI mode: {listing(cdi_handlers)}" if cdi_handlers else ""],
        "" if needed else "Nothing that was found on this node depends on one.",
        site(),
        ERROR if needed else NOTE,
        causes,
    )


def _is_needed(node: Node, problem: Problem, cdi_handlers: list[str]) -> bool:
    """The GPU Operator adds a handler for CDI even where nothing uses it."""
    every = {name for engine in node.engines() for name in engine.nvidia_handlers}
    is_default = any(engine.default_handler in cdi_handlers for engine in node.engines())
    if node.settings() or is_default or (cdi_handlers and every <= set(cdi_handlers)):
        return True
    if node.has_gkes_plugin() or (
        "k8s." in str(problem.path) and any("nvidia.com/" in name for name in node.specs().devices)
    ):
        return False
    if [engine.name for engine in node.engines()] == ["podman"]:
        # It has no other way, but comes with many systems that run no GPU containers.
        return bool(problem.path or toolkit.ctk())
    return bool(problem.path or (node.engines() and not every and not engines.has_legacy_hook()))
