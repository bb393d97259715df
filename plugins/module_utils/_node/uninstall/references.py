"""Refuse to remove a program that a runtime still names. No record of ours is needed for that.

Configs are searched as text, so that templates, and files that no longer parse, count too.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator

from ..._core import commands, files, versions
from ..._core.errors import GpuError, Refused
from ..formats import tables, toml_syntax
from ..runtimes import podman
from ..runtimes.containerd import effective, record, undo
from ..runtimes.containerd_shared import config, daemon
from ..runtimes.crio import config as crio_config
from ..runtimes.crio import daemon as crio_daemon
from ..runtimes.crio import effective as crio_effective
from ..runtimes.docker import daemon as docker_daemon
from ..runtimes.docker import edits as docker_edits
from ..runtimes.docker import settings as docker_settings
from ..runtimes.docker.document import Document
from ..runtimes.k3s import planner as k3s_planner
from ..runtimes.k3s.record import Record as K3sRecord
from ..runtimes.snippets.toml_snippets import K0S_DROP_IN, MICROK8S_TEMPLATE
from . import runtimes

# Where an owner keeps what it makes containerd's config from at each start.
SNIPPETS = ("/etc/k0s/containerd.toml", f"{os.path.dirname(K0S_DROP_IN)}/*.toml", MICROK8S_TEMPLATE)
OCI_HOOKS = ("/etc/containers/oci/hooks.d/*.json", "/usr/share/containers/oci/hooks.d/*.json")
# MicroK8s ships a handler of this name, which runs the program of this name, on nodes with no toolkit too.
MICROK8S_HANDLER = "nvidia-container-runtime"
COMMENT_OR_TABLE = re.compile(r"(?m)^[ \t]*\[.*|(?:^|[ \t])#.*")
WORD = re.compile(r"[\w./+@-]+")
WAIT_SECONDS = 10

Texts = Iterator[tuple[str, str]]
"""Each has the name of a place, and what it says."""


def refuse_named(going: Collection[str], undone: Collection[str]) -> None:
    """Raise Refused if a runtime names a file in `going`. Our changes to those in `undone` do not count."""
    programs = {os.path.realpath(path): path for path in going if os.path.isfile(path) and os.access(path, os.X_OK)}
    if not programs:
        return
    places = (*_containerd(undone), *_rancher(undone), *_crio(undone), *_docker(undone), *_others())
    found = {
        f"{place} names {programs[path]}"
        for place, text in places
        if place not in going
        for path in _programs_in(text) & programs.keys()
    }
    if found:
        raise Refused(
            f"The container toolkit cannot go, because {', and '.join(sorted(found))}. Containers that use those "
            "settings could no longer start, and nothing on the node shows that the collection made them. Nothing was "
            "changed. Take them out, in the tool that writes the file if there is one, and restart the runtime. "
            "Or take toolkit out of nvidia_uninstall_layers."
        )


def _programs_in(text: str) -> set[str]:
    """Return the programs that a text names. A runtime looks a bare name up on its PATH."""
    words = set(WORD.findall(COMMENT_OR_TABLE.sub("", text)))
    paths = (word if os.sep in word else commands.which(word) for word in words)
    return {os.path.realpath(path) for path in paths if path and os.path.isabs(path)}


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")


def _read(patterns: Iterable[str]) -> Texts:
    return ((path, files.peek(path)) for pattern in patterns for path in sorted(glob.glob(pattern)))


def _without_microk8s_own(place: str, text: str) -> tuple[str, str]:
    is_unused = not re.search(rf'default_runtime_name\s*=\s*"{MICROK8S_HANDLER}"', text)
    return place, text.replace(f'"{MICROK8S_HANDLER}"', "") if "/microk8s/" in place and is_unused else text


def _containerd(undone: Collection[str]) -> Texts:
    own = daemon.find() or daemon.find(daemon.DEFAULT_CONFIG)
    if own:
        yield from _containerd_files(own, undo_ours="containerd" in undone)
    # Otherwise containerd_runtime restarts a daemon that still has our handlers.
    if own and own.pid and "containerd" not in undone:
        with contextlib.suppress(GpuError):
            live = effective.of(own, ask_daemon=True).live_handlers or {}
            yield "the running containerd", " ".join(handler.binary for handler in live.values())
    for embedded in daemon.embedded():
        if embedded.embedder not in ("K3s", "RKE2"):
            yield from (_without_microk8s_own(*each) for each in _containerd_files(embedded, undo_ours=False))


def _containerd_files(node: daemon.Daemon, *, undo_ours: bool) -> Texts:
    kept = record.load(node.config_path) if undo_ours else None
    try:
        found = config.load(node.config_path, versions.key(node.version()))
        found = undo.everything(found, kept) if kept else found
    except GpuError:
        # With edits of ours in it, containerd_runtime refuses such a config, and says what is wrong with it.
        drop_ins = f"{os.path.dirname(config.drop_in_of(node.config_path))}/*.toml"
        return iter(()) if kept and kept.written else _read([node.config_path, drop_ins])
    return ((source.path, _text(source.content)) for source in found.sources)


def _rancher(undone: Collection[str]) -> Texts:
    """K3s declares the runtimes that it finds at each start. That does harm only if one has to be the default."""
    for program, folder in runtimes.rancher_folders().items():
        edits = k3s_planner.without_ours(folder, K3sRecord()) if program in undone else {}
        for path, text in _read([f"{folder}/*.tmpl", f"{folder}/*.toml.d/*.toml"]):
            yield path, _text(edits[path]) if path in edits else text
        generated = f"{folder}/config.toml"
        with contextlib.suppress(GpuError):
            data = toml_syntax.parse(files.read_bytes(generated) or b"", generated)
            for cri in (tables.subtable(data, ("plugins", name)) for name in config.CRI_IDS):
                default = str(tables.get(cri, config.DEFAULT_NAME))
                yield generated, str(tables.get(cri, (*config.RUNTIMES, default, *config.BINARY)) or "")


def _crio(undone: Collection[str]) -> Texts:
    crio = crio_daemon.find()
    if crio is None:
        return
    yield "crio's command line", " ".join(crio.given("runtimes"))
    for path, content in crio_config.read(crio.main, crio.folder).items():
        if "crio" in undone and path == crio.drop_in:
            continue
        # A handler without a path runs the program of its own name.
        declared = crio_config.Settings()
        with contextlib.suppress(GpuError):
            declared.update(content, path)
        yield path, "\n".join([_text(content), *declared.binaries.values()])
    if crio.service.pid and "crio" not in undone:
        with contextlib.suppress(GpuError):
            live = crio_effective.observe()
            yield "the running CRI-O", " ".join(((live and live.live_handlers) or {}).values())


def _docker(undone: Collection[str]) -> Texts:
    docker = docker_daemon.find()
    if docker is None or docker.is_snap:
        return
    path = docker.config_path
    yield "dockerd's command line", " ".join(docker.service.arguments)
    kept = docker_edits.Record.load(path) if "docker" in undone else docker_edits.Record()
    try:
        content, document = docker.read()
    except GpuError:
        # With edits of ours in it, docker_runtime refuses such a file, and says what is wrong with it.
        yield path, "" if kept.claims else files.peek(path)
        return
    yield path, json.dumps(Document.parse(docker_edits.undo(content, document, kept), path).data, indent=0)
    if docker.service.pid and "docker" not in undone:
        with contextlib.suppress(GpuError):
            live = docker_settings.running(docker_daemon.info(docker.address(document.data), WAIT_SECONDS))
            yield "the running Docker", " ".join(live.runtimes.values())


def _others() -> Texts:
    yield from (_without_microk8s_own(*each) for each in _read(SNIPPETS))
    yield from _read(podman.CONFIGS if commands.which("podman") else ())
    yield from _read(OCI_HOOKS if commands.which("podman") or commands.which("crio") else ())
