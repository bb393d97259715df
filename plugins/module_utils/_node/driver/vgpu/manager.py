"""Give a host of virtual machines a running vGPU manager."""

from __future__ import annotations

from ...._core import commands
from ...._core.plan import Plan
from ...gpu import vgpu_manager
from ...kernel import guards
from ...packages import managers, offers, recipes
from ..file import software


def plan(request: software.Request) -> Plan:
    guards.host_gpus(released=request.after_switch)
    result, _version, reboots = software.plan(request)
    if reboots:
        return result
    result.extend(_plan_lspci(request))
    starts = [f"enable and start {unit}" for unit in vgpu_manager.UNITS]
    return result.then("load the vGPU manager and start its services", vgpu_manager.plan_running, starts.copy)


def _plan_lspci(request: software.Request) -> Plan:
    """Plan to install lspci if it is on offer. sriov-manage needs it for SR-IOV, and no package depends on it."""
    result = Plan()
    if commands.which("lspci") or not managers.exists():
        return result
    with managers.native().fresh() as offered:
        if offered(recipes.PCI_TOOLS):
            guards.before_installing(recipes.PCI_TOOLS, request.allow_disruption)
            result.add(f"install {recipes.PCI_TOOLS}", lambda: offers.update_and_install([recipes.PCI_TOOLS]))
    return result
