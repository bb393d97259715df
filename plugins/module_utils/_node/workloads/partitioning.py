"""Plan, apply and report a change of layout, for the mig and vgpu modules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._core import consent
from ..._core.errors import Failed
from ..._core.plan import Plan
from ..gpu import nvml, services
from ..host.lock import converge
from ..kernel import guards
from ..partitions import observe, report, undersized
from ..partitions.change import Change, Decide
from ..partitions.model import Card
from ..partitions.owners import Takeover
from . import persistence
from .selection import Selection


@dataclass(frozen=True)
class Options:
    persist: bool
    take_over: bool
    allow_reboot: bool
    allow_disruption: bool
    after_drain: bool
    after_switch: bool
    bundle: bytes

    @classmethod
    def of(cls, values: dict[str, Any], *, check: bool) -> Options:
        persistence.refuse_transient(values)
        after_drain = check and values["after_drain"]
        return cls(
            persist=values["persist"],
            take_over=values["take_over"],
            allow_reboot=values["allow_reboot"],
            allow_disruption=values["allow_disruption"] or after_drain,
            after_drain=after_drain,
            after_switch=check and values["after_switch"],
            bundle=values["bundle"],
        )


@dataclass
class Job:
    plan: Plan
    change: Change | None = None


def observed(selection: Selection) -> tuple[dict[str, Card], list[str]]:
    """Return the GPUs that answer, and a warning for each other. Verification fails for those."""
    cards, errors = observe.cards(list(selection.gpus))
    if errors and not cards:
        raise Failed(" ".join(dict.fromkeys(errors.values())))
    return cards, [*selection.warnings, *(f"{reason} Its layout was left alone." for reason in errors.values())]


def job(cards: dict[str, Card], decide: Decide, takeover: Takeover, options: Options, warnings: list[str]) -> Job:
    def after_rollback() -> None:
        takeover.undo.apply()
        persistence.update_spec_after_rollback()

    refuse_reboot = partial(_refuse_reboot, options)
    change = Change(
        cards, decide, options.persist, options.allow_disruption, refuse_reboot, after_rollback, takeover.plan
    )
    change.after_drain = options.after_drain
    result = Plan(warnings=warnings)
    result.extend(services.plan_resume())
    result.extend(change.plan())
    staying = [line for card in cards.values() for line in undersized.described(card, change.targets[card.address])]
    if staying:
        result.warnings.append(f"{'; '.join(staying)}. {undersized.REMEDY}")
    bundle = options.bundle if options.persist else None
    return Job(persistence.finish(result, change.changes_gpus, bundle, options.allow_disruption), change)


def run(make_job: Callable[[], Job], *, check: bool) -> dict[str, Any]:
    jobs: list[Job] = []

    def make_plan() -> Plan:
        jobs.append(make_job())
        return jobs[0].plan

    result, change = converge(make_plan, check=check).report(), jobs[0].change
    if change is None:
        return {**result, "gpus": [], "repartitioned": False, "reboot_required": False}
    if check or not change.changes_gpus:
        cards = [_as_planned(card, change) for card in change.cards.values()]
    else:
        cards = list(observe.cards(list(change.cards))[0].values())
    result.update(repartitioned=change.changes_gpus, reboot_required=bool(change.awaiting_reboot))
    return {**result, "gpus": list(map(_described, cards))}


def _as_planned(card: Card, change: Change) -> Card:
    target = change.targets[card.address]
    return replace(
        card,
        mig=card.mig if card.mig is None else target.mig,
        instances=target.instances or (),
        mixed_sizes=bool(target.mixed_sizes),
        vgpus=target.vgpus or (),
    )


def _described(card: Card) -> dict[str, Any]:
    return {
        "pci_address": card.address,
        "uuid": card.uuid,
        "name": card.name,
        "mig_mode": nvml.MIG_MODES[card.mig],
        "instances": report.instances(card),
        "vgpus": report.vgpus(card),
    }


def _refuse_reboot(options: Options, reason: str) -> None:
    consent.require_reboot(options.allow_reboot, f"{reason} Only a reboot can finish it.")
    guards.at_reboot(reason.rstrip("."), options.allow_disruption)
