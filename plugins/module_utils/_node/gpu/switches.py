"""Tell whether the host manages NVSwitches, and of which kind."""

from __future__ import annotations

import functools

from ..._core import files
from . import pci

MELLANOX = "0x15b3"
BRIDGE_MARK = "SW_MNG"


def any_managed() -> bool:
    return any(not switch.passed_through for switch in pci.nvswitches()) or bool(bridges())


def bridges() -> list[str]:
    """Return the InfiniBand cards that manage the switches, which from the B200 on are not on the PCI bus."""
    if not any(gpu.architecture == "blackwell" for gpu in pci.gpus()):
        return []
    cards = (name for name in files.listdir(pci.DEVICES) if files.peek(f"{pci.DEVICES}/{name}/vendor") == MELLANOX)
    return [address for address in cards if _is_the_hosts(address) and _is_bridge(address)]


def _is_the_hosts(address: str) -> bool:
    folder = f"{pci.DEVICES}/{address}"
    is_function = files.link_name(f"{folder}/physfn")
    return not is_function and not pci.Device(address, 0, files.link_name(f"{folder}/driver")).passed_through


@functools.cache
def _is_bridge(address: str) -> bool:
    """The card itself is asked for its product data, which is slow."""
    return BRIDGE_MARK in files.peek(f"{pci.DEVICES}/{address}/vpd")
