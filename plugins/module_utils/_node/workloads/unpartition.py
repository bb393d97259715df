"""Make GPUs whole, before they leave their driver."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import pci, usage
from ..host import records
from ..partitions import observe, record, session
from ..partitions.change import Change
from ..partitions.model import Layout
from . import persistence

WHOLE = Layout(mig=False, instances=(), functions=False, mixed_sizes=False, vgpus=())


def plan(
    addresses: Sequence[str], allow_disruption: bool, plan_next: Callable[[], Plan], *, on_record: bool = False
) -> Plan:
    """Plan to remove the layouts and their records. MIG mode goes off, since an A100 would take it to its next owner.

    If a step of `plan_next` fails, the layouts come back. `on_record` records the GPUs as whole instead.
    """
    bound = [gpu.address for gpu in pci.gpus() if gpu.driver == "nvidia" and gpu.address in addresses]
    cards, errors = observe.cards([] if session.why_unavailable() else bound)
    if errors:
        raise Refused(f"{' '.join(errors.values())} So what it is used for cannot be told, and nothing was changed.")
    for card in cards.values():
        usage.refuse_in_use(card, usage.by_pid(card.pids))
    change = Change(cards, lambda _card, _recorded: WHOLE, on_record, allow_disruption, _refuse_reboot)
    change.after_rollback = persistence.update_spec_after_rollback
    result = change.plan()
    if (set(addresses) - set(cards)) & set(change.recorded):
        result.add(f"forget the layouts in {records.PARTITIONS.path}", lambda: _plan_forget(addresses))
    result.extend(change.along_with(plan_next()))
    return result


def _plan_forget(addresses: Sequence[str]) -> Plan:
    return record.plan({address: layout for address, layout in record.load().items() if address not in addresses})


def _refuse_reboot(reason: str) -> None:
    raise Refused(f"{reason} Turn MIG off with nvidia_mig_layout and gpu_allow_reboot=true first.")
