"""Judge a request for another driver than the node has. A newer one is left pending, for the upgrade playbook.

Only what that playbook can do is left pending. Whether a repository offers the version is not asked, so that a node
that waits for its turn needs no network; the upgrade refuses such a version before it drains a node.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._core import versions
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import pci
from ..packages import recipes
from . import installed, selection
from .installed import Kind
from .selection import Wish

COMMAND = "ansible-playbook gpunode.provision.upgrade"
NEVER_REPLACED = "An installed driver is never replaced here, because that takes the GPUs from their users."
UNSET = "unset nvidia_driver_flavour, nvidia_driver_branch and nvidia_driver_version to adopt it"
REINSTALL = "To change it, run the uninstall playbook and then site"


def plan_wish(
    wish: Wish, source: str, gpus: Sequence[pci.Device], version: str, flavour: str | None, *, is_image: bool
) -> Plan:
    """Return a plan with no steps that says what is pending. Raise Refused if the wish is unmet and cannot wait."""
    unmet = wish.unmet_by(version, flavour)
    if unmet is None:
        return Plan()
    advice = REINSTALL if is_image else _instead_of_upgrade(source, version)
    if advice or not wish.is_newer_than(version):
        raise wish.refusal(
            f"The node has driver {version} ({flavour or 'flavour unknown'}), and the play asks for {unmet}. "
            f"{NEVER_REPLACED} {advice or 'Run the upgrade playbook'}, or {UNSET}.",
            version,
        )
    # An upgrade keeps the flavour unless it is told another.
    choice = selection.choose(gpus, Wish(wish.flavour or flavour, wish.branch, wish.version))
    return _pending(f"the {choice}", f"driver {version}", f"Run `{COMMAND}` to install it.")


def plan_file(kind: Kind, version: str, offered: str) -> Plan:
    """Do the same for a file of the version `offered`, which is not the node's."""
    if versions.key(offered) < versions.key(version):
        raise other_file(kind, version, offered)
    if kind == installed.DATA_CENTER and (packages := installed.packages(version)):
        advice = f"An upgrade takes no runfile for a driver that has packages, such as {packages[0]}. {REINSTALL}"
        raise other_file(kind, version, offered, advice)
    return _pending(
        f"the {kind.title} {offered}",
        f"version {version}",
        f"Run `{COMMAND}` to install it, with the file of {version} in nvidia_upgrade_rollback_src and its checksum "
        "in nvidia_upgrade_rollback_checksum.",
    )


def other_file(kind: Kind, version: str, offered: str, advice: str = "Run the upgrade playbook") -> Refused:
    return Refused(
        f"The node has the {kind.title} {version}, and the file is version {offered}. {NEVER_REPLACED} "
        f"{advice}, or unset {kind.variables}_src to adopt it."
    )


def _instead_of_upgrade(source: str, version: str) -> str | None:
    """Return what the user must do first, if the upgrade playbook cannot take a version from a repository here."""
    found = installed.find()
    kind = found.kind if found else installed.DATA_CENTER
    if kind != installed.DATA_CENTER or source == recipes.RUNFILE or not installed.packages(version):
        return f"This one comes from a file, so name the new file in {kind.variables}_src"
    if source == recipes.INSTALLED:
        return "Set nvidia_driver_source to where the new one is to come from"
    return None


def _pending(wanted: str, kept: str, advice: str) -> Plan:
    sentence = (
        f"The upgrade to {wanted} is pending: the node keeps {kept}, since a change of driver takes the GPUs from "
        f"their users. {advice}"
    )
    return Plan(warnings=[sentence], result={"pending": [sentence]})
