"""Remove the container runtimes that we installed, unless containers exist. Images and volumes always stay.

So no package of theirs is purged: a purge of docker.io deletes /var/lib/docker.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..._core import files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..host import processes, systemd
from ..host.record_types import InstalledRuntime
from ..kernel import guards
from ..packages import managers
from ..runtimes import needed, programs
from ..runtimes.install import catalogue, installation, record
from . import containers
from .software import PACKAGE_FOLDERS

# Docker comes before the containerd that it needs.
ORDER = ("docker", "podman", "containerd")
UNITS = {"docker": ("docker.socket", "docker.service"), "containerd": ("containerd.service",), "podman": ()}
# The removal of docker.io leaves this script, with which a later purge deletes all of Docker's data.
NUKE_SCRIPT = f"{containers.DOCKER_DATA}/nuke-graph-directory.sh"


def plan(allow_disruption: bool) -> Plan:
    result, entries = Plan(), record.load()
    going: list[str] = []
    for name in (each for each in ORDER if each in entries):
        entry, label, present = entries[name], needed.label(name), managers.native().installed()
        runtimes = [each for each in ORDER if _package(each) in present and _package(each) in entry["packages"]]
        if name not in runtimes and installation.is_on_node(name):
            result.add(f"forget the install of {label}, which has been replaced", partial(record.put, name, None))
            continue
        packages = [_package(each) for each in runtimes]
        if reason := _why_it_stays(entry, runtimes, packages, going):
            result.warnings.append(f"{label} stays, although the collection installed it. {reason}")
            continue
        files.require_writable(*PACKAGE_FOLDERS)
        guards.before_changing_packages(f"Removing {label}", allow_disruption)
        going += entry["packages"]
        if packages:
            summary = f"remove {label} ({', '.join(packages)}), but not its images and volumes"
            result.add(summary, partial(_remove, name, runtimes, packages))
        result.add(f"remove the packages that came with {label}", partial(_remove_rest, name))
    return result


def _package(name: str) -> str:
    recipe = catalogue.on_this_system().get(name)
    return recipe.package if recipe else name


def _why_it_stays(entry: InstalledRuntime, runtimes: list[str], packages: list[str], going: list[str]) -> str:
    """Return the reason, or an empty string. The packages in `going` will be gone by then."""
    again = "Then run the uninstall playbook again."
    found: set[str] = set()
    for name in runtimes:
        try:
            found |= containers.of(name)
        except GpuError as error:
            # Our own removal may have stopped the daemon, and our own install may not have started it yet.
            if entry["stage"] not in (record.INSTALLING, record.REMOVING) or _is_running(name):
                return f"It cannot be told whether containers exist. {error} {again}"
    if found:
        return f"It has {len(found)} container(s), running or stopped. To remove it, remove those. {again}"
    others = set(managers.native().dependents(packages) if packages else ()) - {*entry["packages"], *going}
    return f"It is needed by {', '.join(sorted(others))}. To remove it, remove that. {again}" if others else ""


def _is_running(name: str) -> bool:
    return any(process.name in programs.PROGRAMS[name].daemons for process in processes.running())


def _remove(name: str, runtimes: Sequence[str], packages: list[str]) -> None:
    manager, ours = managers.native(), record.load()[name]["packages"]
    record.set_stage(name, record.REMOVING)
    for unit in (unit for each in runtimes for unit in UNITS[each]):
        # Not every package stops its daemon when it goes, and not every system has each unit.
        systemd.systemctl("stop", unit, timeout=installation.START_SECONDS, check=False)
    manager.remove([*packages, *(each for each in manager.dependents(packages) if each in ours)])


def _remove_rest(name: str) -> None:
    """Remove what came along, as far as nothing else has come to need it, and then forget the runtime."""
    manager, entry = managers.native(), record.load()[name]
    if name == "docker":
        files.remove(NUKE_SCRIPT)
    present = manager.installed()
    manager.mark_automatic([each for each in entry["named"] if each in present and each in entry["packages"]])
    names = manager.unneeded(entry["packages"])
    # Somebody else's package can be unneeded too, and depend on one of these.
    if names and not manager.dependents(names):
        manager.remove(names)
    # What another runtime of ours still needs goes with that one.
    left = manager.installed().keys() & entry["packages"]
    for other, heir in record.load().items():
        if other != name and left:
            heir["packages"] = sorted(left.union(heir["packages"]))
            record.put(other, heir)
    record.put(name, None)
