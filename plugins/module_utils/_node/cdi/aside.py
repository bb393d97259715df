"""Other people's specs, kept under a name that runtimes pass over. A link is moved itself, and never followed."""

from __future__ import annotations

import itertools
import os
import re
from functools import partial

from ..._core import files
from ..._core.plan import Plan

SUFFIX = ".set-aside-by-gpu-node"
NAME = re.compile(rf"(.+){re.escape(SUFFIX)}([0-9]*)")


def newest(folder: str) -> dict[str, str]:
    """Return each path from which a spec was set aside, with the one that was set aside last."""
    matches = sorted(filter(None, map(NAME.fullmatch, files.listdir(folder))), key=lambda match: int(match[2] or 0))
    return {os.path.join(folder, match[1]): os.path.join(folder, match[0]) for match in matches}


def plan_move(path: str) -> Plan:
    result, aside = Plan(), _free_name(path)
    if _is_kept(path):
        result.remove(path)
    else:
        result.add(f"set {path} aside as {aside}", partial(files.rename, path, aside))
    return result


def plan_keep(path: str) -> Plan:
    """Plan to keep a file that will be replaced.

    It stays in place until then, so that containers always find a spec.
    """
    result, aside = Plan(), _free_name(path)
    if not _is_kept(path):
        result.add(f"set {path} aside as {aside}", partial(os.link, path, aside, follow_symlinks=False))
    return result


def _free_name(path: str) -> str:
    names = (f"{path}{SUFFIX}{number or ''}" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def _is_kept(path: str) -> bool:
    """Return whether this very file was set aside by a run that was cut off, or a like link by any."""
    last = newest(os.path.dirname(path)).get(path)
    if last and os.path.islink(last) and os.path.islink(path):
        return os.readlink(last) == os.readlink(path)
    return last is not None and os.path.samestat(os.lstat(last), os.lstat(path))
