"""Work out what a config lacks of the handlers and CDI settings that a request asks for."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace

from ...._core.errors import Refused
from ...formats import tables
from ...formats.tables import Path, Table
from .. import oci_runtime
from ..request import Request
from . import pod_annotations, settings
from .config import BINARY, DEFAULT_NAME, RUNC_TYPE, RUNTIMES, Config

CGROUP = ("options", "SystemdCgroup")


@dataclass(frozen=True)
class Claims:
    """This tells which handlers are ours."""

    keys: dict[str, list[list[str]]] = field(default_factory=dict)
    """We wrote these keys of each handler. Any others in its table are the user's."""
    binaries: dict[str, str] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)
    template: str = "runc"
    target: str = ""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """These container annotations were last asked for."""
    annotated: dict[str, list[str]] = field(default_factory=dict)
    """We wrote these, which include the inherited ones. Any others in a handler's list are the user's."""
    enable_cdi: bool | None = None
    """This was last asked for, also of a containerd that has no CDI."""


def needs(config: Config, request: Request, claims: Claims) -> tuple[Table, list[Path], Claims]:
    """Return what to put into the CRI table, what to take out of it, and the claims after that."""
    table = in_force(config)
    runtimes = tables.subtable(table, RUNTIMES)
    _check_default(config, table, request)
    template_name = _template_name(config, table, claims)
    template = pod_annotations.safe_to_copy({"runtime_type": RUNC_TYPE, **runtimes.get(template_name, {})})
    claims = replace(copy.deepcopy(claims), template=template_name)
    wanted = _settings(config, table, request)
    stale: list[Path] = []
    for name, binary in request.handlers.items():
        asked = request.container_annotations.get(name, claims.annotations.get(name))
        if _adopts(config, name, binary, request, claims):
            systemd_cgroup = bool(tables.get(template, CGROUP))
            if bool(tables.get(runtimes[name], CGROUP)) != systemd_cgroup:
                tables.put(wanted, (*RUNTIMES, name, *CGROUP), systemd_cgroup)
            theirs = pod_annotations.patterns(runtimes[name], pod_annotations.CONTAINER)
            if not set(asked or []) <= set(theirs):
                tables.put(
                    wanted, (*RUNTIMES, name, pod_annotations.CONTAINER), pod_annotations.joined(theirs, asked or [])
                )
            continue
        handler = tables.merged(template, {"options": {"BinaryName": binary}})
        handler["runtime_type"] = handler["runtime_type"] or RUNC_TYPE
        if asked is not None:
            _annotate(handler, name, runtimes.get(name, {}), asked, claims)
        keys = [list(path) for path, _value in tables.leaves(handler)]
        stale += [(*RUNTIMES, name, *key) for key in claims.keys.get(name, []) if key not in keys]
        if tables.get(runtimes, (name, *CGROUP)) and list(CGROUP) not in keys + claims.keys.get(name, []):
            tables.put(handler, CGROUP, False)
        claims.keys[name], claims.binaries[name] = keys, binary
        tables.put(wanted, (*RUNTIMES, name), handler)
    if not config.merges and RUNTIMES[0] in wanted and not declared_in(config):
        # Declaring any handler on 1.x removes the built-in one.
        wanted = tables.merged({"containerd": {"runtimes": runtimes}}, wanted)
    return wanted, stale, claims


def _annotate(handler: Table, name: str, current: Table, asked: list[str], claims: Claims) -> None:
    found = pod_annotations.patterns(current, pod_annotations.CONTAINER)
    was_ours = claims.annotated.get(name, found if [pod_annotations.CONTAINER] in claims.keys.get(name, []) else [])
    users = [glob for glob in found if glob not in was_ours]
    ours = pod_annotations.joined(pod_annotations.patterns(handler, pod_annotations.CONTAINER), asked)
    claims.annotations[name], claims.annotated[name] = asked, [glob for glob in ours if glob not in users]
    if users or ours:
        handler[pod_annotations.CONTAINER] = pod_annotations.joined(users, ours)


def declared_in(config: Config) -> Table:
    return tables.subtable(config.cri_table(*config.cri_sources), RUNTIMES)


