"""Sets faults, and applies them at boot."""

import json
import sys
import time

from . import bus, firmware, initramfs, state
from .state import Refused

NOUVEAU = {"license": "GPL and additional rights"}
COUNTS = ("mig_create_fails", "mig_create_fails_from", "vgpu_create_fails", "vgpu_create_fails_from", "sriov_fails")


def boot(_arguments):
    with state.changing() as kernel:
        kernel.running["booted"] = time.monotonic()
        kernel.running["cmdline"] = firmware.boot_entry()
        firmware.show(kernel)
        if kernel.settings["nouveau"] and not initramfs.keeps_out("nouveau"):
            kernel.modules["nouveau"] = NOUVEAU


def configure(_arguments):
    changes = json.load(sys.stdin)
    with state.changing() as kernel:
        check(kernel, changes)
        kernel.configure({key: value or state.DEFAULTS[key] for key, value in changes.items()})
        if changes.get("nouveau"):
            kernel.modules["nouveau"] = NOUVEAU
        elif "nouveau" in changes:
            kernel.modules.pop("nouveau", None)
            bus.driver_removed(kernel, "nouveau")
        if "cmdline" in kernel.running:  # `simulate` has no firmware
            firmware.show(kernel)


def check(kernel, changes):
    gpus = kernel.hardware["gpus"]
    addresses = [gpu["pci_address"] for gpu in gpus]
    instances = [mig["uuid"] for gpu in (*gpus, *kernel.gpus()) for mig in gpu["mig_devices"]]
    states = changes.get("gpu_states") or {}
    _expect("a setting", changes, state.DEFAULTS)
    _expect("a GPU", states, addresses)
    _expect("a GPU state", states.values(), ("ok", "lost", "hung", "stalled", "gone"))
    _expect("a GPU or MIG device", changes.get("busy") or [], addresses + instances)
    _expect("a driver's flaw", (changes.get("bad_drivers") or {}).values(), ("load", "cuda"))
    _expect("a state of nouveau", [changes.get("nouveau")], (None, "idle", "in-use"))
    _expect("a state of the IOMMU", [changes.get("iommu")], (None, "on", "needs-flag", "off-in-firmware"))
    _expect("a CPU vendor", [changes.get("cpu_vendor")], (None, *firmware.IOMMUS))
    _expect("a GPU", [changes.get("boot_vga")], (None, *addresses))
    _expect("a free major", [changes.get("uvm_major")], (None, *kernel.hardware["majors"][3:]))
    if not isinstance(changes.get("load_delay") or 0, (int, float)):
        raise Refused("load_delay is a number of seconds")
    for name in COUNTS:
        if not isinstance(changes.get(name) or 0, int) or (changes.get(name) or 0) < 0:
            raise Refused(f"{name} is a count")
    if changes.get("nouveau") and "nvidia" in kernel.modules:
        raise Refused("nouveau cannot take the GPUs while nvidia is loaded")


def _expect(what, values, allowed):
    for value in values:
        if value not in allowed:
            raise Refused(f"{value!r} is not {what}; choose from {', '.join(map(str, allowed))}")
