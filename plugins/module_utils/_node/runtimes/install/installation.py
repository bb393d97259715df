"""Install a container runtime from the distribution's packages, and start it."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from ...._core import consent, files, versions
from ...._core.errors import Failed, GpuError, Refused
from ...._core.plan import Plan
from ...host import durability, processes, systemd
from ...kernel import guards
from ...packages import managers, platforms
from ...packages.base import Change, Offers, upstream
from .. import installed, oci_runtime, owner, registry
from ..containerd_shared import daemon as containerd
from ..docker import daemon as docker
from ..request import DEFAULT_HANDLERS
from . import catalogue, record
from .catalogue import UNITS, Recipe

START_SECONDS = 300


def is_on_node(name: str) -> bool:
    """Return whether the node has this runtime, from whatever source."""
    if name in installed.names():
        return True
    if name == "containerd":
        return bool(containerd.find() or containerd.distribution())
    return name == "docker" and docker.find() is not None


def lacking(values: dict[str, Any]) -> str | None:
    """Return the runtime to install: the one that is asked for, else one whose install was cut off.

    `values` are the arguments of _gpu_runtimes, with what earlier runs chose.
    """
    name, manage, entries = values["install"], values["manage"], record.load()
    if name and manage and (name not in manage or "none" in manage):
        raise Refused(
            f"nvidia_runtime_install is {name}, but nvidia_runtime_manage, as given now or in an earlier run, is "
            f"{', '.join(manage)}, so its containers would get no GPU. Name {name} there, or set that to []."
        )
    is_cut_off = name in entries and entries[name]["stage"] in (record.INSTALLING, record.REMOVING)
    if name and (not is_on_node(name) or (is_cut_off and _has_our_package(name))):
        return str(name)
    begun = (each for each, entry in entries.items() if entry["stage"] == record.INSTALLING and _has_our_package(each))
    return next((each for each in begun if each in (manage or entries)), None)


def _has_our_package(name: str) -> bool:
    return catalogue.recipe(name).package in managers.native().installed()


def plan(values: dict[str, Any], check: bool) -> tuple[Plan, dict[str, str]]:
    """Return the plan for the runtime that is lacking, and the version of each runtime that it brings."""
    result, name = Plan(), lacking(values)
    if name is None:
        return result, {}
    recipe, label, entry = catalogue.recipe(name), registry.BY_NAME[name].label, record.load().get(name)
    _refuse_obstacles(name, recipe, values)
    if not check and name != "podman":
        oci_runtime.require_binaries(DEFAULT_HANDLERS)
    guards.before_installing(label, values["allow_disruption"])
    if entry and entry["stage"] in (record.INSTALLING, record.REMOVING):
        # The package manager cannot rehearse while its last change is half done.
        coming = entry["versions"]
        result.add(f"finish the install of {label} {coming[name]}", partial(_install, name, recipe, coming))
    else:
        change = _rehearse(label, recipe, values["allow_disruption"])
        coming = _runtimes_in(change, name, recipe)
        specs = sorted(f"{each.name}={each.version}" for each in change.coming)
        main = ", ".join(spec for spec in specs if spec.startswith(guards.RUNTIME_PACKAGES))
        details = [f"packages: {', '.join(specs)}"]
        result.add(f"install {label} {coming[name]} ({main})", partial(_install, name, recipe, coming), details=details)
    if name in UNITS:
        result.add(f"enable and start {UNITS[name]}", partial(_start, name))
    return result, coming


def _refuse_obstacles(name: str, recipe: Recipe, values: dict[str, Any]) -> None:
    label = registry.BY_NAME[name].label
    files.require_writable("/etc", "/usr", "/var/lib")
    if owner.find() == "openshift":
        raise Refused("OpenShift owns the packages of this node. Unset nvidia_runtime_install.")
    if name == "containerd" and (values["executable"] or values["config_path"] not in ("", containerd.DEFAULT_CONFIG)):
        raise Refused(
            "The distribution's containerd has its own program and config, so nvidia_runtime_install cannot go with "
            "nvidia_runtime_containerd_executable or nvidia_runtime_containerd_config_path. Set those to ''."
        )
    if name in UNITS and not systemd.booted():
        raise Refused(f"systemd does not run here, so {label} could not be started. Unset nvidia_runtime_install.")
    if name in UNITS and os.path.realpath(f"{systemd.UNIT_FOLDER}/{UNITS[name]}") == os.devnull:
        raise Refused(f"{UNITS[name]} is masked, so {label} could not start. Run `systemctl unmask {UNITS[name]}`.")
    if recipe.has_own_containerd and (other := containerd.find()) and other.pid:
        raise Refused(
            f"On {platforms.this_node()}, starting Docker stops {containerd.UNIT}, which runs on this node. "
            "Disable and stop that first, or unset nvidia_runtime_install."
        )


def _choose(recipe: Recipe, offers: Offers) -> list[str]:
    """Return bare names, so that the node's own priorities choose among the versions."""
    if not offers(recipe.package):
        raise Refused(
            f"No repository of this node offers the package {recipe.package}, which {platforms.this_node()} has in "
            f"{recipe.source}. Enable that, and run again."
        )
    present = managers.native().installed()
    return [recipe.package, *(each for each in recipe.companions if each not in present and offers(each))]


