"""One pass over a node whose driver another pod installs: toolkit, device nodes, spec, then containerd."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ..._core import system
from ..._core.errors import Failed, GpuError
from ..._core.plan import Plan
from ..boot import bring_up
from ..cdi.settings import Settings
from ..gpu import inventory, nvml, roots, toolkit
from ..host import records
from ..host.lock import converge
from ..runtimes.containerd import effective, planner
from ..runtimes.containerd_shared import daemon
from ..runtimes.plugin_settings import CDI_PREFIX
from ..runtimes.request import Request
from ..runtimes.transaction import flow
from ..toolkit import config as toolkit_config
from ..toolkit import strictness, unpacked, wrapper

HANDLER = "nvidia-cdi"


class DriverError(Failed):
    """The driver is not there yet."""


class RestartError(Failed):
    """containerd was restarted in vain."""


@dataclass(frozen=True)
class Wish:
    toolkit_folder: str
    strategy: str
    strict: bool | None
    mig: bool
    take_over: bool
    allow_disruption: bool


def run(wish: Wish) -> Iterator[str]:
    """Provision the node, and yield what it changes. containerd is left alone until its handler has a spec."""
    settings = Settings(driver_root=system.COS_DRIVER_ROOT)
    yield from _told(converge(partial(_plan_toolkit, wish, settings), check=False))
    try:
        if wish.mig and not all(gpu.mig_devices for gpu in nvml.snapshot(roots.find(settings.driver_root)).gpus):
            raise Failed("The pool is partitioned, and a GPU has no MIG instances yet.")
        yield from _told(converge(partial(bring_up.plan, settings), check=False))
    except GpuError as error:
        raise DriverError(f"Waiting for the driver: {error}") from error
    yield from _told(converge(partial(_plan_records, settings), check=False))
    yield from _containerd(wish, settings)


def _told(plan: Plan) -> list[str]:
    return [*(step.summary for step in plan.steps), *plan.warnings]


def _plan_toolkit(wish: Wish, settings: Settings) -> Plan:
    # containerd has CDI on here, so it reads a plugin's annotations itself, unless it is too old for that.
    prefixes = [CDI_PREFIX] if wish.strategy == "cdi-annotations" else []
    switches = {**toolkit_config.switches(wish.strategy, wish.strict), toolkit.PREFIXES: prefixes}
    # After a boot there is no wrapper's config, and no pod that has got a GPU through it.
    if wish.strict and not toolkit.needs_privilege() and os.path.exists(toolkit.WRAPPER_CONFIG):
        strictness.require_no_pod_loses_its_gpu(wish.allow_disruption)
    plan = unpacked.plan_copy(wish.toolkit_folder)
    return plan.then("write the wrapper", partial(wrapper.plan, switches, settings.spec_dirs))


def _plan_records(settings: Settings) -> Plan:
    plan = inventory.plan([])
    records.CDI.plan_save(plan, settings)
    return plan


def _containerd(wish: Wish, settings: Settings) -> list[str]:
    request = Request(
        handlers={HANDLER: toolkit.CDI_WRAPPER},
        container_annotations={HANDLER: [f"{CDI_PREFIX}*"]} if wish.strategy == "cdi-annotations" else {},
        spec_dirs=settings.spec_dirs,
        take_over=wish.take_over,
        allow_disruption=wish.allow_disruption,
    )
    before = daemon.find()
    try:
        done = flow.run(planner.ContainerdJournal, partial(planner.make, request, check=False), None, check=False)
    except GpuError as error:
        after = daemon.find()
        raise (RestartError if before and after and before.pid != after.pid else Failed)(str(error)) from error
    found = effective.observe()
    if not found or HANDLER not in (found.live_handlers or {}):
        raise Failed(f"containerd is not running with the handler {HANDLER}.")
    return [*(change.summary for change in done.changes), *done.warnings]
