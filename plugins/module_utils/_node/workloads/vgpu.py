"""The vgpu module gives GPUs their vGPUs."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import fabric_mode, iommu, vgpu_manager
from ..partitions import owners, request, session
from ..partitions.model import Card, Layout
from ..partitions.request import Entry
from ..partitions.vgpu import functions
from ..partitions.vgpu import layout as vgpu_layout
from . import kubevirt, partitioning, selection
from .partitioning import Job, Options

EVERY_GPU = Entry(None, (), {})


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    entries = request.vgpu_entries(values["layout"], values["config"], values["config_name"])
    options = Options.of(values, check=check)
    return partitioning.run(partial(_job, entries, options, values["kubevirt_spares"], check), check=check)


def _job(entries: list[Entry], options: Options, spared: list[str] | None, check: bool) -> Job:
    declared = selection.of_host(entries, released=options.after_switch).entries if entries else {}
    unusable = fabric_mode.why_guests_fail() if any(entry.counts for entry in declared.values()) else None
    if unusable:
        raise Refused(f"{unusable} No vGPU was changed. The nvidia_vgpu role with no layout installs the manager.")
    # The GPU Operator's validator wants the functions of every GPU, also of those that have no layout.
    every = selection.of_host([EVERY_GPU], released=options.after_switch)
    if options.after_switch or (check and _why_not_ready()):
        return _later("the vGPU manager runs")
    if reason := iommu.why_missing(list(every.gpus.values())) or _why_not_ready():
        raise Refused(reason)
    cards, warnings = partitioning.observed(every)
    own = [card for address, card in cards.items() if address in declared]
    takeover = owners.Takeover(options.take_over, "nvidia_vgpu")
    if entries:
        takeover.of_vgpus(own)
    if any(card.mig or _is_mig_backed(card, declared[card.address]) for card in own):
        takeover.of_mig()
    try:
        job = partitioning.job(cards, partial(_decide, declared), takeover, options, warnings)
    except functions.NoLspciError:
        if not check:
            raise
        # A check has not run the step before this one, which installs it with the manager.
        return _later("pciutils is installed")
    recorded = job.change.recorded if job.change else {}
    for address, card in cards.items():
        unmanaged = address not in declared and recorded.get(address, Layout()).vgpus is None
        if unmanaged and card.vgpus and not owners.mdevctl_definitions(card):
            job.plan.warnings.append(
                f"{card} has vGPUs and no layout, so the next boot forgets them. "
                "Declare their types in nvidia_vgpu_layout, and they are adopted as they are."
            )
        if job.change:
            kubevirt.refuse_losses(card, job.change.targets[address], recorded.get(address, Layout()), spared)
    return job


def _later(condition: str) -> Job:
    result = Plan()
    result.add(f"enable the virtual functions and make the vGPUs, once {condition}", lambda: None)
    return Job(result)


def _why_not_ready() -> str | None:
    if not vgpu_manager.installed():
        return "The vGPU manager is not installed. Set gpu_workload=vm-vgpu and run the site playbook."
    stopped = session.why_unavailable() or (vgpu_manager.plan_running().steps and "The vGPU manager is not running.")
    return f"{stopped} The nvidia_vgpu role starts it." if stopped else None


def _is_mig_backed(card: Card, entry: Entry) -> bool:
    return any(vgpu_layout.find_type(card, name).profile_id is not None for name in entry.counts)


def _decide(declared: dict[str, Entry], card: Card, recorded: Layout) -> Layout:
    if card.address in declared:
        return vgpu_layout.decide(card, declared[card.address].counts, owners.with_defined_vgpus(card, recorded))
    # What an earlier play declared still holds.
    return Layout(functions=bool(card.total_functions and card.types)).over(recorded)
