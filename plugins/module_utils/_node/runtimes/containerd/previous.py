"""Keep what earlier runs set in containerd's config if a request leaves it out, and take it back if that is empty."""

from __future__ import annotations

from dataclasses import replace

from ...cdi.schema import SPEC_DIRS
from ...formats import tables, toml_editor
from .. import paths
from ..containerd_shared import dump, handlers
from ..containerd_shared.config import DEFAULT_NAME, Config
from ..request import Request
from ..stored import decode
from . import record
from .record import Record


def completed(found: Config, request: Request, recorded: Record) -> Request:
    """Return the request with the CDI switch decided."""
    if request.enable_cdi is not None:
        return request
    earlier = recorded.claims.enable_cdi
    return replace(request, enable_cdi=not _was_left_off(found, recorded) if earlier is None else earlier)


def taken_back(config: Config, found: Config, request: Request, recorded: Record) -> Config:
    """Return `config` with each setting that is taken back as it was in each file before our edits."""
    theirs = record.undone(found, recorded) if request.take_back else found
    for key in sorted(request.take_back):
        setting = dump.SETTING_PATHS[key]
        for path in (path for path in recorded.written if config.content(path) is not None):
            before = tables.get(theirs.cri_table(*(each for each in theirs.sources if each.path == path)), setting)
            data, place = config.data(path), config.cri_path + setting
            if tables.get(data, place) in (None, before):
                continue
            if before is None:
                tables.drop(data, place)
            else:
                tables.put(data, place, before)
            config = config.with_data(path, data)
            emptied = {place[:-1]} - toml_editor.headers(theirs.content(path) or b"")
            config = config.with_content(path, toml_editor.without_bare_headers(config.content(path) or b"", emptied))
    return config


def for_snippet(found: Config, request: Request, recorded: Record) -> Request:
    """Return the request with the settings that are in force, so that the config's owner does not lose them."""
    request = completed(found, request, recorded)
    now, theirs = handlers.in_force(found), handlers.in_force(record.undone(found, recorded))
    default, folders = tables.get(now, DEFAULT_NAME), now.get("cdi_spec_dirs")
    is_ours = default in request.handlers or default != tables.get(theirs, DEFAULT_NAME)
    if is_ours and not request.default_handler and "default_handler" not in request.take_back:
        request = replace(request, default_handler=default)
    if folders and not paths.same(folders, list(SPEC_DIRS)) and "spec_dirs" not in request.take_back:
        request = replace(request, spec_dirs=request.spec_dirs or folders)
    return request


def set_by_us(found: Config, recorded: Record) -> Request:
    """Return the request that gives a config which its owner writes anew what our edits have given this one."""
    now, theirs = handlers.in_force(found), handlers.in_force(record.undone(found, recorded))
    default, folders = (
        None if tables.get(now, path) == tables.get(theirs, path) else tables.get(now, path)
        for path in (DEFAULT_NAME, ("cdi_spec_dirs",))
    )
    return Request(
        handlers=recorded.claims.binaries,
        container_annotations=recorded.claims.annotations,
        enable_cdi=None,
        spec_dirs=folders,
        default_handler=default,
    )


def _was_left_off(found: Config, recorded: Record) -> bool:
    """Return whether CDI was off in the files as we last wrote them, for a record that does not tell."""
    if not recorded.written or found.release < (1, 7) or handlers.in_force(found).get("enable_cdi"):
        return False
    for path, content in recorded.written.items():
        found = found.with_content(path, decode(content))
    return not handlers.in_force(found).get("enable_cdi")
