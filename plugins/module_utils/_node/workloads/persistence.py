"""What follows a change of layout or binding: the CDI spec at once, and the units that repeat it at each boot."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..boot import agent, bring_up, units
from ..cdi import own_spec, registry, schema
from ..gpu import pci, services
from ..host import systemd

STOCK_REFRESH = "nvidia-cdi-refresh.service"
UPDATE_SPEC = "bring the CDI spec up to date"


def plan_spec() -> Plan:
    settings, result = agent.recorded_settings(), Plan()
    if settings and all(gpu.passed_through for gpu in pci.gpus()):
        result.extend(own_spec.plan_vacate(settings.target))
    elif settings:
        made = bring_up.plan(settings)
        result.steps, result.warnings = made.steps, made.warnings
    elif systemd.booted() and (stock := plan_stock_spec()).steps:
        result = stock
    elif _has_other_spec():
        result.warnings.append(
            "The CDI spec on this node is not the nvidia_cdi role's, and no longer matches the GPUs. "
            "Make it again, or run that role, after which it follows every change."
        )
    return result


def plan_stock_spec() -> Plan:
    """Have NVIDIA's own refresh unit make its spec again, where it is enabled."""
    result = Plan()
    if systemd.file_state(STOCK_REFRESH) == "enabled":
        result.add(f"restart {STOCK_REFRESH}", partial(systemd.systemctl, "restart", STOCK_REFRESH, check=False))
    return result


def _has_other_spec() -> bool:
    specs = registry.inspect(schema.SPEC_DIRS, schema.VERSIONS[-1]).specs
    return any(spec["kind"] == schema.GPU_KIND for spec in specs.values())


def mend_spec() -> None:
    """After a layout was restored: instances that were made again have new ids."""
    with contextlib.suppress(GpuError):
        plan_spec().apply()


def refuse_transient(values: dict[str, Any]) -> None:
    """Raise GpuError if no boot could repeat what is to persist, unless the user accepts that."""
    allowed = values["allow_transient"] or not values["persist"]
    agent.refuse_transient(allowed)
    if not allowed and not systemd.booted():
        raise GpuError(
            "systemd is not running on this node, so the next boot would forget this set-up. Nothing was changed. "
            "To accept that, run again with gpu_allow_transient=true."
        )


def finish(result: Plan, *, changes_gpus: bool, bundle: bytes | None, allow_disruption: bool) -> Plan:
    """`bundle` is the gpu-node program, or None where nothing is to outlast the next boot."""
    if not result.steps and agent.recorded_settings():
        # An interrupted run may have changed the GPUs and not the spec.
        with contextlib.suppress(GpuError):  # The nvidia_cdi role says why no spec can be made.
            result.extend(plan_spec())
    if bundle is not None and not systemd.booted():
        result.warnings.append("systemd is not running on this node, so nothing will repeat this at boot.")
    elif bundle is not None:
        plan_units = partial(agent.plan_program, bundle, units.installed_wait(), [], allow_disruption)
        if result.steps:
            # Its refusals come before the first change.
            plan_units()
        result.then("have each boot do the same", plan_units)
    if changes_gpus:
        result.add(UPDATE_SPEC, lambda: services.plan_resume().then(UPDATE_SPEC, _plan_spec_after_change))
    return result


def _plan_spec_after_change() -> Plan:
    try:
        return plan_spec()
    except GpuError as error:
        raise GpuError(f"The GPUs were changed as asked, but the CDI spec could not follow. {error}") from error
