"""Tell who runs IMEX on this node, and what its daemon sees of the domain."""

from __future__ import annotations

import glob
import json
import re
from dataclasses import dataclass

from ..._core import commands
from ..._core.errors import Failed
from ..gpu import services, usage
from ..host import processes, records, systemd
from . import config

UNIT = services.IMEX
CTL = "nvidia-imex-ctl"
READY, CONNECTED = "READY", "CONNECTED"
CTL_SECONDS = 20
# The DRA driver's plugin registers here.
DRA_SOCKETS = "/var/lib/kubelet/plugins_registry/compute-domain.nvidia.com*"


@dataclass(frozen=True)
class Link:
    """This is one entry of the node list, as this node sees it."""

    entry: str
    fault: str
    """This is empty if the member is ready, and both directions are connected."""


def has_compute_domains() -> bool:
    """Return whether NVIDIA's DRA driver serves compute domains here, each of which brings its own daemon."""
    return bool(glob.glob(DRA_SOCKETS)) or any(each.name == usage.COMPUTE_DOMAIN for each in processes.running())


def runs() -> bool:
    return bool(services.running([UNIT]))


def other_owner() -> str | None:
    """Return why the daemon is not ours to run."""
    if has_compute_domains():
        return "NVIDIA's DRA driver serves compute domains here, and those run their own IMEX daemon."
    unit = systemd.show([UNIT], "LoadState", "ExecStart")[UNIT]
    if unit["LoadState"] == "masked":
        return f"{UNIT} is masked, as is done for the compute domains of NVIDIA's DRA driver."
    other = re.search(r" (?:-c|--config)[ =](\S+)", unit["ExecStart"])
    if other and other[1] != config.PATH:
        return f"{UNIT} reads {other[1]}, so somebody else sets it up."
    if not runs() and (started := services.processes_of(UNIT)):
        return f"{started[0]} runs outside {UNIT}, so somebody else has started it."
    return None


def links(entries: list[str], own: int, seconds: float = CTL_SECONDS) -> list[Link]:
    """Return the state of each entry. `own` is this node's place among them.

    The tool's own verdict is not used: it calls a domain UP whose members refuse each other for their versions.
    """
    answer = commands.run([CTL, "-c", config.PATH, "-N", "-j"], timeout=seconds, check=False)
    try:
        nodes = json.loads(answer.out)["nodes"]
        faults = []
        for number in map(str, range(len(entries))):
            there, back = nodes[str(own)]["connections"][number], nodes[number]["connections"][str(own)]
            broken = [each["status"] for each in (there, back) if each["status"] != CONNECTED and number != str(own)]
            status, version = nodes[number]["status"], nodes[number].get("version")
            unconnected = f"is not connected ({broken[0]}, version {version})" if broken else ""
            faults.append(unconnected if status == READY else f"is {status}")
    except (ValueError, LookupError, TypeError) as error:
        raise Failed(f"`{CTL} -N -j` gave no state of the domain: {answer.reason}") from error
    return list(map(Link, entries, faults))


def revive() -> None:
    """Start our daemon if it gave up on a late driver, without waiting. One that was stopped stays so."""
    if records.IMEX.exists() and systemd.active_state(UNIT) == "failed" and services.starts_at_boot(UNIT):
        services.start(UNIT, "start", "--no-block")
