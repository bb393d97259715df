"""The driver's module stream, on the systems that have streams."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager

from ...._core import files
from ...host import backups
from .. import recipes
from . import dnf, repo_files

FILE = f"/etc/dnf/modules.d/{recipes.DRIVER_MODULE}.module"


def changing() -> AbstractContextManager[None]:
    """Also around an install, in which dnf enables a default stream unasked."""
    return backups.changing(backups.DRIVER, FILE)


def enabled() -> str | None:
    values = repo_files.sections(files.peek(FILE)).get(recipes.DRIVER_MODULE, {})
    return values.get("stream") if values.get("state", "").lower() in ("enabled", "1", "true") else None


def select(stream: str | None) -> None:
    """With no network. Without a stream of that name, as in a plain mirror, the node's own choice holds."""
    if stream and stream == enabled():
        return
    if stream and stream in _offered():
        with changing():
            _module("-y", "--setopt=module_stream_switch=1", "enable", f"{recipes.DRIVER_MODULE}:{stream}")
    else:
        backups.restore(backups.DRIVER, FILE)


def _offered() -> list[str]:
    listing = _module("-q", "list", recipes.DRIVER_MODULE, check=False)
    return re.findall(rf"^{recipes.DRIVER_MODULE} +(\S+)", listing, re.MULTILINE)


def _module(*words: str, check: bool = True) -> str:
    return dnf.run("--cacheonly", dnf.LENIENT, dnf.UNLOCKED, "module", *words, check=check).out
