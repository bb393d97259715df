"""Refuse to remove a program that a runtime still names. No record of ours is needed for that.

Configs are searched as text, so that templates, and files that no longer parse, count too.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from ..._core import commands
from ..._core.errors import Refused
from ..runtimes import registry
from ..runtimes.interface import Texts, read_matching
from ..runtimes.snippets.toml_snippets import K0S_DROP_IN, MICROK8S_TEMPLATE

# Where an owner keeps what it makes containerd's config from at each start.
SNIPPETS = ("/etc/k0s/containerd.toml", f"{os.path.dirname(K0S_DROP_IN)}/*.toml", MICROK8S_TEMPLATE)
OCI_HOOKS = ("/etc/containers/oci/hooks.d/*.json", "/usr/share/containers/oci/hooks.d/*.json")
# MicroK8s ships a handler of this name, which runs the program of this name, on nodes with no toolkit too.
MICROK8S_HANDLER = "nvidia-container-runtime"
COMMENT_OR_TABLE = re.compile(r"(?m)^[ \t]*\[.*|(?:^|[ \t])#.*")
WORD = re.compile(r"[\w./+@-]+")


def refuse_named(going: Collection[str], undone: Collection[str]) -> None:
    """Raise Refused if a runtime names a file in `going`. Our changes to those in `undone` do not count."""
    programs = {os.path.realpath(path): path for path in going if os.path.isfile(path) and os.access(path, os.X_OK)}
    if not programs:
        return
    found = {
        f"{place} names {programs[path]}"
        for place, text in _places(undone)
        if place not in going
        for path in _programs_in(_without_microk8s_own(place, text)) & programs.keys()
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


def _without_microk8s_own(place: str, text: str) -> str:
    is_unused = not re.search(rf'default_runtime_name\s*=\s*"{MICROK8S_HANDLER}"', text)
    return text.replace(f'"{MICROK8S_HANDLER}"', "") if "/microk8s/" in place and is_unused else text


def _places(undone: Collection[str]) -> Texts:
    for runtime in registry.RUNTIMES:
        yield from runtime.references(undone=runtime.name in undone)
    yield from read_matching(*SNIPPETS)
    if commands.which("podman") or commands.which("crio"):
        yield from read_matching(*OCI_HOOKS)
