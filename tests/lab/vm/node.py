"""A node that is a virtual machine. It has the calls of `lab.Node`, apart from those that need Docker."""

import json
import shlex
import shutil
import time

from .. import hardware as hardware_presets
from .. import keys, machine
from ..libraries import scratch_dir
from ..machine import LabError
from ..node import BOOT_ID, HARDWARE_FILE, Node, ssh_options
from ..standin.toolkit import cache
from . import disk, kernel, qemu

BOOT_TIMEOUT = 900
SSH_TIMEOUT = 120
# A shared connection has to notice a machine that went down without closing it.
SSH_SETTINGS = ("ServerAliveInterval=10", "ServerAliveCountMax=12", "BatchMode=yes")
# The guest's kernel hands out dynamic majors from 254 downwards, and does not get as far as these.
MAJORS = list(range(496, 512))


class VirtualMachine(Node):
    def __init__(self, name):
        super().__init__(name)
        self.folder = machine.cache_dir() / "vms" / name

    def __repr__(self):
        return f"VirtualMachine({self.name!r})"

    @classmethod
    def create(cls, name, hardware="2xt4"):
        """Start a machine on a new disk, replacing any of that name, and wait until it has booted."""
        node = cls(name)
        files = {
            HARDWARE_FILE: json.dumps({**hardware_presets.load(hardware), "majors": MAJORS}),
            "/etc/hostname": f"{name}\n",
            "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",
            f"{cache.FOLDER}/.keep": "",
        }
        machine.install_missing(qemu.PACKAGES)
        built = kernel.folder()
        node.remove()
        node.folder.mkdir(parents=True)
        (node.folder / "kernel").symlink_to(built)
        disk.write(node.folder / "disk", built, files)
        node.power_on()
        return node

    @classmethod
    def all(cls):
        """Return the machines that were made with this cache folder, running or not."""
        return [cls(folder.name) for folder in sorted(machine.cache_dir().glob("vms/*"))]

    def exists(self):
        return self.folder.exists()

    def power_on(self):
        qemu.start(self.folder)
        self._wait_for_boot()

    def power_off(self):
        """Kill QEMU. Whatever the machine has not yet written to its disk is lost."""
        qemu.kill(self.folder)

    def power_cycle(self):
        self.power_off()
        self.power_on()

    def remove(self):
        self.power_off()
        if self.exists():
            shutil.rmtree(self.folder)

    def _route(self):
        return {
            "ansible_host": "127.0.0.1",
            "ansible_port": self._port(),
            "ansible_ssh_args": shlex.join(ssh_options(*SSH_SETTINGS)),
            "ansible_timeout": SSH_TIMEOUT,
        }

    def _port(self):
        if qemu.pid(self.folder) is None:
            raise LabError(f"The virtual machine {self.name} is not running.{self._console()}")
        return int((self.folder / "port").read_text())

    def _exec(self, words, check=True, input=None, text=True, timeout=None):
        options = ssh_options(*SSH_SETTINGS, f"ControlPath={scratch_dir()}/vm-%p", f"ConnectTimeout={SSH_TIMEOUT}")
        ssh = ["ssh", *options, "-i", keys.ssh_key(), "-p", self._port(), "root@127.0.0.1"]
        return machine.run(*ssh, shlex.join(map(str, words)), check=check, input=input, text=text, timeout=timeout)

    def _poll_for_boot(self, after):
        deadline = time.monotonic() + BOOT_TIMEOUT
        while time.monotonic() < deadline:
            answer = self.run(f"cat {BOOT_ID}; timeout 60 systemctl is-system-running --wait", check=False)
            answer = answer.stdout.split()
            if len(answer) == 2 and answer[0] != after and answer[1] in ("running", "degraded"):
                return
            time.sleep(2)
        raise LabError(f"{self.name} did not finish booting within {BOOT_TIMEOUT} s.{self._console()}")

    def _console(self):
        log = self.folder / "console.log"
        return f" Its console ends:\n{log.read_text(errors='replace')[-3000:]}" if log.exists() else ""
