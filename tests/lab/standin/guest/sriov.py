"""sriov-manage, which enables and disables a GPU's virtual functions."""

import argparse
import shutil

from . import clients, state, vgpu_types, vgpus
from .state import Refused


def main(arguments):
    parser = argparse.ArgumentParser(prog="sriov-manage")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("-e", metavar="BDF|ALL")
    choice.add_argument("-d", metavar="BDF|ALL")
    options = parser.parse_args(arguments)
    target = (options.e or options.d).lower()
    if not shutil.which("lspci"):
        raise Refused("lspci: command not found")
    with state.changing() as kernel:
        if not kernel.is_vgpu_host():
            raise Refused("the vGPU manager's nvidia module is not loaded")
        capable = [gpu for gpu in kernel.bound_gpus() if vgpu_types.of(gpu).functions]
        chosen = [gpu for gpu in capable if target in ("all", gpu["pci_address"], gpu["pci_bus_id"].lower())]
        if not chosen and target != "all":
            raise Refused(f"{target} is not a GPU with SR-IOV that the nvidia driver has")
        if kernel.settings["sriov_fails"]:
            kernel.configure({"sriov_fails": kernel.settings["sriov_fails"] - 1})
            return
        for gpu in chosen:
            _set(kernel, gpu, vgpu_types.of(gpu).functions if options.e else 0)


def _set(kernel, gpu, count):
    card, address = kernel.card(gpu), gpu["pci_address"]
    if card["functions"] == count:
        print(f"GPU at {address} already has VFs {'enabled' if count else 'disabled'}.")
        return
    print(f"{'Enabling' if count else 'Disabling'} VFs on {address}")
    if clients.attached(kernel, gpu) or any(map(vgpus.is_held, card["vgpus"])):
        raise Refused(f"Cannot obtain unbindLock for {address}")
    card.update(functions=count, instances=[], mixed=False, vgpus=[])
