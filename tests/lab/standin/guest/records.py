"""Writes the text that the C libraries read from /dev/.lab/kernel. driver/kernel.c is the other half."""

import re

MIG_MODES = {"unsupported": -1, "disabled": 0, "enabled": 1}


def render(gpus, **values):
    """One `key value` line for each value that is set, then the GPUs, each followed by what belongs to it."""
    lines = [f"{key} {int(value) if value is True else value}" for key, value in values.items() if value]
    for gpu in gpus:
        lines.append(
            f"gpu {gpu['uuid']} {gpu['minor']} {gpu['pci_bus_id']} {gpu['pci_device_id']} {gpu['memory_mib']} "
            f"{gpu['compute_capability']} {MIG_MODES[gpu['mig_mode']]} {gpu.get('state', 'ok')} {gpu['name']}"
        )
        lines += [f"process {pid}" for pid in gpu.get("processes", [])]
        for mig in gpu["mig_devices"]:
            memory = int(re.search(r"(\d+)gb", mig["profile"])[1]) * 1024 - 256
            lines.append(
                f"mig {mig['uuid']} {mig['gi']} {mig['ci']} {mig['gi_cap_minor']} {mig['ci_cap_minor']} "
                f"{memory} {mig['profile']}"
            )
            lines += [f"process {pid}" for pid in mig.get("processes", [])]
    return "".join(f"{line}\n" for line in lines)
