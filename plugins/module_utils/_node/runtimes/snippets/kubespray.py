"""Render the inventory variables with which Kubespray writes our handlers itself."""

from __future__ import annotations

import os
from typing import Any

from ...cdi.schema import SPEC_DIRS
from ...formats import tables, toml_editor
from ...formats.tables import Table
from ..containerd_shared.config import DEFAULT_NAME, RUNTIMES
from .needs import Needs
from .snippet import Snippet, to_yaml

# Kubespray adds these for its own switches, with a type and no options. A second table would stop containerd.
_SWITCHED = ("kata-qemu", "runsc")
_WRITTEN = ("runtime_type", "runtime_engine", "runtime_root", "base_runtime_spec", "options")
_DEFAULTS = {"sandbox_mode": "podsandbox", "sandboxer": "podsandbox"}


def render(needs: Needs) -> Snippet:
    """Return the variables. An inventory list replaces another, so ours repeats the node's extra runtimes."""
    runtimes = {
        name: table
        for name, table in tables.subtable(needs.table, RUNTIMES).items()
        if name != "runc" and not (name in _SWITCHED and "options" not in table)
    }
    folder = os.path.dirname(needs.config.root.path)
    variables: dict[str, Any] = {
        "containerd_additional_runtimes": [_entry(name, table, folder) for name, table in runtimes.items()]
    }
    if "enable_cdi" in needs.ours:
        variables["enable_cdi"] = needs.ours["enable_cdi"]
    if default := tables.get(needs.ours, DEFAULT_NAME):
        variables["containerd_default_runtime"] = default
    instructions = (
        "Kubespray writes containerd's config anew at each run. Put this file into its inventory, under "
        "host_vars/HOST/ or group_vars/GROUP/. Such a folder hides a HOST.yml or GROUP.yml beside it (or .yaml, "
        ".json) from Ansible, so move that file into the folder too."
    )
    if needs.imports:
        variables["containerd_extra_args"] = f"imports = {toml_editor.render(needs.imports)}"
        instructions += " If you set containerd_extra_args already, make this value its first line."
    return Snippet(
        "gpu-node-kubespray.yml", to_yaml(variables, for_ansible=True), instructions, variables, _lost(needs, runtimes)
    )


def _entry(name: str, table: Table, folder: str) -> dict[str, Any]:
    """Return a runtime. Up to 2.28 the template needs `engine` and `root`. It quotes all but true and false."""
    options = table.get("options", {})
    entry = {
        "name": name,
        "type": table.get("runtime_type", ""),
        "engine": table.get("runtime_engine", ""),
        "root": table.get("runtime_root", ""),
        "options": {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in options.items()
            if isinstance(value, (bool, str))
        },
    }
    if table.get("base_runtime_spec"):
        entry["base_runtime_spec"] = os.path.relpath(table["base_runtime_spec"], folder)
    return entry


def _lost(needs: Needs, runtimes: Table) -> list[str]:
    kept_by_drop_in = tables.subtable(needs.ours, RUNTIMES) if needs.imports else {}
    lost = [
        f"{path[-1]} of {name}"
        for name, table in runtimes.items()
        if name not in kept_by_drop_in
        for path, value in tables.leaves(tables.without_zeros(table))
        if not (path[0] in _WRITTEN and isinstance(value, (bool, str))) and _DEFAULTS.get(path[0]) != value
    ]
    if not needs.imports and needs.ours.get("cdi_spec_dirs", list(SPEC_DIRS)) != list(SPEC_DIRS):
        lost.append("cdi_spec_dirs")
    return [f"Kubespray has no variable for {', '.join(lost)}. Run this play again after it."] if lost else []
