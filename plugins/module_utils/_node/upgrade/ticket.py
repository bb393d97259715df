"""Say what an upgrade would do to a node, for --check --diff. The phases do the work."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..._core.plan import Plan
from ..driver import installed
from ..driver.packages import STACK
from ..gpu import services, usage
from ..kernel import module_params, next_kernel
from ..packages import offers
from . import journal, machines, move, package_set, pending
from .goal import PACKAGES, Driver
from .request import Request


def plan(request: Request) -> Plan:
    """Return steps that only describe the upgrade, and do nothing."""
    begun, result = journal.load(), Plan()
    driver, drains = Driver.find(request, begun), pending.drains(request, begun)
    version, flavour = driver.heading if driver else ("", None)
    changes = driver is not None and (request.target or version, driver.wish.flavour) != (version, flavour)
    reloads = changes or pending.reconfigures(request, driver is not None) or pending.stale_module() is not None
    due = pending.reboot() if request.allow_reboot else None
    daemons = ", ".join(services.running(services.units()))

    def say(summary: str, *details: str) -> None:
        result.add(summary, Plan, details=details)

    if begun:
        say(f"take over the unfinished upgrade, which came as far as the stage {begun.stage}")
    if drains:
        say(pending.drain_phrase(drains))
    if moving := move.asked(request, begun):
        say(move.phrase(moving))
        say("verify the node, and return it to service")
        return result
    if request.accept:
        say("test the GPUs under load before and after the change, if this node is a canary")
    if request.stop_vms and (vms := machines.affected(reboot=bool(due))):
        say("shut down the virtual machines, and start them again afterwards", usage.located(vms))
    if daemons:
        say(f"stop {daemons}")
    if driver:
        result.extend(module_params.plan(request.module_params))
    if driver and changes:
        target = request.target or version
        say(f"change the {driver.kind.title} from {version} to {target}", *_change(driver, target))
    if due:
        say(f"reboot the node, since {due}")
    elif reloads and request.allow_reboot:
        say("reload the driver's modules, or reboot the node if they cannot be unloaded")
    elif reloads:
        say("reload the driver's modules, with no reboot")
    if daemons:
        say(f"start {daemons}")
    say("verify the node, and return it to service" if drains else "verify the node")
    return result


def _change(driver: Driver, target: str) -> Iterator[str]:
    request, (version, flavour) = driver.request, driver.heading
    if flavour not in (None, driver.wish.flavour):
        yield f"change from the {flavour} modules to the {driver.wish.flavour} ones"
    if driver.method == PACKAGES:
        if not package_set.keeps_names(request.wanted):
            yield from offers.details(request.wanted.packages_from().repository)
        yield f"replace {', '.join(sorted(installed.packages(version)))} with their successors in {target}"
        yield from STACK.details(target, request.wanted.pin, installs=not package_set.keeps_names(request.wanted))
    kernels = dict.fromkeys(
        (os.uname().release, next_kernel.release()) if request.allow_reboot else (os.uname().release,)
    )
    yield f"provide the modules for kernel {' and '.join(kernels)}, and rebuild the initramfs"
    if request.require_rollback:
        yield f"keep the files of {driver.version}, and go back to it if the node fails its verification"
