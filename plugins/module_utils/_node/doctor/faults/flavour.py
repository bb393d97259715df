"""A driver whose flavour or branch does not support a GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ...._core.errors import GpuError
from ...._core.finding import Finding, site
from ...driver import selection
from ...gpu import pci
from ..node import Node
from . import vgpu_guest


def check(node: Node) -> Iterator[Finding]:
    faults = [found for gpu in node.gpus() if (found := unsupported(node, gpu))]
    for name in dict.fromkeys(each.id for each in faults):
        same = [each for each in faults if each.id == name]
        yield _with_cure(node, replace(same[0], evidence=[line for each in same for line in each.evidence]))


def unsupported(node: Node, gpu: pci.Device) -> Finding | None:
    module = node.loaded() or node.on_disk()
    if node.answers(gpu) or vgpu_guest.is_refused(node, gpu):
        return None
    if node.nested() and node.obstacles().get(gpu.address):
        return None
    branch, flavour = (selection.branch_of(module.version), module.flavour) if module else (0, None)
    seen = f"GPU {gpu}; {flavour or 'the'} driver {module.version}" if module else f"GPU {gpu}"
    legacy = node.logged(r"supported through the NVIDIA \S+ Legacy", gpu)
    no_gsp = node.logged(r"not supported by open nvidia\.ko", gpu)
    needs_open = node.logged(r"requires use of the NVIDIA open kernel modules", gpu)
    old = gpu.device_id < selection.FIRST_OPEN_ID
    last = selection.LAST_BRANCH_BEFORE_TURING if gpu.device_id >= selection.FIRST_SUPPORTED_ID else 470
    if legacy or (old and branch > last):
        named = re.search(r"NVIDIA (\d+)\.xx", " ".join(legacy))
        message = f"This driver has dropped the GPU: its last branch is {named[1] if named else last}."
        return Finding("branch-dropped-gpu", "module", message, [seen, *legacy], "")
    if no_gsp or (old and flavour == "open"):
        message = "The open kernel modules do not support GPUs before Turing."
        return Finding("needs-proprietary-module", "module", message, [seen, *no_gsp], "")
    blackwell = gpu.device_id >= selection.FIRST_OPEN_ONLY_ID
    if needs_open or ((blackwell or gpu.device_id in selection.GRACE_HOPPER_IDS) and flavour == "proprietary"):
        message = "This GPU works only with the open kernel modules, and the node has the proprietary ones."
        return Finding("needs-open-module", "module", message, [seen, *needs_open], "")
    unknown = node.logged(r"not supported by the NVIDIA \S+ driver release", gpu)
    if unknown or (blackwell and 0 < branch < selection.FIRST_BLACKWELL_BRANCH):
        return Finding("branch-too-old", "module", "This GPU is newer than the driver.", [seen, *unknown], "")
    return None


def _with_cure(node: Node, found: Finding) -> Finding:
    try:
        choice = selection.choose(node.gpus(), selection.Wish())
    except GpuError as error:
        return replace(found, advice=str(error))
    if node.owner():
        return replace(found, advice=f"Have {node.owner()} install the {choice}.")
    # No play replaces a driver that does not work: site adopts it, and upgrade could prove no rollback.
    removal = "Remove this driver with the uninstall playbook, or by hand if this collection did not install it."
    if found.id == "branch-too-old":
        return replace(found, advice=f"{removal} Then run site with an nvidia_driver_branch that supports the GPU.")
    again = site(nvidia_driver_flavour=choice.flavour, nvidia_driver_branch=min(choice.branches))
    return replace(found, advice=f"{removal} Then run `{again}`.")
