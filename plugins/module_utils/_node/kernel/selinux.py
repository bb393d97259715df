"""Let confined containers open GPU nodes that are mounted from the host, as they are without root."""

from __future__ import annotations

from functools import partial

from ..._core import commands, files, selinux_labels
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..host import records

# The first covers the type of /dev/nvidia* alone. Policies from before May 2024 have only the second, for any device.
NARROW, WIDE = "container_use_xserver_devices", "container_use_devices"


def plan(wanted: bool | None) -> Plan:
    """Plan to turn a boolean on. None leaves the node alone, and False turns off what we turned on."""
    if wanted is False:
        return plan_undo()
    result = Plan()
    if not wanted or not selinux_labels.enabled() or allows_devices():
        return result
    name = next(filter(_value, (NARROW, WIDE)), None)
    if name is None:
        raise Refused(
            f"The SELinux policy has no boolean {WIDE}, so confined containers cannot be given the GPUs' nodes. "
            "Install container-selinux, or unset nvidia_driver_selinux_devices."
        )
    if name == WIDE:
        result.warnings.append(f"The SELinux policy has no {NARROW}, and {WIDE} covers every device of a container.")
    records.SELINUX.plan_save(result, {"booleans": sorted({*_ours(), name})})
    result.add(f"turn the SELinux boolean {name} on", partial(_set, name, "on"))
    return result


def allows_devices() -> bool:
    return _is_on(NARROW) or _is_on(WIDE)


def plan_undo() -> Plan:
    result = Plan()
    for name in filter(_is_on, _ours()):
        result.add(f"turn the SELinux boolean {name} off", partial(_set, name, "off"))
    records.SELINUX.plan_remove(result)
    return result


def _ours() -> list[str]:
    return [name for name in (records.SELINUX.load() or {}).get("booleans", []) if name in (NARROW, WIDE)]


def _value(name: str) -> str:
    return files.peek(f"{selinux_labels.SELINUX}/booleans/{name}")


def _is_on(name: str) -> bool:
    return _value(name).startswith("1")


def _set(name: str, value: str) -> None:
    """Set a boolean permanently, which builds the policy anew."""
    commands.run(["setsebool", "-P", name, value], timeout=600)
