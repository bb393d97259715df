"""Work out which members of daemon.json to set, and how to take them back."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import Any

from ...._core import versions
from ...._core.errors import Refused
from ...cdi.schema import SPEC_DIRS
from ...formats import tables
from ...formats.tables import Path
from ...host import records, state
from .. import oci_runtime, paths, stored
from ..request import Request
from ..service import options
from ..stored import decode, encode
from . import document, exemption, settings
from .daemon import DEFAULT_CONFIG

_MISSING = object()


@dataclass
class Record:
    """This tells what we did to a daemon.json, so that any controller can undo it."""

    claims: list[dict[str, Any]] = field(default_factory=list)
    """Each has a member's `path`, our `value`, and the value `before` if it had one."""
    created: list[str] = field(default_factory=list)
    """We made these top-level objects."""
    original: str | None = None
    """This is the file without our edits, encoded."""
    written: str | None = None
    folders: list[str] = field(default_factory=list)
    started_with: str | None = None
    """After an edit without a restart, this is the file that the daemon started with."""
    invocation: str = ""
    """`started_with` applies to this start of the unit."""
    enable_cdi: bool | None = None
    """This was last asked for, also of a Docker that has no CDI."""

    @staticmethod
    def file(config_path: str) -> state.Record[Any]:
        return stored.for_config(records.DOCKER, config_path, DEFAULT_CONFIG)

    @classmethod
    def load(cls, config_path: str) -> Record:
        return stored.load(cls.file(config_path), cls)

    def claim(self, data: dict[str, Any], path: Path) -> dict[str, Any] | None:
        """Return our claim to a member, if it still has our value."""
        return next(
            (each for each in self.claims if (*each["path"],) == path and each["value"] == _at(data, path)), None
        )


def completed(data: dict[str, Any], arguments: list[str], version: str, request: Request, recorded: Record) -> Request:
    """Return the request with the CDI switch decided, and with the earlier values of what it takes back.

    Those are stated, not removed, since a reload takes a new default runtime and does not forget an old one.
    """
    if request.enable_cdi is None:
        needs_switch = settings.FIRST_WITH_CDI <= versions.key(version) < settings.CDI_BY_DEFAULT
        turned_on = any(claim["path"][0] == "features" for claim in recorded.claims)
        left_off = (
            bool(recorded.claims) and needs_switch and not turned_on and settings.cdi_switch(data, arguments) is None
        )
        request = replace(request, enable_cdi=not left_off if recorded.enable_cdi is None else recorded.enable_cdi)
    if "default_handler" in request.take_back and (claim := recorded.claim(data, ("default-runtime",))):
        request = replace(request, default_handler=claim.get("before") or settings.STOCK)
    if "spec_dirs" in request.take_back and (claim := recorded.claim(data, ("cdi-spec-dirs",))):
        request = replace(request, spec_dirs=claim.get("before") or list(SPEC_DIRS))
    return request


def wanted(
    data: dict[str, Any], arguments: list[str], version: str, request: Request, recorded: Record
) -> tuple[dict[Path, Any], list[str]]:
    """Return the members to set, and warnings."""
    now = settings.configured(data, arguments, version)
    edits: dict[Path, Any] = {}
    warnings = []
    for name, binary in request.handlers.items():
        if oci_runtime.same_program(now.runtimes.get(name), binary):
            continue
        if exemption.counterpart(now.runtimes.get(name)) == binary:
            # This keeps the runtime doing what it did, so it needs no consent, whoever added it.
            edits["runtimes", name] = {**(data.get("runtimes") or {}).get(name, {}), "path": binary}
            continue
        if name in now.runtimes and not request.take_over and not recorded.claim(data, ("runtimes", name)):
            raise Refused(
                f"Docker's runtime {name} is somebody else's: it runs {now.runtimes[name] or 'a shim'}, not {binary}. "
                "Set take_over=true (nvidia_runtime_take_over) to replace it."
            )
        edits["runtimes", name] = {"path": binary}
    if request.default_handler not in (None, now.default_runtime):
        known = sorted({settings.STOCK, *now.runtimes, *request.handlers})
        if request.default_handler not in known:
            raise Refused(f"Docker has no runtime {request.default_handler} to make the default, only {known}.")
        edits[("default-runtime",)] = request.default_handler
    if request.enable_cdi and versions.key(version) >= settings.FIRST_WITH_CDI:
        switch = settings.cdi_switch(data, arguments)
        if switch is False and not request.take_over:
            warnings.append(
                "Docker's feature cdi is set to false, and stays so: --device nvidia.com/gpu=N will not work. "
                "Set take_over=true (nvidia_runtime_take_over) to turn it on."
            )
        elif switch is False or (switch is None and versions.key(version) < settings.CDI_BY_DEFAULT):
            edits["features", "cdi"] = True
        if request.spec_dirs and not paths.same(request.spec_dirs, settings.stated_spec_dirs(data, arguments)):
            edits[("cdi-spec-dirs",)] = request.spec_dirs
    for key, *member in edits:
        flags = options(arguments, settings.FLAGS[key])
        # dockerd joins the runtimes of its flags and its file, and SUSE's unit has such a flag.
        if any(key != "runtimes" or [flag.partition("=")[0]] == member for flag in flags):
            raise Refused(
                f'dockerd is started with --{settings.FLAGS[key]}, which clashes with "{key}" in its file. '
                "Move that setting from the unit's command line into the file, and run again."
            )
    return edits, warnings


def apply(
    content: bytes | None, data: dict[str, Any], edits: dict[Path, Any], recorded: Record
) -> tuple[bytes, Record]:
    """Return the file with these members set, and the record of that. `data` is the parsed `content`."""
    claims = {(*each["path"],): each for each in recorded.claims if recorded.claim(data, (*each["path"],))}
    created = {*recorded.created, *(path[0] for path in edits if len(path) > 1 and path[0] not in data)}
    edited = copy.deepcopy(data)
    for path, value in edits.items():
        before = {} if _at(data, path) is _MISSING else {"before": _at(data, path)}
        claims[path] = {**claims.get(path, before), "path": list(path), "value": value}
        tables.put(edited, path, value)
    written = document.render(edited)
    return written, Record(
        list(claims.values()), sorted(created), encode(undo(content, data, recorded)), encode(written)
    )


def undo(content: bytes | None, data: dict[str, Any], recorded: Record) -> bytes | None:
    """Return the file without our edits. A member that somebody has changed since is theirs."""
    if content is None or not recorded.claims:
        return content
    if content == decode(recorded.written):
        return decode(recorded.original)
    edited = copy.deepcopy(data)
    for path in ((*each["path"],) for each in recorded.claims):
        claim = recorded.claim(data, path)
        if claim and "before" in claim:
            tables.put(edited, path, claim["before"])
        elif claim:
            tables.drop(edited, path)
    for key in recorded.created:
        if edited.get(key) == {}:
            del edited[key]
    return content if edited == data else document.render(edited)


def _at(data: Any, path: Path) -> Any:
    for key in path:
        data = data.get(key, _MISSING) if isinstance(data, dict) else _MISSING
    return data
