"""Who would lose a GPU in an upgrade, and the virtual machines that are stopped for it with consent."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

from ..._core import commands, files
from ..._core.errors import GpuError
from ..gpu import monitors, nodes, usage
from ..host import processes
from ..host.processes import Process
from ..kernel import guards, unload

POD = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")
VIRSH = ("virsh", "--connect", "qemu:///system")


def working() -> list[Process]:
    """The processes that have a GPU open, other than the driver's daemons. Only a reboot ends one that is stuck."""
    found = (each for each in processes.running() if each.name not in (*guards.DAEMONS, *usage.PAUSABLE))
    return [
        each
        for each in found
        if any(path.startswith("/dev/nvidia") for path in each.open_files)
        and not (each.survived_kill or monitors.owns(each))
    ]


def given() -> list[Process]:
    """One process of each container that has a GPU. It keeps the libraries that it started with."""
    return usage.Users().containers_with(nodes.CONTROL)


def pod_of(process: Process) -> str | None:
    found = POD.search(files.peek(f"/proc/{process.pid}/cgroup"))
    return found[1].replace("_", "-") if found else None


def pods() -> list[str]:
    return sorted(set(filter(None, map(pod_of, [*working(), *given()]))))


def named(found: Iterable[Process]) -> str:
    def title(process: Process) -> str:
        pod, unit = pod_of(process), re.search(r"/([^/\n]+\.service)$", files.peek(f"/proc/{process.pid}/cgroup"))
        return f"{process}{f' in the pod with UID {pod}' if pod else f' of {unit[1]}' if unit else ''}"

    return usage.listing(map(title, found))


def machines(*, every: bool) -> list[Process]:
    """Those that have a vGPU, or for a reboot every one."""
    with_vgpu = set(unload.machines())

    def is_machine(process: Process) -> bool:
        return any(path == "anon_inode:kvm-vm" or path.startswith("/dev/vfio/") for path in process.open_files)

    return [each for each in processes.running() if str(each) in with_vgpu or (every and is_machine(each))]


def domain_of(machine: Process) -> str | None:
    """Its name in libvirt, which doubles the commas in it."""
    found = (re.match(r"guest=((?:[^,]|,,)+)", word) for word in machine.argv)
    name = next((match[1].replace(",,", ",") for match in found if match), None)
    return name if name and commands.which("virsh") and not machine.in_pod else None


def why_not_stop(found: list[Process], consent: bool) -> str | None:
    if found and not consent:
        return f"Virtual machines run here: {named(found)}. Stop or migrate them, or set nvidia_upgrade_stop_vms."
    others = [each for each in found if domain_of(each) is None]
    if others:
        return f"libvirt does not run {named(others)}, so they cannot be shut down here. Stop them in your drain tasks."
    transient = commands.run([*VIRSH, "list", "--name", "--transient"]).out.splitlines() if found else []
    if lost := [name for name in map(domain_of, found) if name in transient]:
        return (
            f"libvirt has no definition of {usage.listing(map(str, lost))}, so it could not be started again. Define "
            "it with `virsh define`, or stop it in your drain tasks."
        )
    return None


def shut_down(found: list[Process], timeout: int) -> None:
    """None is ever turned off by force."""
    for machine in found:
        commands.run([*VIRSH, "shutdown", "--domain", str(domain_of(machine))])
    deadline = time.monotonic() + timeout
    while left := [each for each in found if each.open_files]:
        if time.monotonic() >= deadline:
            raise GpuError(f"{named(left)} did not shut down within {timeout} s. If it does so later, start it again.")
        time.sleep(0.5)


def start(domains: list[str]) -> list[str]:
    """Returns why each one did not start."""
    running = commands.run([*VIRSH, "list", "--name"], check=False).out.splitlines() if domains else []
    results = {
        name: commands.run([*VIRSH, "start", "--domain", name], timeout=600, check=False)
        for name in domains
        if name not in running
    }
    return [f"The virtual machine {name} did not start: {each.reason}" for name, each in results.items() if each.code]
