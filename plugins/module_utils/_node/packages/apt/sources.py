"""Implement `Sources` for apt. Our entries are signed, flat repositories."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import tempfile
import urllib.parse
from collections.abc import Iterator
from functools import partial

from ...._core import commands, files
from ...._core.errors import Failed, GpuError
from ...._core.plan import Plan
from ...host import own_files
from ..base import Offers
from ..repository import Repository
from . import apt

SOURCES = "/etc/apt/sources.list.d"
# NVIDIA's own entries, such as cuda-keyring's, have the suite "/" and another key file. apt refuses all its sources
# if one is listed with two keys, but takes "./" for another source, so those entries can be added beside ours.
SUITE = "./"


def _source_path(name: str) -> str:
    return f"{SOURCES}/gpu-node-{name}.sources"


def key_path(name: str) -> str:
    return f"/etc/apt/keyrings/gpu-node-{name}.asc"


def entry(name: str) -> tuple[str | None, str | None]:
    text = files.peek(_source_path(name))
    url, signer = re.search(r"(?m)^URIs: (\S+)", text), re.search(r"(?m)^Signed-By: .*\b([0-9A-F]{40})$", text)
    return url[1] if url else None, signer[1] if signer else None


def listed_by_others(repository: Repository) -> bool:
    return _listed(repository.url, _source_path(repository.name))


@contextlib.contextmanager
def preview(repository: Repository) -> Iterator[Offers]:
    with tempfile.TemporaryDirectory() as folder:
        # apt downloads as a user of its own.
        os.chmod(folder, 0o755)
        _write(repository, f"{folder}/preview.sources", f"{folder}/key.asc")
        try:
            options = apt.update_apart(f"{folder}/preview.sources", folder)
        except GpuError as error:
            raise Failed(
                f"{repository.url} cannot be read, or is not signed by the key {repository.fingerprint}. "
                f"Check the {repository.name} repository's URL and key fingerprint. {error}"
            ) from error
        yield partial(apt.available, options=options)


def add(repository: Repository) -> None:
    if not listed_by_others(repository):
        _write(repository, _source_path(repository.name), key_path(repository.name))


def _write(repository: Repository, source_path: str, key_file: str) -> None:
    own_files.refuse_anothers([source_path, key_file])
    files.write(key_file, repository.download_key(_proxy(repository.key_url)), 0o644)
    source = f"Types: deb\nURIs: {repository.url}\nSuites: {SUITE}\nSigned-By: {key_file} {repository.fingerprint}\n"
    files.write(source_path, f"# Written by gpunode.provision.\n{source}".encode(), 0o644)


def _proxy(url: str) -> str:
    """Return apt's own proxy for a URL. One for its host comes first, and https falls back on those for http."""
    parts = urllib.parse.urlsplit(url)
    methods = dict.fromkeys((parts.scheme, "http"))
    keys = [f"Acquire::{method}::Proxy{host}" for host in (f"::{parts.hostname}", "") for method in methods]
    output = commands.run(["apt-config", "shell", *(word for key in keys for word in ("proxy", key))]).out
    return next(filter(None, (setting.partition("=")[2] for setting in shlex.split(output))), "")


def plan_yield(name: str) -> Plan:
    """Plan to withdraw our entry, or to move one that has NVIDIA's suite out of the way of those that may follow."""
    plan, path = Plan(), _source_path(name)
    text = (files.read_bytes(path) or b"").decode(errors="replace")
    url = re.search(r"^URIs: (\S+)", text, re.MULTILINE)
    if url and _listed(url[1], path):
        own_files.plan_remove(plan, path)
    elif "\nSuites: /\n" in text:
        own_files.plan_write(plan, path, text.replace("\nSuites: /\n", f"\nSuites: {SUITE}\n"))
        plan.add("read apt's sources again", apt.update)
    return plan


def plan_remove(name: str) -> Plan:
    plan = Plan()
    own_files.plan_remove(plan, _source_path(name))
    own_files.plan_remove(plan, key_path(name))
    return plan


def urls(text: str, architecture: str) -> set[str]:
    """Return the enabled repositories of a one-line or deb822 source file, without scheme and final slash."""
    live = re.sub(r"#.*", "", text.replace("\r", "")).replace("$(ARCH)", architecture)
    stanzas = [part for part in re.split(r"\n\s*\n", live) if not re.search(r"(?im)^enabled:\s*(no|false)", part)]
    return {url.rstrip("/") for stanza in stanzas for url in re.findall(r"(?:https?|file):/+(\S+)", stanza)}


def _listed(url: str, ours: str) -> bool:
    architecture = apt.architecture()
    paths = [f"{SOURCES}/{name}" for name in files.listdir(SOURCES) if name.endswith((".list", ".sources"))]
    others = (files.peek(path) for path in ["/etc/apt/sources.list", *paths] if path != ours)
    return any(urls(url, architecture) <= urls(text, architecture) for text in others)
