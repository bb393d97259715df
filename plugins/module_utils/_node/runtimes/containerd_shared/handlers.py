"""Work out the edit that gives a prepared config its handlers and CDI settings."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

from ...._core.errors import GpuError
from ...formats import tables
from ...formats.tables import Path, Table
from .. import oci_runtime
from ..containerd import prepare
from ..containerd.record import DROP_IN_HEADER, Claims, is_operators, was_taken_from_us
from ..request import Request
from . import pod_annotations, settings
from .config import BINARY, DEFAULT_NAME, RUNC_TYPE, RUNTIMES, Config

CGROUP = ("options", "SystemdCgroup")


@dataclass(frozen=True)
class Edit:
    config: Config
    claims: Claims
    method: str


def add(config: Config, request: Request, claims: Claims) -> Edit:
    return _written(config, *needs(config, request, claims))


def needs(config: Config, request: Request, claims: Claims) -> tuple[Table, list[Path], Claims]:
    """What to put into the CRI table, what to take out of it, and the claims after that."""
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
    if not config.merges and RUNTIMES[0] in wanted and not _declared(config):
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


def _declared(config: Config) -> Table:
    return tables.subtable(config.cri_table(*config.cri_sources), RUNTIMES)


def in_force(config: Config) -> Table:
    """The CRI table with the defaults that matter here."""
    runc = {"runtime_type": RUNC_TYPE}
    if config.release[:2] == (1, 7):
        runc["sandbox_mode"] = "podsandbox"
    built_in = {"runc": runc} if config.merges or not _declared(config) else {}
    defaults = {"enable_cdi": config.merges, "containerd": {"default_runtime_name": "runc", "runtimes": built_in}}
    table = tables.merged(defaults, config.cri_table(*config.cri_sources))
    return table if config.merges else settings.with_legacy_default(table)


def _check_default(config: Config, table: Table, request: Request) -> None:
    known = sorted({*tables.subtable(table, RUNTIMES), *request.handlers})
    if request.default_handler and request.default_handler not in known:
        raise GpuError(f"`default_handler` is {request.default_handler!r}, but the handlers are: {', '.join(known)}.")
    if not request.default_handler and tables.get(table, DEFAULT_NAME) not in known:
        raise GpuError(
            f"The default handler of {config.root.path}, {tables.get(table, DEFAULT_NAME)!r}, is not declared, so CRI "
            f'cannot load. Declare it with runtime_type = "{RUNC_TYPE}", or set `default_handler`.'
        )


def _template_name(config: Config, table: Table, claims: Claims) -> str:
    """The handler to copy. Once one of ours is the default, its own model stays the model."""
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
    """Only those that differ: containerd 2.2 warns about any mention of enable_cdi."""
    asked: dict[Path, object] = {DEFAULT_NAME: request.default_handler}
    if config.release >= (1, 7):
        asked.update({("enable_cdi",): request.enable_cdi, ("cdi_spec_dirs",): request.spec_dirs})
    wanted: Table = {}
    for path, value in asked.items():
        if value is not None and not tables.same(value, tables.get(table, path)):
            tables.put(wanted, path, value)
    return wanted


def _adopts(config: Config, name: str, binary: str, request: Request, claims: Claims) -> bool:
    """Whether somebody else's handler already does the job. One with another binary is refused or taken over."""
    others = [source for source in config.cri_sources if source.path != config.drop_in]
    definers = [source for source in others if tables.subtable(config.cri_table(source), (*RUNTIMES, name))]
    if not definers:
        return False
    theirs = tables.get(config.cri_table(*definers), (*RUNTIMES, name, *BINARY))
    path = definers[-1].path
    if name in claims.keys:
        written_here = path == claims.target and not was_taken_from_us(theirs, claims.binaries.get(name))
        if written_here or theirs in (binary, None) or (name in claims.taken and path != claims.target):
            return False
    elif theirs == binary:
        return True
    if not request.take_over:
        owner = "The NVIDIA GPU Operator" if is_operators(theirs) else "Another tool or an administrator"
        raise GpuError(
            f"{owner} owns the handler {name} in {path}: it runs {theirs or 'runc'}, not {binary}. To keep it, give "
            "that binary in `handlers`. To replace it, run again with take_over=true (nvidia_runtime_take_over)."
        )
    if name not in claims.taken:
        claims.taken.append(name)
    return False


def _written(config: Config, wanted: Table, stale: list[Path], claims: Claims) -> Edit:
    if not wanted:
        return Edit(config, claims, "none")
    target = config.cri_sources[-1].path if config.cri_sources else config.root.path
    began_in_place = claims.target != config.drop_in and any(name in _declared(config) for name in claims.keys)
    if config.merges and not (claims.target and began_in_place):
        trial = _with_drop_in(config)
        if not _overridden(trial, wanted):
            config, target = trial, config.drop_in
    data = config.data(target)
    for path in stale:
        tables.drop(data, config.cri_path + path)
    for path, value in tables.leaves(wanted):
        tables.put(data, config.cri_path + path, value)
    method = "drop-in" if target == config.drop_in else "in-place"
    return Edit(config.with_data(target, data), replace(claims, target=target), method)


def _with_drop_in(config: Config) -> Config:
    if config.content(config.drop_in) is None:
        config = config.with_content(config.drop_in, DROP_IN_HEADER + f"version = {config.version}\n".encode())
    return prepare.importing_drop_in(config)


def _overridden(config: Config, wanted: Table) -> bool:
    """Whether a file that loads after the drop-in would undo a part of it."""
    position = [source.path for source in config.sources].index(config.drop_in)
    later = config.cri_table(*config.sources[position + 1 :])
    return any(tables.get(later, path) not in (None, value) for path, value in tables.leaves(wanted))