def in_force(config: Config) -> Table:
    """Return the CRI table with the defaults that matter here."""
    runc = {"runtime_type": RUNC_TYPE}
    if config.release[:2] == (1, 7):
        runc["sandbox_mode"] = "podsandbox"
    built_in = {"runc": runc} if config.merges or not declared_in(config) else {}
    defaults = {"enable_cdi": config.merges, "containerd": {"default_runtime_name": "runc", "runtimes": built_in}}
    table = tables.merged(defaults, config.cri_table(*config.cri_sources))
    return table if config.merges else settings.with_legacy_default(table)


def _check_default(config: Config, table: Table, request: Request) -> None:
    known = sorted({*tables.subtable(table, RUNTIMES), *request.handlers})
    if request.default_handler and request.default_handler not in known:
        raise Refused(f"`default_handler` is {request.default_handler!r}, but the handlers are: {', '.join(known)}.")
    if not request.default_handler and tables.get(table, DEFAULT_NAME) not in known:
        raise Refused(
            f"The default handler of {config.root.path}, {tables.get(table, DEFAULT_NAME)!r}, is not declared, so CRI "
            f'cannot load. Declare it with runtime_type = "{RUNC_TYPE}", or set `default_handler`.'
        )


def _template_name(config: Config, table: Table, claims: Claims) -> str:
    """Return the handler to copy. Once one of ours is the default, its own model stays the model."""
    theirs = config.cri_table(*(source for source in config.cri_sources if source.path != config.drop_in))
    declared, default = tables.subtable(theirs, RUNTIMES), tables.get(table, DEFAULT_NAME)
    if (
        default in claims.keys
        and default in declared
        and (claims.template == default or claims.template not in declared)
    ):
        # The file was written anew with that handler in place of the model, as nodeadm does.
        return str(default)
    runs_nvidia = oci_runtime.is_nvidia(str(tables.get(declared, (default, *BINARY))))
    if runs_nvidia and tables.get(declared, (default, *CGROUP)) is None and tables.get(declared, ("runc", *CGROUP)):
        # Somebody made it the default without runc's cgroup driver, which is a fault and no model.
        return "runc"
    for name in (tables.get(table, DEFAULT_NAME), claims.template):
        kind = tables.get(table, (*RUNTIMES, name, "runtime_type"))
        if name not in claims.keys and str(kind).startswith("io.containerd.runc."):
            return str(name)
    return "runc"


def _settings(config: Config, table: Table, request: Request) -> Table:
    """Return only the settings that differ, since containerd 2.2 warns about any mention of enable_cdi."""
    asked: dict[Path, object] = {DEFAULT_NAME: request.default_handler}
    if config.release >= (1, 7):
        asked.update({("enable_cdi",): request.enable_cdi, ("cdi_spec_dirs",): request.spec_dirs})
    wanted: Table = {}
    for path, value in asked.items():
        if value is not None and not tables.same(value, tables.get(table, path)):
            tables.put(wanted, path, value)
    return wanted


def _adopts(config: Config, name: str, binary: str, request: Request, claims: Claims) -> bool:
    """Return whether somebody else's handler does the job. One with another binary is refused or taken over."""
    others = [source for source in config.cri_sources if source.path != config.drop_in]
    definers = [source for source in others if tables.subtable(config.cri_table(source), (*RUNTIMES, name))]
    if not definers:
        return False
    theirs = tables.get(config.cri_table(*definers), (*RUNTIMES, name, *BINARY))
    path = definers[-1].path
    if name in claims.keys:
        written_here = path == claims.target and not oci_runtime.was_taken_from_us(theirs, claims.binaries.get(name))
        if written_here or theirs in (binary, None) or (name in claims.taken and path != claims.target):
            return False
    elif theirs == binary:
        return True
    if not request.take_over:
        owner = "The NVIDIA GPU Operator" if oci_runtime.is_operators(theirs) else "Another tool or an administrator"
        raise Refused(
            f"{owner} owns the handler {name} in {path}: it runs {theirs or 'runc'}, not {binary}. To keep it, give "
            "that binary in `handlers`. To replace it, run again with take_over=true (nvidia_runtime_take_over)."
        )
    if name not in claims.taken:
        claims.taken.append(name)
    return False
