"""Render a <hostdev> element for each device that a virtual machine can have."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .folder import MARK
from .offers import passed_through, vgpus

_DIGIT = "[0-9a-f]"
_ADDRESS = f"{_DIGIT * 4}*-{_DIGIT * 2}-{_DIGIT * 2}.[0-7]"
_UUID = "-".join(_DIGIT * length for length in (8, 4, 4, 4, 12))
FILES = (f"gpu-{_ADDRESS}.xml", f"vgpu-{_ADDRESS}.xml", f"vgpu-{_UUID}.xml")


def render(gpus: Sequence[dict[str, Any]]) -> dict[str, str]:
    found = {}
    for gpu in gpus:
        address = gpu["pci_address"]
        if passed_through(gpu):
            found[_file("gpu", address)] = _function(address, f"The whole GPU {address}")
        for vgpu in vgpus(gpu):
            what = f"{vgpu['full_name'] or vgpu['type']} on {address}"
            if vgpu["uuid"]:
                kind = "type='mdev' managed='no' model='vfio-pci'"
                found[_file("vgpu", vgpu["uuid"])] = _hostdev(kind, f"uuid='{vgpu['uuid']}'", what)
            else:
                found[_file("vgpu", vgpu["function"])] = _function(vgpu["function"], what)
    return found


def _file(kind: str, name: str) -> str:
    return f"{kind}-{name.replace(':', '-')}.xml"


def _function(address: str, what: str) -> str:
    """Return a function's element. With managed='yes' libvirt would change its driver as a machine starts or stops."""
    parts = zip(("domain", "bus", "slot", "function"), re.split("[:.]", address))
    return _hostdev("type='pci' managed='no'", " ".join(f"{name}='0x{part}'" for name, part in parts), what)


def _hostdev(kind: str, address: str, what: str) -> str:
    return (
        f"<!-- {MARK} {re.sub('-+', '-', what)}. -->\n"
        f"<hostdev mode='subsystem' {kind}>\n  <source>\n    <address {address}/>\n  </source>\n</hostdev>\n"
    )
