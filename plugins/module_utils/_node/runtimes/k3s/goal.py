"""Work out the least that K3s needs beyond its own detection: nothing, a drop-in, or a part of its template."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from ...._core import files
from ...._core.errors import GpuError, Refused
from ...formats import tables, toml_editor, toml_reader
from ...formats.tables import Table
from ..containerd_shared import checks, handlers
from ..containerd_shared.config import BINARY, CRI_V2, CRI_V3, MAX_FILE_BYTES, RUNTIMES, Config, describe_all
from ..containerd_shared.handlers import Claims
from ..request import Request
from . import forecast, template
from .forecast import Forecast

HEADER = b"# Written by gpunode.provision, which replaces this file at each run.\n"
# By the containerd that comes with it: the first releases whose templates can extend the base.
HAS_BASE = (1, 7, 3)


@dataclass(frozen=True)
class Goal:
    config: Config
    """containerd would load this."""
    request: Request
    """This much of the request can be met."""
    method: str
    model: str
    """Our handlers are copied from this one."""
    template: bytes | None = None
    """This is None if the template needs nothing of ours, and may go if we created it."""
    drop_in: bytes | None = None
    warnings: list[str] = field(default_factory=list)


def make(ahead: Forecast, request: Request) -> Goal:
    """Return the goal. Where `copy_cri_table` or the CDI switch is None, our drop-in tells an earlier run's choice."""
    found, ours = ahead.config, _our_table(ahead)
    # On containerd 1 a drop-in is always a copy.
    copy_cri_table = ours is not None if request.copy_cri_table is None else request.copy_cri_table
    if request.enable_cdi is None:
        request = replace(request, enable_cdi=ours is None or bool(ours.get("enable_cdi", not _is_1_7(found))))
    checks.refuse_unreadable(found)
    checks.refuse_ignored_settings(found)
    request = _with_their_spelling(found, request)
    wanted, _stale, claims = handlers.needs(found, request, Claims())
    goal = Goal(found, request, "detection", claims.template, template=ahead.theirs if ahead.decisive else None)
    if not wanted:
        return goal
    if found.merges or copy_cri_table:
        return _by_drop_in(ahead, goal, wanted)
    return _by_template(ahead, goal, wanted)


def _our_table(ahead: Forecast) -> Table | None:
    """Return the CRI table of our drop-in, or None if there is no drop-in."""
    content = files.read_bytes(ahead.drop_in, MAX_FILE_BYTES)
    if content is None:
        return None
    try:
        plugins = tables.subtable(toml_reader.parse(content, ahead.drop_in), ("plugins",))
    except GpuError:
        return {"enable_cdi": True}  # It is written anew.
    return tables.subtable(plugins, (CRI_V3,)) or tables.subtable(plugins, (CRI_V2,))


def _is_1_7(found: Config) -> bool:
    """Return whether this is the one release that has CDI and leaves it off by default."""
    return found.release[:2] == (1, 7)


def _with_their_spelling(found: Config, request: Request) -> Request:
    """Return the request with each binary as the config spells it, since /bin and /usr/bin can be one folder."""
    table, binaries = found.cri_table(*found.cri_sources), dict(request.handlers)
    for name, binary in request.handlers.items():
        theirs = str(tables.get(table, (*RUNTIMES, name, *BINARY)))
        if os.path.isabs(theirs) and os.path.realpath(theirs) == os.path.realpath(binary):
            binaries[name] = theirs
    return replace(request, handlers=binaries)


def _by_drop_in(ahead: Forecast, goal: Goal, wanted: Table) -> Goal:
    found = ahead.config
    if found.merges and found.version == 1:
        raise Refused(
            f"{ahead.template_path} gives a version 1 config, which containerd 2 does not merge with a drop-in. "
            f'Write it as {template.V3}, starting with {{{{ template "base" . }}}}.'
        )
    data: Table = {"version": found.version}
    tables.put(
        data, found.cri_path, wanted if found.merges else tables.merged(found.cri_table(*found.cri_sources), wanted)
    )
    content = toml_editor.rewrite(HEADER, data, ahead.drop_in)
    goal = replace(goal, config=found.with_content(ahead.drop_in, content), method="drop-in", drop_in=content)
    if goal.config.loads(ahead.drop_in):
        return goal
    pattern = f"{os.path.dirname(ahead.drop_in)}/*.toml"
    if "imports" in found.root.data:
        raise Refused(f'{ahead.template_path} has its own `imports`. Add "{pattern}" to them, and restart.')
    importing = goal.config.with_data(found.root.path, {**found.root.data, "imports": [pattern]})
    return replace(goal, config=importing, template=template.importing(_theirs(ahead), pattern))


def _by_template(ahead: Forecast, goal: Goal, wanted: Table) -> Goal:
    """Extend the template. On containerd 1 it can add tables, but no key to a table that the base has."""
    found = ahead.config
    declared = tables.subtable(found.cri_table(found.root), RUNTIMES)
    new = {name: table for name, table in tables.subtable(wanted, RUNTIMES).items() if name not in declared}
    closed = [path for path, _value in tables.leaves(wanted) if not (path[:2] == RUNTIMES and path[2] in new)]
    remedy = (
        "To set it in a copy of the whole CRI table, run with copy_cri_table=true "
        "(nvidia_runtime_k3s_copy_cri_table), or upgrade to a release with containerd 2."
    )
    if ("enable_cdi",) in closed and goal.request.enable_cdi:
        closed.remove(("enable_cdi",))
        warning = f"CDI stays off in this containerd 1.7, so only the NVIDIA handlers give out GPUs. {remedy}"
        goal = replace(goal, request=replace(goal.request, enable_cdi=False), warnings=[warning])
    if closed:
        raise Refused(f"With containerd 1 no template or drop-in can change only {describe_all(closed)}. {remedy}")
    if not new:
        return goal
    data = found.data(found.root.path)
    tables.put(data, (*found.cri_path, *RUNTIMES), {**declared, **new})
    content = template.appending(_theirs(ahead), found.cri_path, new)
    return replace(goal, config=found.with_data(found.root.path, data), method="template", template=content)


def _theirs(ahead: Forecast) -> bytes:
    if ahead.theirs is None and ahead.config.release < HAS_BASE:
        raise Refused(
            f"This release is too old to extend its base template, and does not find "
            f"{forecast.DETECTED['nvidia-cdi']} by itself. Upgrade it, or write a whole {ahead.template_path}."
        )
    return template.BASE if ahead.theirs is None else ahead.theirs
