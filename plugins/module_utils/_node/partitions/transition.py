"""Plan the steps from a GPU's layout to the wanted one. They take down from the top, then build from the bottom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._core import consent
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..gpu import usage
from ..runtimes import prepared_claims
from . import observe, session
from .mig import mode as mig_mode
from .mig import nvml as mig_nvml
from .model import Card, Instance, Layout, Profile, Vgpu
from .vgpu import functions
from .vgpu import nvml as vgpu_nvml
from .vgpu import sysfs as vgpu_sysfs


@dataclass(frozen=True)
class Transition:
    card: Card
    target: Layout
    remakes_undersized: bool = False

    @classmethod
    def of(cls, card: Card, wanted: Layout, *, remakes_undersized: bool = False) -> Transition:
        """Build the transition. What `wanted` leaves open stays, and is made again if a step beneath it wipes it."""
        return cls(card, wanted.over(card.layout), remakes_undersized)

    @property
    def changes_mode(self) -> bool:
        return self.card.mig is not None and self.card.mig != self.target.mig

    @property
    def enables_functions(self) -> bool:
        lacking = len(self.card.functions) < self.card.total_functions
        return bool(self.target.functions and self.card.total_functions) and (lacking or self.changes_mode)

    @property
    def disables_functions(self) -> bool:
        return bool(self.card.functions) and (self.enables_functions or not self.target.functions)

    @property
    def wipes(self) -> bool:
        """Return whether the GPU is reset or rebound, and so loses its instances, its vGPUs and mixed-size mode."""
        return self.changes_mode or self.enables_functions or self.disables_functions

    @property
    def changes_mixing(self) -> bool:
        return bool(self.target.mixed_sizes) != (self.card.mixed_sizes and not self.wipes)

    @property
    def lost_instances(self) -> list[Instance]:
        wanted = () if self.wipes else self.target.instances or ()
        return [
            each
            for each in self.card.instances
            if each not in wanted or (self.remakes_undersized and each.is_undersized)
        ]

    @property
    def lost_vgpus(self) -> list[Vgpu]:
        gone = {instance.id for instance in self.lost_instances}
        if self.wipes or self.changes_mixing:
            return list(self.card.vgpus)
        wanted = self.target.vgpus or ()
        return [each for each in self.card.vgpus if gone & set(each.backing) or not any(map(each.satisfies, wanted))]

    def require_tools(self) -> None:
        if self.enables_functions or self.disables_functions:
            functions.require_lspci(self.card.address)

    def refuse_harm(self, allow_disruption: bool) -> None:
        """Raise Refused if anybody would lose something. The driver protects running work, but no idle container."""
        card, present = self.card, usage.Users()
        for vgpu in self.lost_vgpus:
            if vgpu.holders:
                raise Refused(
                    f"The change would remove vGPU {vgpu} of {card}, which {usage.listing(vgpu.holders)} holds. "
                    "Nothing was changed. Stop or migrate that VM first."
                )
        pids = [*(card.pids if self.wipes else ()), *(pid for each in self.lost_instances for pid in each.pids)]
        usage.refuse_in_use(card, usage.by_pid(pids))
        if allow_disruption:
            return
        if self.enables_functions or self.disables_functions:
            usage.refuse_fabric_stop(f"Dividing {card} anew", allow_disruption)
        holders, given, claims = [], [], []
        if self.wipes:
            holders, given = present.of_gpu(card.minor), present.containers_of_gpu(card.minor)
            claims = prepared_claims.of_gpu(card.minor)
        for instance in self.lost_instances:
            given += present.containers_of_instance(card.minor, instance.id)
            claims += prepared_claims.of_instance(card.minor, instance.id)
        if losers := usage.listing([*claims, *holders], given):
            harm = f"Dividing {card} anew would take it from {losers}. Nothing was changed."
            consent.require_disruption(allow_disruption, harm)

    def plan(self, allow_disruption: bool) -> Plan:
        card, target, address = self.card, self.target, self.card.address
        if target.mig and card.mig is None:
            raise Refused(f"{card} does not support MIG.")
        steps = Plan()

        def add(summary: str, action: Callable[[], object]) -> None:
            steps.add(f"{address}: {summary}", action)

        def through_nvml(summary: str, function: Callable[[Any], object]) -> None:
            add(summary, partial(session.change, address, summary, function))

        for vgpu in self.lost_vgpus:
            add(f"remove vGPU {vgpu}", partial(_remove_vgpu, address, vgpu))
        for instance in self.lost_instances:
            through_nvml(f"remove MIG instance {instance}", partial(mig_nvml.destroy, instance.id))
        if self.disables_functions:
            add("disable the virtual functions", partial(functions.disable, address, allow_disruption))
        if self.changes_mode:
            add(f"turn MIG mode {_on_or_off(target.mig)}", partial(mig_mode.change, address, bool(target.mig)))
        elif card.mig_pending != card.mig:
            through_nvml("cancel the pending change of MIG mode", partial(mig_nvml.set_mode, bool(card.mig)))
        if self.enables_functions:
            total = card.total_functions
            add(f"enable {total} virtual functions", partial(functions.enable, address, total, allow_disruption))
        elif target.vgpus and card.interface is None:
            add("wait for the vGPU types", partial(functions.await_types, address))
        for instance in self._new_instances():
            add(f"make MIG instance {instance}", partial(_make_instance, card, instance))
        if self.changes_mixing:
            summary = f"turn mixed sizes {_on_or_off(target.mixed_sizes)}"
            through_nvml(summary, partial(vgpu_nvml.set_mixed_sizes, bool(target.mixed_sizes)))
        for vgpu in self._new_vgpus():
            add(f"make vGPU {vgpu}", partial(vgpu_sysfs.create, address, vgpu))
        return steps

    def _new_instances(self) -> list[Instance]:
        staying = [each for each in self.card.instances if each not in self.lost_instances]
        new = [each for each in self.target.instances or () if each not in staying]
        for instance in new if self.card.profiles else ():
            _profile_of(self.card, instance)
        return new

    def _new_vgpus(self) -> list[Vgpu]:
        """Return the vGPUs to make, largest first, since small ones scattered over a card leave no gap."""
        staying = [each for each in self.card.vgpus if each not in self.lost_vgpus]
        sizes = {kind.name: kind.memory_mib for kind in self.card.types}
        new = [vgpu for vgpu in self.target.vgpus or () if not any(each.satisfies(vgpu) for each in staying)]
        for vgpu in new:
            if vgpu.type not in sizes:
                raise Refused(f"{self.card} has no vGPU type {vgpu.type}. Declare a layout for this GPU.")
        return sorted(new, key=lambda vgpu: -sizes[vgpu.type])


def _on_or_off(on: bool | None) -> str:
    return "on" if on else "off"


def _remove_vgpu(address: str, vgpu: Vgpu) -> None:
    # The kernel would not refuse: it asks the VM to let go, and waits.
    holders = usage.Users().of_vfio(vgpu_sysfs.folder_of(address, vgpu))
    if holders:
        raise Failed(f"{usage.listing(holders)} has just taken vGPU {vgpu}.")
    vgpu_sysfs.remove(address, vgpu)


def _profile_of(card: Card, instance: Instance) -> Profile:
    profile = card.profile(instance.profile)
    if profile is None or instance.start not in profile.starts:
        raise Refused(f"{card} cannot have MIG instance {instance}. Declare a layout for this GPU.")
    return profile


def _make_instance(card: Card, instance: Instance) -> None:
    profile = _profile_of(card if card.profiles else observe.card(card.address), instance)
    create = partial(mig_nvml.create, profile.id, instance.start, profile.size, instance.compute)
    session.change(card.address, f"make MIG instance {instance}", create)
