"""Sets faults, and applies them at boot."""

import json
import sys
import time

from . import bus, firmware, gpu_settings, health, hierarchy, initramfs, kernel_log, state, topology
from .state import Refused, expect

NOUVEAU = {"license": "GPL and additional rights"}
DRA_FAULTS = ("no-start", "no-prepare", "every-gpu", "wrong-gpu")
COUNTS = ("mig_create_fails", "mig_create_fails_from", "vgpu_create_fails", "vgpu_create_fails_from", "sriov_fails")


def boot(_arguments):
    with state.changing() as kernel:
        kernel.running["booted"] = time.monotonic()
        kernel.running["cmdline"] = firmware.boot_entry()
        firmware.show(kernel)
        _lose_power(kernel)
        if kernel.settings["nouveau"] and not initramfs.keeps_out("nouveau"):
            kernel.modules["nouveau"] = NOUVEAU


def power_cycle(_arguments):
    """For `simulate`, which cannot boot: faults and the log fare as in a boot, and the driver is loaded again."""
    with state.changing() as kernel:
        _lose_power(kernel)
        if "nvidia" in kernel.modules:
            kernel_log.note_load(kernel.modules["nvidia"])


def _lose_power(kernel):
    health.end(kernel, kernel.hardware["gpus"], "reboot")
    gpu_settings.restart(kernel, kernel.hardware["gpus"])
    kernel_log.empty()


def apply(kernel, changes):
    """Check settings and keep them. Lines for the log are written, not kept."""
    check(kernel, changes)
    changes = {key: health.stored(value) if key in health.SETTINGS else value for key, value in changes.items()}
    kernel_log.append(changes.pop("kernel_log", None) or [])
    kernel.configure({key: value or state.DEFAULTS[key] for key, value in changes.items()})
    if "health" in changes:
        health.forget_work(kernel.hardware["gpus"])


def configure(_arguments):
    changes = json.load(sys.stdin)
    with state.changing() as kernel:
        apply(kernel, changes)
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
    expect("a setting", changes, (*state.DEFAULTS, "kernel_log"))
    expect("a GPU", states, addresses)
    expect("a GPU state", states.values(), state.GPU_STATES)
    expect("a GPU or MIG device", changes.get("busy") or [], addresses + instances)
    expect("a driver's flaw", (changes.get("bad_drivers") or {}).values(), ("load", "cuda", "slow"))
    expect("a fault of the DRA driver", [changes.get("dra_fault")], (None, *DRA_FAULTS))
    expect("a state of nouveau", [changes.get("nouveau")], (None, "idle", "in-use"))
    expect("a state of the IOMMU", [changes.get("iommu")], (None, "on", "needs-flag", "off-in-firmware"))
    expect("a CPU vendor", [changes.get("cpu_vendor")], (None, *firmware.IOMMUS))
    expect("a GPU", [changes.get("boot_vga")], (None, *addresses))
    expect("a free major", map(changes.get, ("uvm_major", "imex_major")), (None, *kernel.hardware["majors"][3:]))
    if not isinstance(changes.get("load_delay") or 0, (int, float)):
        raise Refused("load_delay is a number of seconds")
    if not isinstance(changes.get("kernel_log") or [], list):
        raise Refused("kernel_log is a list of lines")
    health.check(kernel, changes)
    topology.check(kernel, changes)
    hierarchy.check(kernel, changes)
    for name in COUNTS:
        if not isinstance(changes.get(name) or 0, int) or (changes.get(name) or 0) < 0:
            raise Refused(f"{name} is a count")
    if changes.get("nouveau") and "nvidia" in kernel.modules:
        raise Refused("nouveau cannot take the GPUs while nvidia is loaded")
