"""What the simulated kernel knows: hardware and faults, which last, and the running state, which a boot forgets."""

import contextlib
import fcntl
import json
import os
from pathlib import Path

from . import cards

HARDWARE = Path("/var/lib/lab/hardware.json")
SETTINGS = Path("/var/lib/lab/settings.json")
INFOROM = Path("/var/lib/lab/inforom.json")  # address -> the MIG mode at the next boot, once MIG was written to
RESETS = Path("/var/lib/lab/resets")  # the address of each GPU that was reset, one a line
ECC = Path("/var/lib/lab/ecc.json")  # address -> the current and the pending mode, once it was written to
SETTER_CALLS = Path("/var/lib/lab/setter-calls")
RUNNING = Path("/run/lab/running.json")
SHARED = Path("/dev/.lab")  # also bound into containers
RELEASE = os.uname().release
DAEMONS = ("nvidia-persistenced", "nvidia-fabricmanager", "nvidia-vgpu-mgr")
DEFAULTS = {
    "uvm_major": None,
    "load_delay": 0,
    "gpu_states": {},
    "health": {},
    "cuda_faults": {},
    "busy": [],
    "nouveau": None,
    "dkms_fails": False,
    "insmod_fails": False,
    "bad_drivers": {},
    "secure_boot": False,
    "gpu_reset_unsupported": False,
    "mig_profiles_need_mode": False,
    "mig_create_fails": 0,
    "mig_create_fails_from": 0,
    "vgpu_create_fails": 0,
    "vgpu_create_fails_from": 0,
    "sriov_fails": 0,
    "iommu": "on",
    "cpu_vendor": "GenuineIntel",
    "boot_vga": None,
    "fabric": {},
    "affinity": {},
    "acs": {},
    "ib_ports": {},
    "hypervisor": None,
    "busy_modules": [],
    "imex_major": None,
    "dra_fault": None,
}
BUSY_PID = 4242
GPU_STATES = ("ok", "lost", "hung", "stalled", "gone")


class Refused(Exception):
    """A command fails with this message."""


def expect(what, values, allowed):
    for value in values:
        if value not in allowed:
            raise Refused(f"{value!r} is not {what}; choose from {', '.join(map(str, allowed))}")


def read(path, default):
    return json.loads(path.read_text()) if path.exists() else default


