"""Turn on the IOMMU where a kernel argument is all that it lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial

from ..._core import commands, files, system
from ..._core.errors import Failed, GpuError, Refused
from ..._core.plan import Plan, text_diff
from ..gpu import iommu, pci
from ..host import durability, own_files, processes, records
from . import guards

GRUB_CFG = "/boot/grub/grub.cfg"
# Read last, because the drop-ins of cloud images overwrite the variable.
DROP_IN = "/etc/default/grub.d/zz-gpu-node-iommu.cfg"
USUAL_EXTRA = ("iommu=pt",)
ARGUMENT = re.compile(r"\w[\w.-]*(=[\w.,:/+@=-]+)?", re.ASCII)


def plan(extra: Sequence[str] | None, allow_reboot: bool, allow_disruption: bool) -> Plan:
    """Plan the kernel arguments and the reboot. With `extra` as None, the arguments of a previous run stay."""
    record = records.IOMMU.load() or {}
    extra = _parse(record.get("arguments", USUAL_EXTRA) if extra is None else extra)
    result = Plan(result={"reboot_required": False, "control_plane": processes.is_control_plane()})
    gpus = pci.gpus() or guards.host_gpus()
    finding = iommu.finding(gpus)
    if finding is None:
        return result
    boot = iommu.Boot.read()
    if boot.obstacle:
        raise Refused(f"{finding} {boot.obstacle}")
    # What the node's owner has set outranks ours.
    wanted = [iommu.INTEL_ON, *(word for word in extra if _may_add(word, boot))]
    _plan_boot_loader(result, finding, wanted)
    if not result.steps and record.get("boot") not in (None, system.boot_id()):
        raise Refused(
            f"{finding} {iommu.INTEL_ON} is in GRUB's settings, but the node has since booted without it. "
            "Add it to the boot loader or entry that really starts the kernel, and reboot."
        )
    reason = f"{finding} The kernel lacks {iommu.INTEL_ON}"
    guards.before_rebooting(reason, allow_reboot, allow_disruption)
    records.IOMMU.plan_save(result, {"arguments": wanted, "boot": system.boot_id()})
    result.add("ask for a reboot", partial(guards.at_reboot, reason, allow_disruption))
    result.result["reboot_required"] = True
    return result


def plan_undo() -> Plan:
    result, record, added = Plan(), records.IOMMU.load(), _added_by_grubby()
    if own_files.plan_remove(result, DROP_IN) or (record and _has_update_grub()):
        result.add("update GRUB", partial(_edit_boot_entries, ["update-grub"]))
    elif added and commands.which("grubby"):
        argv = ["grubby", "--update-kernel=ALL", f"--remove-args={' '.join(added)}"]
        result.add(f"take {' '.join(added)} from every kernel with grubby", partial(_edit_boot_entries, argv))
    if result.steps:
        result.warnings.append("The IOMMU stays on until the next boot.")
    records.IOMMU.plan_remove(result)
    records.GRUBBY.plan_remove(result)
    return result


def _has_update_grub() -> bool:
    return bool(commands.which("update-grub")) and os.path.exists(GRUB_CFG)


def _added_by_grubby() -> list[str]:
    return (records.GRUBBY.load() or {}).get("added", [])


def _parse(extra: Sequence[str]) -> list[str]:
    words = list(dict.fromkeys(word for text in extra for word in text.split()))
    for word in words:
        if not ARGUMENT.fullmatch(word):
            raise Refused(f"{word!r} in gpu_iommu_kernel_args is not a plain kernel argument such as iommu=pt.")
        if iommu.Boot("intel", [word]).switched_off:
            raise Refused(f"{word} in gpu_iommu_kernel_args would turn the IOMMU off.")
    return [word for word in words if word != iommu.INTEL_ON]


def _may_add(word: str, boot: iommu.Boot) -> bool:
    return word in boot.arguments or not boot.values(word.partition("=")[0].replace("-", "_"))


def _plan_boot_loader(result: Plan, finding: str, wanted: list[str]) -> None:
    words = " ".join(wanted)
    if _has_update_grub():
        text = f'# Written by gpunode.provision.\nGRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {words}"\n'
        own_files.refuse_anothers([DROP_IN])
        old = files.read_bytes(DROP_IN)
        if old != text.encode() or not _will_boot_with(wanted, _grub_entry()):
            diff = text_diff(DROP_IN, (old or b"").decode(errors="replace"), text)
            result.add(f"add {words} to GRUB's settings", partial(_update_grub, wanted, text, old), diff)
    elif commands.which("grubby"):
        if not _will_boot_with(wanted, _grubby_entry()):
            result.add(f"add {words} to every kernel with grubby", partial(_update_grubby, wanted))
    else:
        raise Refused(
            f"{finding} The kernel needs {words}, and the node has neither update-grub with {GRUB_CFG} nor grubby. "
            "Add that to its boot loader yourself, and reboot."
        )


def _will_boot_with(wanted: list[str], arguments: list[str]) -> bool:
    return set(wanted) <= set(arguments) and not iommu.Boot("intel", arguments).switched_off


def _grub_entry() -> list[str]:
    """Return the arguments of the first entry, which is this system's newest kernel."""
    line = re.search(r"^[ \t]*linux(?:efi|16)?\s+\S+(.*)", files.peek(GRUB_CFG), re.MULTILINE)
    return iommu.split(line[1]) if line else []


def _grubby_entry() -> list[str]:
    line = re.search(r'^args="?(.*?)"?$', commands.run(["grubby", "--info=DEFAULT"]).out, re.MULTILINE)
    return iommu.split(line[1]) if line else []


def _edit_boot_entries(argv: list[str], *, check: bool = True) -> None:
    """Run the command and sync. A power cut that left the boot loader's config empty would keep the node down."""
    commands.run(argv, timeout=600, check=check)
    durability.flush_system()


def _update_grub(wanted: list[str], text: str, old: bytes | None) -> None:
    files.write(DROP_IN, text.encode(), 0o644)
    try:
        _edit_boot_entries(["update-grub"])
        if not _will_boot_with(wanted, _grub_entry()):
            raise Failed(
                f"update-grub did not put {' '.join(wanted)} in force in {GRUB_CFG}. "
                "Look in /etc/default/grub and grub.d for what overrides it or turns the IOMMU off."
            )
    except GpuError as error:
        if old is None:
            files.remove(DROP_IN)
        else:
            files.write(DROP_IN, old)
        _edit_boot_entries(["update-grub"], check=False)
        raise Failed(f"{error}\nGRUB's settings were put back.") from error


def _update_grubby(wanted: list[str]) -> None:
    added = {*_added_by_grubby(), *(set(wanted) - set(_grubby_entry()))}
    records.GRUBBY.save({"added": sorted(added)})
    _edit_boot_entries(["grubby", "--update-kernel=ALL", f"--args={' '.join(wanted)}"])
    if not _will_boot_with(wanted, _grubby_entry()):
        raise Failed(f"grubby did not put {' '.join(wanted)} in force. `grubby --info=DEFAULT` shows the entry.")
