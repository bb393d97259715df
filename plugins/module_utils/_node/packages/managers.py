"""List the package managers, and choose the node's own. No other module may import one."""

from __future__ import annotations

from ..._core import commands, system
from .apt import apt, diagnosis
from .apt import sources as apt_sources
from .apt import switch as apt_switch
from .interface import Backend, Manager, Sources, Switcher
from .rpm import dnf, rpm, zypper
from .rpm import manager as rpm_manager
from .rpm import sources as rpm_sources
from .rpm import switch as rpm_switch
from .rpm.tool import Tool


def _over_rpm(tool: Tool) -> Backend:
    manager = rpm_manager.Manager(tool)
    return Backend(
        tool.NAME, tool.SYSTEMS, rpm.FILE_FORMAT, manager, rpm_sources.Sources(tool), rpm_switch.Switcher(manager)
    )


_APT = Backend(
    "apt-get",
    apt.SYSTEMS,
    apt.FILE_FORMAT,
    apt,
    apt_sources,
    apt_switch,
    has_dkms=True,
    has_preferences=True,
    diagnose=diagnosis.diagnose,
)
# Where several fit a node, the first wins.
BACKENDS = (_APT, _over_rpm(zypper), _over_rpm(dnf))


def backend() -> Backend:
    """Return the node's backend. A system that names no known family, such as openEuler, is judged by its programs."""
    release = system.os_release()
    families = set(f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".lower().split())
    by_family = next((each for each in BACKENDS if families.intersection(each.systems)), None)
    return by_family or next((each for each in BACKENDS if commands.which(each.program)), BACKENDS[0])


def exists() -> bool:
    """Return whether the node has a package manager that can be driven."""
    return bool(commands.which(backend().program))


def native() -> Manager:
    return backend().manager


def sources() -> Sources:
    return backend().sources


def switcher() -> Switcher:
    return backend().switcher
