"""The node's side of a move between the device plugin and DRA, which is the record of where it goes and came from.

A move has a turn to itself. So its rollback needs only a label, and that of a driver never meets a node with neither.
"""

from __future__ import annotations

from ..._core.errors import Refused
from ..host.record_types import Move
from .journal import Journal
from .outage import MOVING
from .request import Request

TITLES = {"device-plugin": "the device plugin", "dra": "DRA"}


def asked(request: Request, begun: Journal | None) -> Move | None:
    """Return the move of this run. One that is halfway goes on, or turns to the allocator that is named now."""
    if begun and begun.stage == MOVING and begun.move:
        return {"origin": begun.move["origin"], "target": request.allocator or begun.move["target"]}
    return (
        {"origin": request.moves_from, "target": request.allocator}
        if request.moves_from and request.allocator
        else None
    )


def phrase(move: Move) -> str:
    return f"hand the GPUs over to {TITLES[move['target']]}"


def require_alone(request: Request, begun: Journal | None, others: list[str]) -> None:
    """Raise Refused if the node is to move, and has `others` pending or is halfway through another change."""
    move = asked(request, begun)
    if move is None:
        return
    if begun and begun.stage == MOVING:
        if others:
            raise Refused(
                f"An earlier run began to {phrase(move)}, and now this is pending too: {'; '.join(others)}. "
                "Finish the move first, with a run that asks for nothing else."
            )
    elif others or (begun and not begun.is_as_it_was):
        pending = "; ".join(others or ["an earlier upgrade is unfinished"])
        raise Refused(
            f"A run that is to {phrase(move)} changes nothing else on a node, and this is pending too: {pending}. "
            "Do that first, in a run that leaves nvidia_kubernetes_plugin out or names what the node has now."
        )


def resume(request: Request, begun: Journal) -> None:
    """Take up a move that is halfway. A run that names an allocator tries it anew, also after a failed rollback."""
    begun.move = asked(request, begun)
    if request.allocator:
        begun.failure = None


def begin(_request: Request, begun: Journal) -> None:
    begun.stage = MOVING
    begun.save()
