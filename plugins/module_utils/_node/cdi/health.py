"""Whether a spec that loads would give a container a working GPU. The CDI library checks none of this."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..gpu import access, kmod, nodes
from . import schema
from .schema import Spec

CORE_LIBRARIES = ("libcuda", "libnvidia-ml")
CORE_LIBRARY = re.compile(rf"/({'|'.join(CORE_LIBRARIES)})\.so\.([\d.]+)$")
GPU_NODE = re.compile(r"/dev/nvidia\d+")


@dataclass(frozen=True)
class Problem:
    id: str
    path: str | None
    message: str


def problems(spec: Spec, path: str) -> list[Problem]:
    checks = (_missing_files, _completeness, _majors)
    return [Problem(kind, path, f"{path} {text}") for check in checks for kind, text in check(spec)]


def listing(names: Iterable[str], most: int = 4) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + (f" and {len(unique) - most} more" if len(unique) > most else "")


def _host_path(node: dict[str, str]) -> str:
    return node.get("hostPath") or node["path"]


def _core_libraries(spec: Spec) -> dict[str, str]:
    matches = (CORE_LIBRARY.search(mount["hostPath"]) for mount in schema.entries(spec, "mounts"))
    return {match[1]: match[2] for match in matches if match}


def _missing_files(spec: Spec) -> Iterator[tuple[str, str]]:
    mounts = [mount["hostPath"] for mount in schema.entries(spec, "mounts") if mount["hostPath"].startswith("/")]
    devices = [_host_path(node) for node in schema.entries(spec, "deviceNodes")]
    missing = [path for path in dict.fromkeys(mounts + devices) if not os.path.exists(path)]
    module = kmod.loaded()
    named = {version for version in _core_libraries(spec).values() if "." in version}
    if missing:
        yield "cdi-stale", f"names files that do not exist, so containers cannot start: {listing(missing)}."
    elif module and named - {module.version}:
        yield "cdi-stale", f"mounts libraries of driver {listing(sorted(named))}, but {module.version} is loaded."
    # A startContainer hook is looked up inside the container.
    hooks = [hook["path"] for hook in schema.entries(spec, "hooks") if hook["hookName"] != "startContainer"]
    broken = [path for path in hooks if not (os.path.isfile(path) and os.access(path, os.X_OK))]
    if broken:
        yield "cdi-hook-missing", f"runs a hook that is missing or not executable: {listing(broken)}."


def _completeness(spec: Spec) -> Iterator[tuple[str, str]]:
    paths = {node["path"] for node in schema.entries(spec, "deviceNodes")}
    if spec["kind"] != schema.GPU_KIND and not any(map(GPU_NODE.fullmatch, paths)):
        return
    lacking = [name for name in CORE_LIBRARIES if name not in _core_libraries(spec)]
    lacking += [] if nodes.CONTROL in paths else [nodes.CONTROL]
    omitted = [path for path in (nodes.UVM, nodes.UVM_TOOLS) if path not in paths]
    if lacking:
        yield "cdi-incomplete", f"lacks {listing(lacking)}, so a container gets no working driver."
    elif omitted:
        yield "cdi-nodes-omitted", f"lacks {listing(omitted)}, so CUDA fails in containers."


def _majors(spec: Spec) -> Iterator[tuple[str, str]]:
    current = kmod.majors()
    drifted = []
    for node in schema.entries(spec, "deviceNodes"):
        on_host = access.numbers(_host_path(node))
        if on_host is None:
            continue
        driver = next((name for name in ("nvidia-uvm", "nvidia-caps") if node["path"].startswith(f"/dev/{name}")), "")
        right = on_host[0] if "imex" in node["path"] else current.get(driver, on_host[0])
        given = node.get("major") or on_host[0]
        if given != right:
            drifted.append(f"{node['path']} major {given} where the kernel has {right}")
    if drifted:
        yield "cdi-major-drift", f"gives {listing(drifted)}, so CUDA fails in containers."
