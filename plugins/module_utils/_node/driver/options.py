"""Plan and undo what the user can ask for beyond the driver itself."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._core.plan import Plan
from ..gpu import kmod, services
from ..kernel import module_params, secure_boot, selinux
from . import companions, settings
from .request import Wanted, kernel_release

PENDING = (
    "The loaded NVIDIA module has other parameters than those that are set now. An upgrade is pending: "
    "the upgrade playbook reloads it, and so does a reboot."
)


@dataclass(frozen=True)
class Options:
    parameters: module_params.Wanted
    signing: secure_boot.Request
    beside: companions.Request
    peermem: bool | None
    selinux_devices: bool | None

    @classmethod
    def of(cls, values: dict[str, Any], wanted: Wanted, image_fabric: str | None = None) -> Options:
        dcgm = (services.DCGM,) if values["dcgm"] else ()
        units = (services.DCGM, services.EXPORTER) if values["dcgm_exporter"] else dcgm
        return cls(
            module_params.Wanted.of(values["module_params"], values["module_file"]),
            secure_boot.Request.of(values),
            companions.Request(
                wanted, units, values["allow_disruption"], kernel_release(values["kernel"]), image_fabric
            ),
            values["peermem"],
            values["selinux_devices"],
        )


def plan_settings(options: Options, defaults: Plan) -> Plan:
    """Plan what needs no driver, and has to be in place before one is loaded. `defaults` sets our own parameters."""
    result = module_params.plan(options.parameters)
    result.extend(defaults)
    if kmod.loaded():
        result.then("leave the loaded module as it is, so that an upgrade is pending", _plan_pending)
    result.extend(selinux.plan(options.selinux_devices))
    return result


def _plan_pending() -> Plan:
    pending = module_params.awaits_reload()
    return Plan(warnings=[PENDING] if pending else [], result={"reload_pending": pending})


def plan_undo(allow_disruption: bool) -> Plan:
    result = Plan()
    dcgm = partial(companions.plan_remove_dcgm, allow_disruption)
    for part in (dcgm, module_params.plan_undo, selinux.plan_undo, secure_boot.plan_undo, settings.DRIVER.plan_forget):
        result.extend(part())
    return result
