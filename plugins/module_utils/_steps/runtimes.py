"""Set up all container runtimes of a node. This is the module _gpu_runtimes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from .._core.errors import Failed, Refused
from .._node.host.lock import converge
from .._node.runtimes import configure, installed, needed, owner, registry, settings
from .._node.runtimes.interface import ManagedRuntime
from .._node.runtimes.k3s.runtime import RancherRuntime, on_node
from .._node.runtimes.snippets import render
from . import podman

Result = dict[str, Any]

ARGUMENTS: dict[str, Any] = {
    "manage": {"type": "list", "elements": "str", "choices": [*sorted(registry.BY_NAME), "none"]},
    "config_path": {"type": "path"},
    "executable": {"type": "path"},
    "enable_cdi": {"type": "bool"},
    "spec_dirs": {"type": "list", "elements": "path"},
    "spec_path": {"type": "path"},
    "cdi_annotations": {"type": "bool", "default": False},
    "default_handler": {"type": "str"},
    "docker_default_runtime": {"type": "str"},
    "restart": {"type": "bool", "default": True},
    "enable_cri": {"type": "bool", "default": False},
    "convert_version_1": {"type": "bool", "default": False},
    "copy_cri_table": {"type": "bool"},
    "take_over": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
    "has_cluster": {"type": "bool", "default": False},
    "machine_config_pool": {"type": "str", "default": "worker"},
    "strict_allocation": {"type": "bool"},
}
# What each runtime's own module takes, besides SHARED.
SHARED = ("bundle", "spec_dirs", "restart", "take_over", "allow_disruption")
CRI = ("handlers", "enable_cdi", "default_handler")
TAKES = {
    "containerd": (*CRI, "config_path", "executable", "enable_cri", "convert_version_1"),
    "k3s": (*CRI, "copy_cri_table"),
    "rke2": (*CRI, "copy_cri_table"),
    "crio": ("default_handler",),
    "docker": ("enable_cdi", "spec_path", "default_runtime"),
}
OF_SNIPPET = (*CRI, "spec_dirs", "take_over", "config_path", "executable", "machine_config_pool", "strict_allocation")


def run(params: dict[str, Any], check: bool) -> Result:
    plan_settings = partial(settings.plan, params)
    stored = converge(plan_settings, check=True)
    results: dict[str, Result] = {}
    try:
        for name, result in _each_runtime(_in_force(params, stored.result["settings"]), check):
            results[name] = result
    except Refused as refusal:
        if not check and (changed := [needed.label(name) for name in results if results[name]["changed"]]):
            raise Failed(f"{refusal} Before that, {' and '.join(changed)} had been set up.") from None
        raise
    # The record comes last, so that settings which cannot work are never stored.
    record = converge(plan_settings, check=check) if stored.steps and not check else stored
    return joined(results, record.report())


def _in_force(params: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments, with what earlier runs chose, and under the names that the runtimes' modules have."""
    annotations = ["cdi.k8s.io/*"] if params["cdi_annotations"] else None
    return {
        **params,
        "config_path": "",
        "executable": "",
        "enable_cdi": None,
        "spec_dirs": None,
        **stored,
        "default_runtime": params["docker_default_runtime"],
        "handlers": [
            {"name": "nvidia", "binary": None},
            {"name": "nvidia-cdi", "binary": None, "container_annotations": annotations},
        ],
    }


def _each_runtime(values: dict[str, Any], check: bool) -> Iterator[tuple[str, Result]]:
    """Set up the runtimes that the user names, or else those that are found. Yield each name with its result.

    A program that owns containerd's config counts wherever containerd does.
    """
    named, found = values["manage"], []
    if not named or "containerd" in named:
        yield "containerd", _configure("containerd", values, check, required=False)
        found = installed.names()
    chosen = list(dict.fromkeys([*named, *(name for name in found if not named or name in owner.LABELS)]))
    has_rancher = False
    for name in chosen:
        runtime = registry.BY_NAME.get(name)
        if name in owner.LABELS:
            yield "snippet", render.run({**{key: values[key] for key in OF_SNIPPET}, "owner": "auto"}, check)
        elif name == "podman":
            yield name, _require_podman(values, name in named)
        elif isinstance(runtime, RancherRuntime):
            # A node runs one of K3s and RKE2, whichever is named.
            if not has_rancher:
                yield name, _configure(name, values, check, required=name in named or values["has_cluster"])
            has_rancher = True
        elif runtime and name != "containerd":
            yield name, _configure(name, values, check, required=name in named)


def _configure(name: str, values: dict[str, Any], check: bool, *, required: bool) -> Result:
    runtime = next(each for each in registry.MANAGED if each.name == name)
    chosen: ManagedRuntime = on_node() if isinstance(runtime, RancherRuntime) else runtime
    params = {key: values[key] for key in (*SHARED, *TAKES[name])}
    return configure.run(chosen, {**params, "required": required}, check)


def _require_podman(values: dict[str, Any], is_named: bool) -> Result:
    result = podman.run({"spec_dirs": values["spec_dirs"]}, True)
    if not result["cdi"] and (is_named or result.get("needed")):
        raise Refused(
            f"{result['reason']} To go on without Podman, name the other runtimes in nvidia_runtime_manage, "
            "or set that to none."
        )
    return result


def joined(results: dict[str, Result], record: Result) -> Result:
    """Return one result for all runtimes. One without handlers, such as Podman, does not count as configured."""
    lists = {
        key: [each for result in (*results.values(), record) for each in result.pop(key, [])]
        for key in ("changes", "diff", "warnings")
    }
    snippet = results.get("snippet", {})
    # A Docker that awaits its restart gives GPUs through its runtimes, so the node can still be verified.
    for_pods = [result for name, result in results.items() if name != "docker"]
    configured = [result for result in for_pods if result.get("configured") and result.get("handlers")]
    return {
        **lists,
        "changed": bool(lists["changes"]),
        "restart_required": any(result.get("restart_required") for result in for_pods),
        "configured": bool(configured),
        "handlers": sorted({name for result in configured for name in result["handlers"]}),
        "runtimes": {name: result for name, result in results.items() if name != "snippet"},
        "snippet": {key: snippet.get(key, "") for key in ("filename", "content")},
    }