def _rehearse(label: str, recipe: Recipe, allow_disruption: bool) -> Change:
    manager = managers.native()
    try:
        change = manager.rehearse(partial(_choose, recipe))
    except Failed as error:
        raise Refused(f"{label} cannot be installed. {error}") from None
    if change.going:
        raise Refused(
            f"Installing {label} would remove {', '.join(sorted(change.going))}. Remove that yourself, or unset "
            "nvidia_runtime_install."
        )
    present = manager.installed()
    upgraded = [each.name for each in change.coming if each.name in present]
    if (restarted := [name for name in upgraded if name.startswith(guards.RUNTIME_PACKAGES)]) and (
        running := processes.containers()
    ):
        harm = (
            f"Installing {label} would upgrade {', '.join(restarted)}, which restarts that service under "
            f"{len(running)} running container(s)."
        )
        consent.require_disruption(allow_disruption, harm)
    return change


def _runtimes_in(change: Change, name: str, recipe: Recipe) -> dict[str, str]:
    """Return the version of the runtime, and that of a containerd which comes with Docker as a service of its own."""
    offered = {each.name: versions.find(upstream(each.version)) or each.version for each in change.coming}
    if recipe.package not in offered:
        raise Refused(
            f"The package manager would not install {recipe.package}: the node has that package without its program, "
            "or another package takes its place. Repair or remove that, and run again."
        )
    coming = {name: offered[recipe.package]}
    if "containerd" not in offered or recipe.has_own_containerd or "containerd" in managers.native().installed():
        return coming
    if containerd.find():
        raise Refused(
            f"The package {recipe.package} would bring the distribution's containerd, and this node has one of its "
            "own under the same unit name. Install Docker in the way that containerd was, or unset "
            "nvidia_runtime_install."
        )
    coming["containerd"] = offered["containerd"]
    return coming


def _install(name: str, recipe: Recipe, coming: dict[str, str]) -> None:
    manager = managers.native()
    manager.update()
    earlier = record.load().get(name)
    named = earlier["named"] if earlier and earlier["stage"] == record.INSTALLING else []
    # Naming a package that is whole would upgrade it, and somebody may have put its daemon to work since.
    whole = {each.name for each in manager.installed().values() if each.configured}
    named = named or _choose(recipe, manager.available)
    try:
        if missing := [each for each in named if each not in whole]:
            manager.install(missing, note=lambda new, _specs: record.note_added(name, coming, new, named))
        else:
            record.note_added(name, coming, set(), named)
    except GpuError:
        # After a failed download, nothing that somebody installs later may pass for ours.
        entry = record.load().get(name)
        if entry and manager.installed().keys().isdisjoint(entry["packages"]):
            record.put(name, None)
        raise
    durability.flush_system()
    if name not in UNITS:
        record.set_stage(name, record.CONFIGURING)


def _start(name: str) -> None:
    unit = UNITS[name]
    systemd.systemctl("daemon-reload")
    systemd.systemctl("reset-failed", unit, check=False)
    if systemd.systemctl("enable", "--now", unit, timeout=START_SECONDS, check=False).code:
        raise Failed(
            f"{registry.BY_NAME[name].label} is installed, but does not start. `journalctl -u {unit}` gives the cause. "
            "Fix that and run again, or run the uninstall playbook."
        )
    record.set_stage(name, record.CONFIGURING)


def has_shipped_config() -> bool:
    """Return whether we installed containerd and have yet to set it up, so that its settings are nobody's choice."""
    entry = record.load().get("containerd")
    return entry is not None and entry["stage"] == record.CONFIGURING


def plan_close() -> Plan:
    """Plan to record that the runtimes which we installed have been set up."""
    result = Plan()
    for name, entry in record.load().items():
        if entry["stage"] == record.CONFIGURING:
            summary = f"record that {registry.BY_NAME[name].label} is installed"
            result.add(summary, partial(record.set_stage, name, record.DONE))
    return result
