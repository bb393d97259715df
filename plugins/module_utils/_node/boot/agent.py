"""Make the spec now, then install gpu-node, its wanted state and its units so that each boot makes it again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from ..cdi.settings import Settings
from ..gpu import inventory
from ..host import program, state, systemd
from ..host.errors import NodeError
from ..host.plan import Plan
from . import bring_up, units

MAX_WAIT = 3600


def recorded_settings() -> Settings | None:
    record = state.load(units.RECORD)
    return Settings.of(record) if record else None


def plan(settings: Settings, bundle: bytes, wait: int, forget: Sequence[str], *, check: bool) -> Plan:
    if not settings.in_spec_dirs:
        raise NodeError(
            f"Runtimes would not find {settings.target}: it is outside {', '.join(settings.spec_dirs)}. "
            "Choose another path, or add its folder to gpu_cdi_spec_dirs."
        )
    if not 0 <= wait <= MAX_WAIT:
        raise NodeError(f"The wait for the driver at boot must be 0 to {MAX_WAIT} seconds, not {wait}.")
    if not systemd.booted():
        raise NodeError("systemd is not running on this node, so nothing could rebuild the spec at boot.")
    before, gpus = recorded_settings(), inventory.plan(forget)
    make_spec = partial(bring_up.plan, settings, before.target if before else None)
    try:
        result = make_spec()
    except NodeError as error:
        if not check:
            raise
        # A check has not run the roles before this one, which may be what mends this.
        result = Plan(warnings=[f"As the node is now, no spec can be made: {error}"])
        result.add(f"update {settings.target}", make_spec)
    # Only after the spec, so that settings which cannot work are never recorded.
    result.file(program.PATH, program.executable(bundle), 0o755)
    result.file(state.path(units.RECORD), state.render(asdict(settings)))
    result.extend(gpus)
    result.extend(units.plan(wait))
    return result
