"""`gpu-node apply`: make the recorded state true, with no controller."""

from __future__ import annotations

import os
import time

from ..cdi.settings import Settings
from ..gpu import daemons, inventory, kernel, nodes, pci, roots
from ..host import state
from ..host.errors import NodeError
from ..host.plan import Plan, converge
from ..install import apt
from . import agent, bring_up, units

STAGES = ("all", "modules", "refresh")
SETTLE_SECONDS = 2


def run(stage: str, wait: float) -> int:
    settings = agent.recorded_settings()
    if settings is None:
        raise NodeError(f"{state.path(units.RECORD)} does not exist. Run the nvidia_cdi role on this node first.")
    if stage == "modules":
        _load_modules(settings)
        return 0
    return _refresh(settings) if stage == "refresh" else _boot(settings, wait)


def _boot(settings: Settings, wait: float) -> int:
    # A driver container starts only after the runtime, which must therefore not wait for it.
    deadline, said = time.monotonic() + (0 if settings.driver_root == roots.OPERATOR_ROOT else wait), None
    while True:
        try:
            _load_modules(settings)
            daemons.await_enabled(units.DAEMON_SECONDS)
            return _bring_up(settings)
        except NodeError as error:
            if time.monotonic() >= deadline:
                raise
            if str(error) != said:
                said = str(error)
                print(f"Waiting for the driver: {error}", flush=True)
            time.sleep(1)


def _refresh(settings: Settings) -> int:
    # Nodes outlive an unload. With none, the driver has not been up since boot, so it was not unloaded on purpose.
    if not os.path.exists(nodes.CONTROL):
        return _boot(settings, 0)
    while True:
        # systemd does not start this again for a change that comes while it runs.
        before = _watched()
        time.sleep(SETTLE_SECONDS)
        if apt.is_busy() or _watched() != before:
            continue
        if kernel.loaded() is None:
            raise NodeError("The NVIDIA kernel module is not loaded. The spec is updated once it is.")
        if units.active_state(units.BOOT) == "failed":
            daemons.await_enabled(units.DAEMON_SECONDS)
        status = _bring_up(settings)
        if _watched() == before:
            return status


def _watched() -> list[tuple[int, int] | None]:
    def identity(path: str) -> tuple[int, int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    return list(map(identity, units.REPLACED + units.TRANSIENT))


def _load_modules(settings: Settings) -> None:
    if bring_up.owns_driver(settings):
        _say(converge(kernel.plan_load, check=False))


def _bring_up(settings: Settings) -> int:
    plan = converge(lambda: bring_up.plan(settings), check=False)
    _say(plan)
    missing = sorted(set(inventory.expected()) - set(plan.result["answering"]))
    for address in missing:
        print(inventory.why_missing(address))
    if not missing:
        return 0
    return 1 if any(gpu.address in missing for gpu in pci.gpus()) else units.EXIT_NO_RETRY


def _say(plan: Plan) -> None:
    for line in (*(step.summary for step in plan.steps), *plan.warnings):
        print(line, flush=True)
