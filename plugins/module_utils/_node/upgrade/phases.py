"""The _gpu_upgrade module takes these steps on a node, between those that the role takes with a scheduler."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..._core import system
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..driver import settings
from ..driver.file.delivery import UploadNeeded
from ..gpu import roots
from ..host import network, processes, program, records
from ..host.lock import node_lock
from ..kernel import guards
from ..partitions import undersized, workload
from ..workloads import persistence
from . import downtime, ecc, gate, journal, machines, move, pending, prepare, switch, ticket
from .goal import Driver
from .journal import Journal
from .outage import CLOSING, FAILURE_CHARACTERS, PREPARED, STOPPED, SWITCHED
from .request import Request


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    network.use(values)
    request, phase = Request.of(values), values["phase"]
    if phase in ("preflight", "prepare"):
        program.preflight(values["bundle"])
    if phase == "prepare" and check:
        prepare.check(request)
        return {**ticket.plan(request).report(), **_status(journal.load())}
    if phase == "preflight" or check:
        return _preflight(request)
    if phase in ("revert", "commit", "end") and journal.load() is None:
        # This run may have drained the node after the other returned it, so it has to return it too.
        return {**_status(None), "changed": False, "stage": CLOSING, "failure": "Another run has finished this node."}
    if phase in ("stop", "start", "await"):
        downtime.await_boot(journal.held(request.turn))
    with node_lock():
        if phase == "prepare":
            try:
                prepared = prepare.run(request)
            except UploadNeeded as needed:
                return needed.result
            return {**_status(prepared), "changed": prepared is not None, "drains": prepared.drains if prepared else []}
        begun = journal.held(request.turn)
        if phase == "switch" and os.path.exists(program.PATH):
            # A reboot may follow, at which this program makes the partitions and the spec.
            program.plan(values["bundle"]).apply()
        try:
            outcome = STEPS[phase](request, begun) or Plan()
        except Refused as refusal:
            # The node may be drained and its daemons stopped by now.
            raise Failed(str(refusal)) from refusal
        return {**outcome.report(), **_status(begun), "changed": phase != "await"}


def _status(begun: Journal | None) -> dict[str, Any]:
    return {
        "stage": begun.stage if begun else None,
        "failure": begun.failure if begun else None,
        "turn": str(begun.turn) if begun else None,
        "left_out": pending.is_left_out(),
        "gated": bool(begun and begun.figures is not None),
        "repartitions": bool(begun and begun.repartitions),
        "move": begun.move if begun else None,
        "installed": roots.DriverRoot().library_version or "",
        "boot_id": system.boot_id(),
        "pods": pending.gpu_pods(),
        "has_machines": bool(machines.affected(reboot=True)),
    }


def _preflight(request: Request) -> dict[str, Any]:
    pending.require_provisioned()
    guards.refuse_unfinished_repair()
    begun = journal.load()
    driver, drains = Driver.find(request, begun), pending.drains(request, begun)
    reasons, warnings = pending.reasons(request, driver is not None), []
    offered = driver.offered() if driver else []
    if driver and driver.changes_flavour:
        reasons.append(f"the flavour changes to {driver.wish.flavour}")
    halfway = None if begun is None or begun.is_as_it_was else begun
    applying = halfway and (halfway.reconfigures or halfway.repartitions or halfway.module_params)
    # NVML does not answer in the middle of a switch, and may not on a driver that the user wants to be rid of.
    settled = halfway is None or (halfway.stage == CLOSING and (driver is None or offered == [driver.heading[0]]))
    skewed = pending.stale_module() is not None
    imex = records.IMEX.load()
    withheld = None if request.allow_reboot else pending.reboot()
    if withheld:
        warnings.append(f"On this node {withheld}. With gpu_allow_reboot=true, the upgrade does that too.")
    return {
        **_status(begun),
        "changed": False,
        "warnings": warnings,
        "version": driver.version if driver else "",
        "offered": offered or [""],
        "accepts": driver.accepts(offered) if driver else [],
        "keeps": (driver and driver.keeps) or "",
        "resumes": bool(driver and driver.resumes),
        "reconfigures": bool(applying or (begun and begun.move)) or pending.reconfigures(request, driver is not None),
        "system": driver.system(offered) if driver else "passthrough",
        "reasons": ["an earlier upgrade is unfinished", *reasons] if begun else reasons,
        "drains": drains,
        "draining": records.DRAINING.exists(),
        "imex_members": len(imex["nodes"]) if imex else 0,
        "skewed": skewed,
        "shows_layout": settled and not skewed,
        "hostname": os.uname().nodename,
        "workload": workload.current(),
        "control_plane": processes.is_control_plane(),
    }


def _stop(request: Request, begun: Journal) -> None:
    if begun.stage == PREPARED:
        gate.measure(request, begun)
        downtime.remember(begun)
    machines.stop(request, begun, reboot=False)
    downtime.stop()
    pending.await_users(request)


def _start(request: Request, begun: Journal) -> Plan:
    if begun.stage == SWITCHED:
        downtime.require_fresh_module()
    unmet = [] if begun.stage == PREPARED else downtime.start(begun)
    if begun.stage != SWITCHED:
        return Plan(warnings=unmet)
    unmet += ecc.unmet(begun)
    if begun.failure:
        return Plan(warnings=unmet)
    if unmet:
        raise Failed(" ".join(unmet))
    return _remake_undersized(request)


def _remake_undersized(request: Request) -> Plan:
    """Remake undersized instances that no reload or reboot took. One that has found work since the stop stays."""
    result, cards = Plan(), undersized.recorded()
    for card in cards:
        obstacle = undersized.why_not_remake(card, request.allow_disruption)
        if obstacle:
            result.warnings.append(f"The MIG instances of {card} keep too few multiprocessors. {obstacle}")
        else:
            undersized.remake(card, request.allow_disruption)
    if cards:
        persistence.plan_spec().apply()
    return result


def _revert(request: Request, begun: Journal) -> None:
    # The patch tasks may have changed the driver before they failed.
    if begun.stage == STOPPED and begun.version not in (None, roots.DriverRoot().library_version):
        begun.stage = SWITCHED
    begun.failure = begun.failure or (request.failure or "No reason was given.")[:FAILURE_CHARACTERS]
    begun.save()


def _commit(request: Request, begun: Journal) -> Plan:
    """Commit. The downloads stay until the node is back in service, since the user may yet want the old driver."""
    if request.stored_settings and not (begun.failure or begun.is_as_it_was):
        settings.plan_record(settings.DRIVER, request.stored_settings).apply()
    begun.stage, begun.verifies = CLOSING, False
    begun.save()
    return Plan(result={"unstarted": machines.start(begun.machines)})


def _end(_request: Request, _begun: Journal) -> None:
    journal.drop_cache()
    if not pending.is_left_out():
        records.DRAINING.remove()
    records.UPGRADE.remove()


STEPS: dict[str, Callable[[Request, Journal], Plan | None]] = {
    "stop": _stop,
    "switch": switch.run,
    "move": move.begin,
    "start": _start,
    "compare": gate.compare,
    "await": lambda _request, _begun: None,
    "revert": _revert,
    "commit": _commit,
    "end": _end,
}
