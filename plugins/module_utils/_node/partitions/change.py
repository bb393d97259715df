"""Partition several GPUs as one change, which is rolled back if any part of it fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ..._core.errors import Failed, GpuError
from ..._core.plan import Plan, Step, text_diff
from . import observe, record
from .mig import mode as mig_mode
from .mig.layout import ProfilesHiddenError
from .model import Card, Layout
from .transition import Transition

Decide = Callable[[Card, Layout], Layout]
"""It takes a GPU and its recorded layout, and returns the parts of the layout that are wanted."""


@dataclass
class Change:
    cards: dict[str, Card]
    decide: Decide
    persist: bool
    allow_disruption: bool
    refuse_reboot: Callable[[str], None]
    """It raises unless the node may be rebooted for the reason given."""
    after_rollback: Callable[[], object] = lambda: None
    """Its failure is reported together with the one that caused the rollback."""
    first: Plan = field(default_factory=Plan)
    """These steps come between the record and the GPUs."""
    recorded: dict[str, Layout] = field(default_factory=record.load)
    targets: dict[str, Layout] = field(default_factory=dict)
    awaiting_reboot: set[str] = field(default_factory=set)
    changes_gpus: bool = False
    after_drain: bool = False
    """A check sets this to plan as if nobody used the GPUs."""
    _touched: set[str] = field(default_factory=set)

    def plan(self) -> Plan:
        return self._plan(self.cards, first=True)

    def along_with(self, other: Plan) -> Plan:
        """Return these later steps, changed so that their failure also rolls the layouts back."""
        steps = [replace(each, action=partial(self._guarded, None, partial(_run_now, each))) for each in other.steps]
        return replace(other, steps=steps)

    def _plan(self, cards: dict[str, Card], *, first: bool) -> Plan:
        layouts, work, hidden = record.load(), Plan(), []
        for address, card in cards.items():
            before = self.recorded.get(address, Layout())
            try:
                wanted = self.decide(card, before)
                layouts[address] = wanted.over(before) if self.persist else Layout()
            except ProfilesHiddenError:
                if card.mig or not first:
                    raise
                wanted = Layout(mig=True, instances=(), mixed_sizes=False, vgpus=())
                hidden.append(address)
            work.extend(self._plan_card(card, wanted))
        # The record comes first, so that a kill or a power loss halfway loses no UUID.
        result = record.plan(layouts)
        result.extend(self.first if first else Plan())
        result.extend(work)
        if hidden:
            summary = f"{', '.join(hidden)}: read the MIG profiles, which the driver tells only then, and go on"
            result.add(summary, partial(self._guarded, None, partial(self._plan_revealed, hidden)))
        return result

    def _plan_revealed(self, addresses: list[str]) -> Plan:
        ready = [address for address in addresses if address not in self.awaiting_reboot]
        return self._plan({address: observe.card(address) for address in ready}, first=False)

    def _plan_card(self, card: Card, wanted: Layout) -> Plan:
        transition = Transition.of(card, wanted)
        self.targets[card.address] = transition.target
        steps = transition.plan(self.allow_disruption).steps
        if not steps:
            return Plan()
        transition.require_tools()
        if not self.after_drain:
            transition.refuse_harm(self.allow_disruption)
        self.changes_gpus = True
        result = Plan([replace(each, action=partial(self._guarded, card.address, each.action)) for each in steps])
        texts = ("".join(f"{line}\n" for line in layout.lines()) for layout in (card.layout, transition.target))
        check = partial(self._guarded, card.address, partial(_read_back, card.address, transition.target))
        result.add(f"{card.address}: read the layout back", check, text_diff(str(card), *texts))
        return result

    def _guarded(self, address: str | None, action: Callable[[], object]) -> object:
        if address in self.awaiting_reboot:
            return Plan()
        self._touched.update([address] if address else [])
        try:
            try:
                return action()
            except mig_mode.PendingError as pending:
                self.refuse_reboot(str(pending))
                self.awaiting_reboot.add(str(address))
                return None
        except GpuError as error:
            lines = [str(error), self._restore()]
            try:
                self.after_rollback()
            except GpuError as later:
                lines.append(str(later))
            raise Failed("\n".join(filter(None, lines))) from error

    def _restore(self) -> str:
        record.plan(self.recorded).apply()
        left = []
        for address in sorted(self._touched):
            try:
                make_true(observe.card(address), self.cards[address].layout, self.allow_disruption)
            except GpuError as error:
                left.append(f"The earlier layout of GPU {address} could not be restored. {error} {self._left(address)}")
        touched = ", ".join(sorted(self._touched))
        return "\n".join(left) or (touched and f"The earlier layout of GPU {touched} was restored.")

    def _left(self, address: str) -> str:
        before = f"It had: {'; '.join(self.cards[address].layout.lines())}."
        found, _errors = observe.cards([address])
        now = f"It now has: {'; '.join(found[address].layout.lines())}." if found else "It no longer answers."
        return f"{before} {now}"


def _run_now(step: Step) -> Plan:
    """Run a step together with any plan that it returns. Gives what was done, with nothing left to run."""
    done = Plan([step])
    done.apply()
    return replace(done, steps=[replace(each, action=lambda: None) for each in done.steps])


def make_true(card: Card, wanted: Layout, allow_disruption: bool = False, *, remakes_undersized: bool = False) -> Plan:
    """Partition one GPU now, with no rollback, and return what was done."""
    transition = Transition.of(card, wanted, remakes_undersized=remakes_undersized)
    steps = transition.plan(allow_disruption)
    if steps.steps:
        transition.require_tools()
        transition.refuse_harm(allow_disruption)
        steps.apply()
        _read_back(card.address, transition.target)
    return steps


def differences(card: Card, wanted: Layout) -> list[str]:
    return [step.summary.partition(": ")[2] for step in Transition.of(card, wanted).plan(False).steps]


def _read_back(address: str, target: Layout) -> None:
    left = differences(observe.card(address), target)
    if left:
        raise Failed(f"The driver accepted each step for GPU {address}, but this is still to do: {'; '.join(left)}.")
