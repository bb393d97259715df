"""The gpu_upgrade module: the steps that the role takes on a node, between those that it takes with a scheduler."""

from __future__ import annotations

import os
import time
from typing import Any

from ..gpu import roots
from ..host import files, network, processes, program, state
from ..host.errors import NodeError
from ..host.lock import node_lock
from ..host.plan import Plan
from ..install import settings
from ..partitions import undersized, workload
from ..workloads import lasting
from . import goal, holders, journal, pending, services, switch
from .goal import Driver
from .journal import CLOSING, FAILURE_CHARACTERS, PREPARED, STOPPED, SWITCHED, Journal
from .request import Request

# For a pod that has just been stopped, or a job's last process, to close the GPU.
LEAVING_SECONDS = 5


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    network.use(values)
    request, phase = Request.of(values), values["phase"]
    if phase in ("look", "prepare"):
        program.preflight(values["bundle"])
    if phase == "prepare" and check:
        return _check(request)
    if phase == "look" or check:
        return _look(request)
    if phase in ("revert", "commit", "end") and journal.load() is None:
        # This run may have drained the node after the other returned it, so it has to return it too.
        return {**_told(None), "changed": False, "stage": CLOSING, "failure": "Another run has finished this node."}
    if phase == "start":
        services.await_boot(journal.held(request.turn))
    with node_lock():
        if phase == "prepare":
            return _prepare(request)
        begun = journal.held(request.turn)
        if phase == "switch" and os.path.exists(program.PATH):
            # A reboot may follow, at which this program makes the partitions and the spec.
            program.plan(values["bundle"]).apply()
        outcome = STEPS[phase](request, begun) or Plan()
        return {**outcome.report(), **_told(begun), "changed": True}


def _told(begun: Journal | None) -> dict[str, Any]:
    return {
        "stage": begun.stage if begun else None,
        "failure": begun.failure if begun else None,
        "turn": str(begun.turn) if begun else None,
        "repartitions": bool(begun and begun.repartitions),
        "installed": roots.DriverRoot().library_version or "",
        "pods": holders.pods(),
        "has_machines": bool(holders.machines(every=True)),
    }


def _look(request: Request) -> dict[str, Any]:
    pending.require_provisioned()
    begun = journal.load()
    driver, ways = Driver.find(request, begun), pending.drains(request, begun)
    reasons, offered, warnings = pending.reasons(request, driver is not None), [], []
    if driver:
        new = goal.load(begun.new) if begun else None
        # A version that has appeared since does not change where a rollout that was cut off goes.
        resumes = new and driver.way != goal.FILE and not driver.wish.unmet_by(new.version, new.flavour)
        offered = [new.version] if new and resumes else driver.offered()
        reasons += [f"the flavour changes to {driver.wish.flavour}"] * driver.changes_flavour
    withheld = None if request.allow_reboot else pending.reboot()
    if withheld:
        warnings.append(f"On this node {withheld}. With gpu_allow_reboot=true, the upgrade does that too.")
    return {
        **_told(begun),
        "changed": False,
        "warnings": warnings,
        "version": driver.version if driver else "",
        "offered": offered or [""],
        "accepts": driver.accepts(offered) if driver else [],
        "system": driver.system(offered) if driver else "passthrough",
        "uploads": driver.uploads() if driver else {},
        "reasons": ["an earlier upgrade is unfinished", *reasons] if begun else reasons,
        "drains": ways,
        "skewed": pending.stale_module() is not None,
        "hostname": os.uname().nodename,
        "workload": workload.current(),
        "control_plane": processes.is_control_plane(),
    }


def _check(request: Request) -> dict[str, Any]:
    begun = journal.load()
    if begun is None:
        driver = Driver.find(request, None)
        pending.refuse(request, pending.drains(request, None), _changes(request, driver))
    return {**_told(begun), "changed": True}


def _changes(request: Request, driver: Driver | None) -> bool:
    return driver is not None and (request.target not in (None, "", driver.version) or driver.changes_flavour)


