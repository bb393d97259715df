"""Work out the content of our drop-in, without reading or changing the node."""

from __future__ import annotations

from typing import Any

from ...._core.errors import Refused
from ...formats import toml_editor
from .. import oci_runtime, paths
from ..request import Request
from ..stored import DROP_IN_HEADER
from .config import Settings

# These choose the default handler's program, or hold for that program alone.
_NOT_COPIED = (
    "runtime_path",
    "runtime_type",
    "runtime_config_path",
    "inherit_default_runtime",
    "platform_runtime_paths",
    "container_min_memory",
)


def template(theirs: Settings) -> str:
    """Return the handler that ours copy: the default one, unless that is NVIDIA's or runs VMs."""
    for name in (theirs.default_handler, "crun", "runc"):
        table = theirs.handlers.get(name)
        plain = table is not None and table.get("runtime_type", "") in ("", "oci")
        if plain and not oci_runtime.is_nvidia(theirs.binaries[name]):
            return name
    raise Refused("CRI-O has no plain OCI handler, such as crun or runc, whose settings ours could copy.")


def conflicts(theirs: Settings, handlers: dict[str, str]) -> list[str]:
    """Return the names under which somebody else runs another program."""
    binaries = theirs.binaries
    return [
        name for name in handlers if name in binaries and not oci_runtime.same_program(binaries[name], handlers[name])
    ]


def render(theirs: Settings, ours: Settings, request: Request) -> bytes | None:
    """Return the drop-in, or None if none is needed. What the request leaves unset stays as it is in `ours`."""
    handlers = {**ours.binaries, **request.handlers}
    default = None if "default_handler" in request.take_back else request.default_handler or ours.default_handler
    if default and default not in {*handlers, *theirs.handlers}:
        raise Refused(f"CRI-O has no handler {default} to make the default: {sorted({*handlers, *theirs.handlers})}.")
    keeps_folders = "cdi_spec_dirs" in ours.origins and "spec_dirs" not in request.take_back
    folders = request.spec_dirs or (ours.spec_dirs if keeps_folders else None)
    runtime: dict[str, Any] = {}
    if default and default != theirs.default_handler:
        runtime["default_runtime"] = default
    if folders and not paths.same(folders, theirs.spec_dirs):
        runtime["cdi_spec_dirs"] = folders
    tables: dict[tuple[str, ...], dict[str, Any]] = {("crio", "runtime"): runtime} if runtime else {}
    copied = _copied(theirs.handlers[template(theirs)])
    for name, binary in handlers.items():
        if name not in theirs.handlers or conflicts(theirs, {name: binary}):
            tables["crio", "runtime", "runtimes", name] = {"runtime_path": binary, "runtime_type": "oci", **copied}
    lines = []
    for path, table in tables.items():
        lines += ["", f"[{toml_editor.dotted(path)}]"]
        lines += [f"{toml_editor.dotted((key,))} = {toml_editor.render(value)}" for key, value in table.items()]
    return DROP_IN_HEADER + "".join(line + "\n" for line in lines).encode() if lines else None


def view(path: str, content: bytes | None) -> str:
    """Return the drop-in for a diff. The copied environment and annotations are the user's, and may hold secrets."""
    found = Settings()
    found.update(content or b"", path)
    lines = [f"default_runtime = {toml_editor.render(found.default_handler)}"] if found.default_handler else []
    lines += [f"cdi_spec_dirs = {toml_editor.render(found.spec_dirs)}"] if "cdi_spec_dirs" in found.origins else []
    for name, table in found.handlers.items():
        lines.append(f"[{toml_editor.dotted(('crio', 'runtime', 'runtimes', name))}]")
        for key, value in table.items():
            shown = "(not shown)" if key in ("monitor_env", "default_annotations") else toml_editor.render(value)
            lines.append(f"{key} = {shown}")
    return "".join(line + "\n" for line in lines)


def _copied(table: dict[str, Any]) -> dict[str, Any]:
    copied = {key: value for key, value in table.items() if key.lower() not in _NOT_COPIED}
    if isinstance(copied.get("allowed_annotations"), list):
        copied["allowed_annotations"] = [
            name for name in copied["allowed_annotations"] if "cdi.k8s.io" not in str(name)
        ]
    return copied
