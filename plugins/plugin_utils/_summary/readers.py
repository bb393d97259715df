"""Read the outcome of each playbook from the variables that it has left on a host."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sized
from dataclasses import replace
from itertools import takewhile
from typing import Any

from .. import _site
from .._report import fleet
from . import figures, outcome
from .outcome import FAILED, NOT_PLANNED, NOT_REACHED, NOT_TESTED, UNREACHABLE, WOULD_CHANGE, Outcome
from .steps import listed

Variables = Mapping[str, Any]

# The result that tells of each layer, in the order of the work.
SITE_RESULTS = {
    "workload": "_gpu_workload_result",
    "IOMMU": "_gpu_iommu_result",
    "passthrough": "nvidia_vfio_result",
    "vGPU": "nvidia_vgpu_result",
    "driver": "nvidia_driver_result",
    "images": "_gpu_images_result",
    "toolkit": "nvidia_toolkit_result",
    "MIG": "nvidia_mig_result",
    "CDI": "nvidia_cdi_result",
    "runtimes": "nvidia_runtime_result",
    "GPU settings": "nvidia_settings_result",
    "IMEX": "nvidia_imex_result",
    "health check": "nvidia_health_result",
    "strict allocation": "_gpu_strict_result",
    "gres.conf": "nvidia_consumers_slurm_result",
    "DRA link": "_nvidia_kubernetes_link",
}
SITE_CHECKS = ("nvidia_verify_result", "nvidia_imex_result", "_nvidia_verify_own_pods")
CLUSTER_RESULTS = {
    "site": {"consumers": "nvidia_consumers_result", "Kubernetes": "nvidia_kubernetes_result"},
    "uninstall": {"Kubernetes": "_nvidia_uninstall_in_cluster"},
}
CHANGING = ("site", "upgrade", "repair", "gke_cos")
POOL_DRIVERS = {"installer": "from Google's installer, which the pool's set-up runs", "external": "installed by others"}
STOPPED = "The roll stopped at a failure on another node, before this node's turn. Fix that and run again."
NO_CLUSTER = "The roll stopped at a failure on another node, so the cluster was not set up."
NO_IMEX = "The roll stopped at a failure on another node, so IMEX was neither set up nor checked."
BEGAN_LATER = (
    "The run began after the task that plans the node, as with --start-at-task, and every later task needs that plan. "
    "Nothing was changed. Run the whole playbook, which passes over what is done."
)


def read(playbook: str, variables: Variables, check: bool) -> Outcome:
    """Return a host's outcome. A failure that the playbook has held back decides the verdict."""
    found = READERS[playbook](variables, check)
    found = replace(found, tells_changes=playbook in CHANGING and bool(found.has) and not check)
    failure = variables.get("_gpu_failure")
    if not failure or (playbook == "doctor" and found.verdict in fleet.FAILING["warning"]):
        return found
    verdict = UNREACHABLE if failure["lost"] else NOT_TESTED if found.verdict == NOT_TESTED else FAILED
    return replace(found, verdict=verdict, cause=failure["cause"], changes=() if check else found.changes)


def of_cluster(playbook: str, variables: Variables, check: bool) -> Outcome | None:
    """Return what a host has done for all the nodes of its cluster, if it is the one that acts for them."""
    changes = _changes(variables, CLUSTER_RESULTS.get(playbook, {}))
    result = variables.get("nvidia_kubernetes_result", {}) if playbook == "site" else {}
    has = []
    if result.get("strategy"):
        needs = f"runtimeClassName: {result['runtime_class']}" if result["runtime_class"] else "no runtime class"
        has = [("Pods", f"get GPUs by the strategy {result['strategy']}, and need {needs}")]
    if on_dra := result.get("dra_nodes"):
        has.append(("DRA", f"pods get GPUs by claims on {len(on_dra)} of {len(result['node_names'])} nodes"))
    verdict = _by_changes(changes, check, idle="up to date", done="changed")
    return Outcome(verdict, tuple(has), changes) if has or changes else None


def _has(variables: Variables) -> tuple[tuple[str, str], ...]:
    return outcome.parts(variables.get("_gpu_described", {}).get("node") or variables.get("_gpu_plan", {}).get("node"))


