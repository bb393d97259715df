"""Find and remake MIG instances whose one compute instance leaves some of their multiprocessors unused.

They work, so they count as no drift and no play takes them away. A boot makes every instance anew, and an upgrade
remakes them once the node is drained.
"""

from __future__ import annotations

from ..._core.errors import GpuError
from . import change, observe, record
from .model import Card, Layout
from .transition import Transition

REMEDY = "The next boot or the upgrade playbook makes such instances again, with all their multiprocessors."


def described(card: Card, layout: Layout) -> list[str]:
    """Return a line for each undersized instance of this GPU that is part of the layout."""
    return [
        f"{card.address}: MIG instance {each} has {each.multiprocessors} of its {each.most_multiprocessors} "
        "multiprocessors"
        for each in card.instances
        if each.is_undersized and each in (layout.instances or ())
    ]


def recorded() -> list[Card]:
    """Return the GPUs on which an instance of the recorded layout is undersized."""
    layouts = {address: layout for address, layout in record.load().items() if layout.instances}
    cards = observe.cards(list(layouts))[0] if layouts else {}
    return [card for address, card in cards.items() if described(card, layouts[address])]


def why_not_remake(card: Card, allow_disruption: bool) -> str | None:
    try:
        Transition.of(card, Layout(), remakes_undersized=True).refuse_harm(allow_disruption)
    except GpuError as error:
        return str(error)
    return None


def remake(card: Card, allow_disruption: bool) -> None:
    """Make them again in their places, and with them any vGPUs that they back."""
    change.make_true(card, Layout(), allow_disruption, remakes_undersized=True)