def _prepare(request: Request) -> dict[str, Any]:
    pending.require_provisioned()
    found = journal.load()
    untouched = found is None or (found.stage == PREPARED and not found.failure)
    driver, ways = Driver.find(request, found), pending.drains(request, found)
    begun = found or Journal(driver.version if driver else None, driver.flavour if driver else None)
    target, changes = request.target or begun.version, _changes(request, driver)
    if untouched and not (changes or pending.reasons(request, driver is not None)):
        journal.drop_cache()
        if found is None:
            return {**_told(None), "changed": False, "drains": ways}
        begun.stage = CLOSING
    elif found is None:
        pending.refuse(request, ways, changes)
        vars(begun).update(_fetch(driver, target, begun) if driver and target and changes else {})
    elif untouched:
        _prepare_again(begun, driver if changes else None, str(target))
    elif begun.stage in (STOPPED, SWITCHED) and driver and target and (changes or begun.new):
        other = driver.fetch(target, begun)
        # After a rollback that failed, the way out is another version, or with no way back the same one.
        if other or (begun.stage == SWITCHED and begun.old is None):
            vars(begun).update(other, failure=None)
    begun.drains, begun.repartitions = ways, begun.repartitions or request.repartitions
    begun.take_over()
    return {**_told(begun), "changed": True, "drains": ways}


def _prepare_again(begun: Journal, driver: Driver | None, target: str) -> None:
    """The node is as it was, but may be drained. So a failure is noted, and the run goes on to return it."""
    kept = goal.load(begun.new)
    if driver and kept and (kept.version, kept.flavour) == (target, driver.wish.flavour):
        return
    # The earlier run must not go on without its files.
    begun.take_over()
    begun.save(new=None, old=None)
    try:
        vars(begun).update(_fetch(driver, target, begun) if driver else {})
    except NodeError as error:
        begun.failure = str(error)[:FAILURE_CHARACTERS]


def _fetch(driver: Driver, target: str, begun: Journal) -> dict[str, Any]:
    try:
        return driver.fetch(target, begun)
    except (NodeError, OSError) as error:
        journal.drop_cache()
        raise NodeError(f"The upgrade could not be prepared, and the driver was left as it was. {error}") from error


def _stop(request: Request, begun: Journal) -> None:
    if begun.stage == PREPARED:
        begun.save(**services.observed(), stage=STOPPED)
    switch.stop_machines(request, begun, every=False)
    services.stop()
    deadline = time.monotonic() + LEAVING_SECONDS
    while (holders.working() or holders.given()) and time.monotonic() < deadline:
        time.sleep(0.2)
    pending.refuse_users(request)


def _start(request: Request, begun: Journal) -> Plan:
    if begun.stage == SWITCHED:
        services.require_fresh_module()
    if begun.stage != PREPARED:
        services.start(begun)
    return _remake_undersized(request) if begun.stage == SWITCHED and not begun.failure else Plan()


def _remake_undersized(request: Request) -> Plan:
    """Without a reload or a reboot they are still there. One that has found work since the stop stays."""
    result, cards = Plan(), undersized.recorded()
    for card in cards:
        obstacle = undersized.why_not_remake(card, request.allow_disruption)
        if obstacle:
            result.warnings.append(f"The MIG instances of {card} keep too few multiprocessors. {obstacle}")
        else:
            undersized.remake(card, request.allow_disruption)
    if cards:
        lasting.plan_spec().apply()
    return result


def _revert(request: Request, begun: Journal) -> None:
    # The patch tasks may have changed the driver before they failed.
    if begun.stage == STOPPED and begun.version not in (None, roots.DriverRoot().library_version):
        begun.stage = SWITCHED
    begun.save(failure=begun.failure or (request.failure or "No reason was given.")[:FAILURE_CHARACTERS])


def _commit(request: Request, begun: Journal) -> Plan:
    if request.lasting and not begun.failure:
        settings.plan_record(settings.DRIVER, request.lasting).apply()
    begun.save(stage=CLOSING)
    journal.drop_cache()
    return Plan(warnings=holders.start(begun.machines))


def _end(_request: Request, _begun: Journal) -> None:
    journal.drop_cache()
    files.remove(state.path(journal.NAME))


STEPS = {"stop": _stop, "switch": switch.run, "start": _start, "revert": _revert, "commit": _commit, "end": _end}