def _changes(variables: Variables, results: Mapping[str, str]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    told = {layer: variables.get(name, {}) for layer, name in results.items()}
    changed = {layer: tuple(result.get("changes", ())) for layer, result in told.items() if result.get("changed")}
    return tuple((layer, steps) for layer, steps in changed.items() if steps)


def _by_changes(changes: Sized, check: bool, *, idle: str, done: str) -> str:
    """Return the verdict on work that nothing verifies."""
    if not changes:
        return idle
    return WOULD_CHANGE if check else done


def _verification(variables: Variables, *names: str) -> str:
    results = [variables.get(name, {}) for name in names]
    passed = takewhile(lambda each: not each.get("failed"), results)
    return "\n".join(each["msg"] for each in passed if "msg" in each)


def _is_proved(variables: Variables) -> bool:
    result = variables.get("nvidia_verify_result", {})
    return "gpus" in result and not result.get("failed")


def _site_outcome(variables: Variables, check: bool) -> Outcome:
    plan, stages = variables.get("_gpu_plan", {}), variables.get("_gpu_stages")
    if plan.get("needs_python") and check:
        note = "The node has no Python 3.9 or later. A real run installs one; until then nothing else can be checked."
        return Outcome(WOULD_CHANGE, changes=(("Python", ("install Python",)),), notes=(note,))
    if not stages or "tags" not in plan:
        return Outcome(NOT_PLANNED, _has(variables), cause=BEGAN_LATER)
    if not plan["tags"]:
        return Outcome("skipped", notes=(f"No tag of site is selected. Its tags are {', '.join(_site.TAGS)}.",))
    results = [variables.get(name, {}) for name in SITE_RESULTS.values()]
    found = Outcome(
        "ready",
        _has(variables),
        _changes(variables, SITE_RESULTS),
        (*(each for result in results for each in result.get("pending", [])), *_waiting(variables, check)),
        tuple(filter(None, (each for result in results for each in (*result.get("notes", []), result.get("advice"))))),
        "" if check else _verification(variables, *SITE_CHECKS),
    )
    if check:
        return replace(found, verdict=WOULD_CHANGE if found.changes else "up to date, not verified")
    if steps := [
        name for stage in ("install", "roll") if stage not in variables["_gpu_taken"] for name in stages[stage]
    ]:
        left = [change for name in steps for change in plan["steps"][name]["changes"]]
        return replace(found, verdict=NOT_REACHED, cause=STOPPED, pending=(*found.pending, f"To do: {listed(left)}."))
    if stages["cluster"] and "_gpu_halted" in variables["groups"]:
        return replace(found, verdict=NOT_REACHED, cause=NO_CLUSTER)
    if stages.get("imex") and "_gpu_halted" in variables["groups"]:
        return replace(found, verdict=NOT_REACHED, cause=NO_IMEX)
    if not _is_proved(variables) or variables["nvidia_runtime_result"].get("restart_required"):
        return replace(found, verdict="not verified")
    return replace(found, verdict="ready, with work pending") if found.pending else found


def _waiting(variables: Variables, check: bool) -> list[str]:
    """Return a sentence for each thing that the run has left undone on purpose."""
    runtimes = variables["nvidia_runtime_result"].get("runtimes", {})
    found = [
        f"{name} needs a restart before its new settings count. Restart it, or run again with what the warning names."
        for name, result in runtimes.items()
        if result.get("restart_required") and not any(each.startswith("restart ") for each in result.get("changes", []))
    ]
    if variables["nvidia_driver_result"].get("reload_pending"):
        found.append("The new module parameters count once the driver is reloaded. The upgrade playbook does that.")
    is_strict = variables.get("_gpu_strict_result", {}).get("changes") is not None
    if variables["nvidia_toolkit_result"].get("strict_pending") and not (is_strict or check):
        found.append("Strict allocation comes last, in a run that also sets up the runtimes and the cluster.")
    return found


def _verify_outcome(variables: Variables, _check: bool) -> Outcome:
    verified = _verification(variables, "nvidia_verify_result", "_nvidia_verify_own_pods")
    return Outcome("ready" if _is_proved(variables) else "not verified", _has(variables), verified=verified)


def _upgrade_outcome(variables: Variables, check: bool) -> Outcome:
    result = variables.get("nvidia_upgrade_result")
    if not result:
        return Outcome(NOT_PLANNED, _has(variables), cause=BEGAN_LATER)
    found = Outcome("up to date", _has(variables), figures=tuple(result.get("figures") or ()))
    if result["changed"]:
        verified = _verification(variables, "nvidia_verify_result", "_nvidia_verify_cluster_result")
        return replace(found, verdict="upgraded", changes=(("upgrade", tuple(result["changes"])),), verified=verified)
    state = result.get("state")
    if state == "resumed":
        resumed = (("upgrade", ("resume the node in Slurm, since nothing is pending any more",)),)
        return replace(found, verdict=WOULD_CHANGE if check else "resumed", changes=resumed)
    to_do = (f"To do: {listed(result['pending'])}.",) if result["pending"] else ()
    if variables.get("_nvidia_upgrade_waits") and state:
        jobs = f"It waits for {listed(result['jobs'] or ['the jobs of its batch'])}. Run again later."
        verdicts = {"draining": "would be left draining" if check else "draining", "waiting": "in service, waiting"}
        return replace(found, verdict=verdicts[state], pending=(*to_do, jobs))
    if state and not check:
        found = replace(found, notes=("An earlier run left it draining in Slurm, and it still is.",))
    if result["pending"] and check:
        return replace(found, verdict=WOULD_CHANGE, changes=(("upgrade", tuple(result["pending"])),))
    return replace(found, verdict=NOT_REACHED, cause=STOPPED, pending=to_do) if to_do else found


def _repair_outcome(variables: Variables, check: bool) -> Outcome:
    result = variables.get("nvidia_repair_result")
    if not result:
        return Outcome(NOT_PLANNED, _has(variables), cause=BEGAN_LATER)
    found = Outcome("nothing to repair", _has(variables))
    if result["pending"] and check:
        return replace(found, verdict=WOULD_CHANGE, changes=(("repair", tuple(result["pending"])),))
    if result["changes"]:
        found = replace(found, verdict="repaired", changes=(("repair", tuple(result["changes"])),))
    if result["pending"]:
        return replace(found, verdict=NOT_REACHED, cause=STOPPED, pending=(f"To do: {listed(result['pending'])}.",))
    return found


def _accept_outcome(variables: Variables, check: bool) -> Outcome:
    result = variables.get("nvidia_health_accept_result", {})
    if "gpus" not in result:
        return Outcome(NOT_PLANNED, _has(variables), cause=BEGAN_LATER)
    if check:
        return Outcome("not tested in check mode", _has(variables), notes=(result["msg"],))
    gpus = result["gpus"]
    notes = tuple(dict.fromkeys(note for gpu in gpus for note in gpu["notes"]))
    found = Outcome(FAILED, _has(variables), notes=notes, figures=figures.lines(gpus))
    if result["accepted"]:
        return replace(found, verdict="accepted", verified=result["msg"])
    return replace(found, verdict=NOT_TESTED) if gpus and all(gpu["verdict"] != FAILED for gpu in gpus) else found


def _uninstall_outcome(variables: Variables, check: bool) -> Outcome:
    result = variables.get("nvidia_uninstall_result")
    changes = _changes(variables, {"uninstall": "nvidia_uninstall_result"})
    if not result:
        return Outcome(NOT_REACHED, _has(variables), changes, cause=STOPPED)
    done = "layers removed" if "nvidia_uninstall_layers" in variables else "uninstalled"
    verdict = _by_changes(changes, check, idle="nothing to remove", done=done)
    return Outcome(verdict, _has(variables), changes, notes=tuple(result.get("notes", [])))


def _doctor_outcome(variables: Variables, _check: bool) -> Outcome:
    if not variables.get("nvidia_doctor_result"):
        return Outcome(NOT_PLANNED, cause=BEGAN_LATER)
    found = outcome.of_diagnosis(fleet.Node.of(variables["_gpu_diagnosis"]["entry"]))
    bundle = variables.get("_common_bundle", {}).get("dest")
    return replace(found, notes=(f"Each node's support bundle is in {os.path.dirname(bundle)}.",)) if bundle else found


def _pool_outcome(variables: Variables, check: bool) -> Outcome:
    result = variables.get("gke_cos_result", {})
    changes = _changes(variables, {"pool": "gke_cos_result"})
    if "gcloud" not in result:
        return Outcome(_by_changes(changes, check, idle="nothing to remove", done="uninstalled"), (), changes)
    plugin = f"{result['plugin']}, with the strategy {result['strategy']}" if result["has_plugin"] else "none"
    has = (
        ("Nodes", str(len(result["nodes"]))),
        ("Driver", POOL_DRIVERS.get(result["driver"], f"from {result['driver']}")),
        ("Plugin", plugin),
    )
    verified = _verification(variables, "_gke_cos_verified")
    proved = "msg" in variables.get("_gke_cos_verified", {}) and not variables["_gke_cos_verified"].get("skipped")
    verdict = WOULD_CHANGE if check and changes else "ready" if proved else "not verified"
    return Outcome(verdict, has, changes, verified=verified)


def _openshift_outcome(variables: Variables, check: bool) -> Outcome:
    changes = _changes(variables, {"files": "nvidia_consumers_result"})
    return Outcome(_by_changes(changes, check, idle="up to date", done="written"), (), changes)


READERS: dict[str, Callable[[Variables, bool], Outcome]] = {
    "site": _site_outcome,
    "verify": _verify_outcome,
    "upgrade": _upgrade_outcome,
    "accept": _accept_outcome,
    "repair": _repair_outcome,
    "uninstall": _uninstall_outcome,
    "doctor": _doctor_outcome,
    "gke_cos": _pool_outcome,
    "openshift": _openshift_outcome,
}