def replace(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(text if isinstance(text, bytes) else text.encode())
    partial.rename(path)


def settings():
    return {**DEFAULTS, **read(SETTINGS, {})}


def is_running(daemon):
    """A daemon holds a lock for as long as it lives."""
    return is_locked(SHARED / daemon, fcntl.LOCK_SH)


def is_locked(path, against):
    with open(path) as handle:
        try:
            fcntl.flock(handle, against | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Kernel:
    def __init__(self):
        self.hardware = json.loads(HARDWARE.read_text())
        self.settings = settings()
        self.inforom = read(INFOROM, {})
        self.ecc = read(ECC, {})
        self.running = read(RUNNING, {"modules": {}})
        self.modules = self.running["modules"]
        self.cards = self.running.setdefault("cards", {})
        # By address. A function that is not in `bindings` has the driver that takes it by itself.
        self.bindings = self.running.setdefault("bindings", {})
        self.overrides = self.running.setdefault("overrides", {})

    def card(self, gpu):
        """How a GPU is partitioned."""
        address = gpu["pci_address"]
        if address not in self.cards:
            self.cards[address] = cards.new(gpu, self.inforom.get(address))
        return self.cards[address]

    def release(self, gpu):
        """The driver lets go of a GPU, which keeps only an Ampere's MIG mode."""
        mode = self.card(gpu)["mig_mode"]
        del self.cards[gpu["pci_address"]]
        if cards.is_ampere(gpu):
            self.card(gpu)["mig_mode"] = mode

    def gpus(self):
        """The GPUs on the bus, with their faults and MIG devices filled in."""
        busy = self.settings["busy"]
        found = []
        for fitted in self.hardware["gpus"]:
            gpu = dict(fitted)
            for fault in self.faults("health", gpu):
                gpu.update({key: fault[key] for key in ("state", "uuid") if key in fault})
            state = self.settings["gpu_states"].get(gpu["pci_address"], gpu.get("state", "ok"))
            if state == "gone":
                continue
            devices = cards.mig_devices(gpu, self.card(gpu))
            devices = [{**mig, "processes": [BUSY_PID]} if mig["uuid"] in busy else mig for mig in devices]
            processes = [BUSY_PID] if gpu["pci_address"] in busy else gpu.get("processes", [])
            found.append({**gpu, "state": state, "processes": processes, "mig_devices": devices})
        return found

    def faults(self, setting, gpu):
        """A GPU's entries in `health` or `cuda_faults`."""
        return self.settings[setting].get(gpu["pci_address"], [])

    def strikes(self, fault):
        """Count one attempt. It fails if it is the Nth of the setting `fault`, or not before that of `fault`_from."""
        once, onwards = self.settings[fault], self.settings[f"{fault}_from"]
        if once or onwards > 1:
            self.configure({fault: max(once - 1, 0), f"{fault}_from": onwards - (onwards > 1)})
        return 1 in (once, onwards)

    def configure(self, changes):
        self.settings.update(changes)
        replace(SETTINGS, json.dumps(self.settings))

    def native_driver(self, gpu):
        """The loaded driver that takes a GPU by itself."""
        if "nouveau" in self.modules:
            return "nouveau"
        return "nvidia" if "nvidia" in self.modules and supports(self.modules["nvidia"], gpu) else None

    def bound_gpus(self):
        """The GPUs that the loaded nvidia module drives."""
        return [
            gpu for gpu in self.gpus() if self.bindings.get(gpu["pci_address"], self.native_driver(gpu)) == "nvidia"
        ]

    def flaw(self, module):
        """What is wrong with the version of a module, if anything."""
        return self.settings["bad_drivers"].get(module.get("version"))

    def switch_bridges(self):
        """The devices through which the NVSwitches of a B200 board are managed."""
        return [device for device in self.hardware.get("devices", []) if "SW_MNG" in device.get("vpd", "")]

    def fabric(self):
        """The ids of the NVLink fabric that reaches beyond this node, if there is one."""
        return {**self.hardware.get("fabric", {}), **self.settings["fabric"]}

    def is_vgpu_host(self):
        return self.modules.get("nvidia", {}).get("vgpu_host", False)

    def holders(self, name):
        """The loaded modules that need this one."""
        return [other for other, module in self.modules.items() if name in module.get("depends", [])]

    def refcount(self, name):
        users = len(self.holders(name)) + (name in self.settings["busy_modules"])
        if name == "nouveau":
            return int(self.settings["nouveau"] == "in-use")
        if name in ("nvidia", "nvidia_uvm"):
            users += len(self.settings["busy"])
        if name == "nvidia":
            users += sum(map(is_running, DAEMONS))
        if name == "nvidia_vgpu_vfio":
            users += sum(len(card["vgpus"]) for card in self.cards.values())
        if name == "vfio_pci":
            users += sum(self.bindings.get(address) == "vfio-pci" for address in self.running.get("vms", {}))
        return users

    def major(self, name):
        """A dynamic major: the usual one if this machine has it free."""
        majors = self.hardware["majors"]
        fixed = dict(zip(("nvidia-nvswitch", "nvidia-nvlink", "nvidia-caps"), majors))
        return fixed.get(name) or self.settings["uvm_major"] or (510 if 510 in majors else majors[-1])

    def free_major(self):
        """The lowest dynamic major that no module has, and that UVM will not ask for."""
        taken = {self.major("nvidia-uvm"), *self.hardware["majors"][:3]}
        taken.update(module.get(key) for module in self.modules.values() for key in ("major", "own_major"))
        return next(major for major in self.hardware["majors"] if major not in taken)


def supports(module, gpu):
    if "license" not in module:  # the module of a description drives whatever that lists
        return True
    device, branch = int(gpu["pci_device_id"], 16), int(module["version"].split(".")[0])
    if module["license"] != "NVIDIA":
        return device >= 0x1E00
    return (0x1340 if branch <= 580 else 0x1E00) <= device < 0x2900


@contextlib.contextmanager
def changing(for_client=False):
    """The kernel, locked. Afterwards its state is saved and shown in /proc and /sys.

    With `for_client` the change is made for a process that has the GPUs open.
    """
    from .gpu_settings import expire
    from .views import publish

    if os.geteuid():
        raise Refused("ERROR: Operation not permitted")
    os.umask(0o022)
    with open(RUNNING.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel = Kernel()
        if not for_client:
            expire(kernel)
        try:
            yield kernel
        finally:
            replace(RUNNING, json.dumps(kernel.running))
            publish(kernel)
