"""The output folder. Only files that carry our mark are ever replaced or removed."""

from __future__ import annotations

import fnmatch
import os
import textwrap
from collections.abc import Iterable, Mapping

from ..._core import files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..._node.host import own_files
from ..client.kubectl import OWNER

MARK = f"Written by {OWNER}."


def headed(body: str, *notes: str, command: str = "") -> str:
    """For formats whose comments begin with #."""
    lines = textwrap.wrap(" ".join([MARK, *notes]), 110, break_on_hyphens=False, break_long_words=False)
    return "".join(f"# {line}\n" for line in [*lines, *(f"  {each}" for each in command.splitlines())]) + body


def plan(root: str, wanted: Mapping[str, str], swept: Iterable[str]) -> Plan:
    """`wanted` is text by relative path. Our other files that match a pattern in `swept` are out of date.

    A copy of one of our files has the mark too, so the patterns fit only names that we give.
    """
    if os.path.lexists(root) and not os.path.isdir(root):
        raise GpuError(f"{root} is not a folder.")
    result = Plan(result={"files": sorted(os.path.join(root, name) for name in wanted)})
    for name, text in wanted.items():
        path = os.path.join(root, name)
        if os.path.lexists(path) and not _is_ours(path):
            raise GpuError(f"{path} was not written by {OWNER}. Move it, or choose another folder.")
        own_files.plan_write(result, path, text)
    for folder, pattern in map(os.path.split, swept):
        for name in fnmatch.filter(files.listdir(os.path.join(root, folder)), pattern):
            path = os.path.join(root, folder, name)
            if os.path.join(folder, name) not in wanted and _is_ours(path):
                own_files.plan_remove(result, path)
    return result


def _is_ours(path: str) -> bool:
    return MARK in files.peek(path)[:200]
