"""Make the recorded bindings and layouts true again. A GPU that fails costs the others nothing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ..._core import files
from ..._core.errors import Failed, GpuError
from ..gpu import inventory, pci, services
from ..host.lock import node_lock
from ..partitions import change, observe, record
from ..partitions.mig import mode as mig_mode
from ..partitions.model import Card, Layout
from ..partitions.vfio import binding as vfio_binding
from ..partitions.vfio.groups import Member

# Each may stop and start the driver's daemons.
ATTEMPTS = 6
ATTEMPTS_LEFT = "/run/gpu-node/attempts"


@dataclass
class Outcome:
    lines: list[str] = field(default_factory=list)
    failed: bool = False
    retry: bool = False
    """This says whether some failure may pass by itself."""

    def fail(self, reason: object, *, retry: bool) -> None:
        self.lines.append(str(reason))
        self.failed, self.retry = True, self.retry or retry

    def attempt(self, address: str, work: Callable[[], list[str]]) -> None:
        try:
            self.lines += work()
        except GpuError as error:
            self.fail(f"{address}: {error}", retry=not isinstance(error, mig_mode.PendingError))


def run(part: Callable[[Outcome], None], *, again: bool) -> Outcome:
    """Run one part. The refresh unit sets `again`: it finishes a boot's work, and leaves a working node alone."""
    note, outcome = f"{ATTEMPTS_LEFT}-{part.__name__}", Outcome()
    left = int(files.peek(note) or ATTEMPTS) if again else ATTEMPTS
    if left:
        part(outcome)
        if outcome.retry and left == 1:
            outcome.retry = False
            outcome.lines.append(f"Giving up after {ATTEMPTS} attempts. `gpu-node apply` tries again.")
        files.write(note, str(left - 1 if outcome.retry else 0).encode())
    return outcome


def bindings(outcome: Outcome) -> None:
    with node_lock():
        recorded = vfio_binding.load()
        for address in recorded:
            try:
                members = vfio_binding.recorded_members(address, recorded)
            except GpuError as error:
                outcome.fail(error, retry=False)
            else:
                outcome.attempt(address, partial(_bind, members))


def _bind(members: list[Member]) -> list[str]:
    plan = vfio_binding.plan_bind(members)
    if plan.steps:
        # The play that recorded this had the consent that it takes.
        vfio_binding.refuse_harm(members, allow_disruption=True)
        plan.apply()
    return [step.summary for step in plan.steps]


def layouts(outcome: Outcome) -> None:
    with node_lock():
        recorded = record.load()
        services.plan_resume().apply()
        cards, errors = observe.cards(list(recorded))
        if errors and not cards and any(gpu.driver in (None, "nvidia") for gpu in pci.gpus() if gpu.address in errors):
            raise Failed(next(iter(errors.values())))
        on_bus = {gpu.address for gpu in pci.gpus()}
        for address, reason in errors.items():
            outcome.fail(reason if address in on_bus else inventory.why_missing(address), retry=address in on_bus)
        for address, card in cards.items():
            try:
                change.differences(card, recorded[address])
            except GpuError as error:
                outcome.fail(error, retry=False)
            else:
                outcome.attempt(address, partial(_partition, card, recorded[address]))


def _partition(card: Card, layout: Layout) -> list[str]:
    return [step.summary for step in change.make_true(card, layout).steps]
