"""Begin a node's upgrade, or take over one that an earlier run left and give it this run's goal."""

from __future__ import annotations

from dataclasses import replace

from ..._core.errors import Failed, GpuError, Refused
from ..kernel import guards
from . import gate, goal, journal, move, pending
from .goal import Driver
from .journal import Journal
from .outage import CLOSING, FAILURE_CHARACTERS, MOVING, PREPARED, SWITCHED
from .request import Request


def check(request: Request) -> None:
    """Make the refusals of `run` that need no download."""
    guards.refuse_unfinished_repair()
    found = journal.load()
    driver = Driver.find(request, found)
    if found is None and pending.is_left_out() and not request.force:
        raise Refused(
            "A repair has left this node out of service, so it would make a poor test of a driver. To upgrade it all "
            "the same, run again with --limit and nvidia_upgrade_force=true. It then stays out."
        )
    others = ["the driver changes"] if _changes(driver) else []
    move.require_alone(request, found, others + pending.reasons(request, driver is not None))
    if found is None and request.accept:
        gate.require_possible(request, pending.drains(request, found))
    _require_verify_tasks(request, driver, found)
    _require_return_tasks(request, driver, found)
    if found is None or (found.stage == CLOSING and _has_work(request, driver, found)):
        halfway = found is not None and not found.is_as_it_was
        pending.refuse(request, pending.drains(request, found), _changes(driver), halfway=halfway)
    if found is None and (unverifiable := pending.why_unverifiable(request)):
        raise Refused(unverifiable)


def run(request: Request) -> Journal | None:
    """Return the journal, with this run in charge, or None if the node has nothing to do."""
    pending.require_provisioned()
    found = journal.load()
    driver, drains = Driver.find(request, found), pending.drains(request, found)
    has_work, changing = _has_work(request, driver, found), driver if _changes(driver) else None
    if found is None and not has_work:
        journal.drop_cache()
        return None
    check(request)
    if driver and (changing or found):
        driver.require_files()
    begun = found or _new_journal(driver)
    if found is None:
        _fetch(changing, begun)
    elif found.stage == MOVING:
        move.resume(request, found)
    elif not found.is_as_it_was:
        if found.stage != CLOSING or has_work:
            _redirect(found, driver)
    elif has_work:
        begun = replace(_new_journal(driver), turn=found.turn, drains=found.drains, machines=found.machines)
        begun.figures = None if found.figures is None else []
        if found.stage != CLOSING:
            begun.new, begun.old = found.new, found.old
        _prepare_again(begun, changing)
        # A refusal would leave the node drained, with a journal for which `site` refuses it.
        begun.failure = begun.failure or pending.why_unverifiable(request)
    else:
        begun.stage = CLOSING
    if begun.stage == PREPARED:
        begun.move = move.asked(request, begun)
    begun.drains, begun.repartitions = drains, begun.repartitions or request.repartitions
    begun.reconfigures = begun.reconfigures or pending.reconfigures(request, driver is not None)
    if begun.is_as_it_was or not begun.failure:
        begun.ecc = {**pending.ecc_changes(), **begun.ecc}
    if request.own_verification is not None:
        begun.verifies = request.own_verification
    if request.accept is not None:
        begun.figures = (begun.figures or []) if request.accept else None
    begun.returns = bool(request.own_return)
    begun.take_over()
    return begun


def _require_verify_tasks(request: Request, driver: Driver | None, begun: Journal | None) -> None:
    """Refuse to commit a change whose verify tasks have not passed and are now left out. Going back needs none."""
    if begun is None or not begun.verifies or begun.stage == CLOSING:
        return
    if begun.failure and (begun.is_as_it_was or not (driver and _turns_forwards(begun, driver))):
        return
    if request.own_verification is None and not _goes_back(driver, begun):
        raise Refused(
            "An earlier run began this upgrade with nvidia_upgrade_verify_tasks, and they have yet to pass. "
            "Set them and run again, or set the variable to an empty string to go on without them."
        )


def _goes_back(driver: Driver | None, begun: Journal) -> bool:
    wants_old = driver and (_target(driver), driver.wish.flavour) == (begun.version, begun.flavour)
    return bool(wants_old and (begun.new or _changes(driver)))


def _require_return_tasks(request: Request, driver: Driver | None, begun: Journal | None) -> None:
    """Refuse to leave out return tasks that have not passed. Going back needs them only after the user's own drain."""
    if begun is None or not begun.returns or request.own_return is not None:
        return
    if pending.TASKS in begun.drains or not _goes_back(driver, begun):
        raise Refused(
            "An earlier run began this upgrade with nvidia_upgrade_return_tasks, and they have yet to pass. "
            "Set them and run again, or set the variable to an empty string to return the node without them."
        )


def _new_journal(driver: Driver | None) -> Journal:
    return Journal(driver.version if driver else None, driver.flavour if driver else None)


def _target(driver: Driver) -> str:
    return driver.request.target or driver.heading[0]


def _changes(driver: Driver | None) -> bool:
    """Return whether this run asks for another driver than the one that the node has or is heading for."""
    if driver is None:
        return False
    version, flavour = driver.heading
    return _target(driver) != version or flavour not in (None, driver.wish.flavour)


def _has_work(request: Request, driver: Driver | None, found: Journal | None) -> bool:
    """Return whether there is anything to do. The run that reports a driver's failure does not try it again."""
    failed = goal.load(found.new) if found and found.failure else None
    if driver and failed and _is_wanted(failed, driver):
        return False
    return _changes(driver) or bool(request.moves_from or pending.reasons(request, driver is not None))


def _is_wanted(cached: goal.Set, driver: Driver) -> bool:
    return (cached.version, cached.flavour) == (_target(driver), driver.wish.flavour)


def _turns_forwards(begun: Journal, driver: Driver) -> bool:
    """Return whether the node goes forwards to another version, or to the same one if it cannot roll back."""
    cached = goal.load(begun.new)
    if cached is None:
        return _changes(driver) or (begun.stage == SWITCHED and goal.lacks_rollback(begun))
    return not _is_wanted(cached, driver) or (begun.stage == SWITCHED and begun.old is None)


def _redirect(begun: Journal, driver: Driver | None) -> None:
    """Give the journal this run's goal. The node stays drained, and a rollback still leads to what it served with."""
    reopens = begun.stage == CLOSING
    if driver and (reopens or (begun.new is None and _changes(driver))):
        driver.refetch_rollback(_target(driver), begun)
        begun.save()
    if driver and _turns_forwards(begun, driver):
        if _changes(driver):
            driver.fetch(_target(driver), begun)
        begun.failure = None
    if reopens:
        begun.stage = SWITCHED


def _prepare_again(begun: Journal, driver: Driver | None) -> None:
    """Download again for a node that may be drained. A failure is only noted, so that the run goes on to return it."""
    cached = goal.load(begun.new)
    if driver and cached and _is_wanted(cached, driver):
        return
    # The earlier run must not go on without its files.
    begun.new = begun.old = None
    begun.take_over()
    try:
        _fetch(driver, begun)
    except GpuError as error:
        begun.failure = str(error)[:FAILURE_CHARACTERS]


def _fetch(driver: Driver | None, begun: Journal) -> None:
    try:
        if driver:
            driver.fetch(_target(driver), begun)
    except (GpuError, OSError) as error:
        journal.drop_cache()
        raise Failed(f"The upgrade could not be prepared, and the driver was left as it was. {error}") from error
