"""Make the link through which NVIDIA's DRA driver finds NVML in a layout like Debian's.

That driver searches a few folders of the driver root, which is mounted in its container. An absolute link, such as
one into /etc/alternatives, leads into the container's own files there.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..host import records
from ..host.lock import converge
from .roots import MAX_LINKS, NVML, TRIPLET, DriverRoot, version_of

# These are from hack/kubelet-plugin-prestart.sh. The plugin's own search accepts whatever that script does.
LIBRARY_FOLDERS = ("/usr/lib64", f"/usr/lib/{TRIPLET}", "/lib64", f"/lib/{TRIPLET}")
PROGRAM_FOLDERS = ("/opt/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin")
SMI = "nvidia-smi"
# Debian's packages put no driver here, and its ldconfig does not look here.
FOLDER = "/usr/lib64"


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    return converge(partial(plan, DriverRoot(params["driver_root"])), check=check).report()


def describe(root: DriverRoot) -> dict[str, Any]:
    """Return whether the link has to change before the node is DRA's, and the problem if no link can help."""
    try:
        return {"due": bool(plan(root).steps), "problem": None}
    except Refused as refusal:
        return {"due": False, "problem": str(refusal)}


def plan(root: DriverRoot) -> Plan:
    """Plan the link if the search needs it, and its removal if not. A refusal is a clause about the node."""
    library = root.library(NVML)
    if library is None:
        return Plan()
    _require_smi(root)
    ours = _ours()
    found = (_seen(root, f"{folder}/{NVML}", without=ours) for folder in LIBRARY_FOLDERS)
    if any(path and os.path.isfile(path) for path in found):
        return plan_remove()
    path, target = _link(root, library, ours)
    if ours == path and os.readlink(path) == target:
        return Plan()
    result = plan_remove()
    result.add(f"link {path} to {target}, for the DRA driver", partial(_make, path, target))
    result.warnings += _passed_over(root, library)
    return result


def plan_remove() -> Plan:
    """Plan to remove our link."""
    result = Plan()
    if path := _ours():
        result.add(f"remove {path}", partial(files.remove_with_empty_folder, path))
    records.DRA_LINK.plan_remove(result)
    return result


def _passed_over(root: DriverRoot, library: str) -> list[str]:
    """Return a warning for the libraries outside the main folder. Links to those would have to name the version."""
    folder = os.path.dirname(library)
    every = map(root.host, root.libraries(f"lib*.so.{version_of(library)}"))
    if names := sorted(os.path.basename(path) for path in every if os.path.dirname(path) != folder):
        return [
            "A DRA driver that was built with a container toolkit before 1.20 gives pods only the libraries in "
            f"{folder}, so they will lack {', '.join(names)}. Try your workload on this node."
        ]
    return []


def _ours() -> str | None:
    """Return the path of our link. One that somebody has changed since is theirs."""
    made = records.DRA_LINK.load()
    if made and os.path.islink(made["path"]) and os.readlink(made["path"]) == made["target"]:
        return made["path"]
    return None


def _make(path: str, target: str) -> None:
    records.DRA_LINK.save({"path": path, "target": target})
    files.make_dirs(os.path.dirname(path))
    os.symlink(target, path)


def _seen(root: DriverRoot, inside: str, without: str | None = None) -> str | None:
    """Return where on the node a path leads in the container, or None if it leaves the root or meets `without`."""
    top = os.path.normpath(root.path)
    done, todo, links = top, inside.split("/"), 0
    while todo:
        name = todo.pop(0)
        step = os.path.normpath(os.path.join(done, name))
        if (name == ".." and done == top) or step == without:
            return None
        if step != top and os.path.islink(step):
            target, links = os.readlink(step), links + 1
            if target.startswith("/") or links > MAX_LINKS:
                return None
            todo = target.split("/") + todo
        else:
            done = step
    return done


def _require_smi(root: DriverRoot) -> None:
    """The script's search for this program follows no link to it or to its folder, not even a relative one."""
    for folder in PROGRAM_FOLDERS:
        seen = _seen(root, folder)
        if seen and not os.path.islink(root.host(folder)):
            path = os.path.join(seen, SMI)
            if os.path.isfile(path) and not os.path.islink(path):
                return
    link = root.first(PROGRAM_FOLDERS, SMI)
    found = f"{root.host(link)} is reached through a link" if link else f"{SMI} is missing"
    raise Refused(
        f"{found}, and that driver starts only with the program itself in one of {', '.join(PROGRAM_FOLDERS)}; "
        "install NVIDIA's own packages of the GPU driver, or keep the device plugin"
    )


def _link(root: DriverRoot, library: str, ours: str | None) -> tuple[str, str]:
    """Return the path and target of the link. It names no version, so it holds when the driver is upgraded."""
    lost = f"that driver does not find {library}"
    soname = os.path.join(os.path.dirname(library), NVML)
    if _seen(root, os.path.relpath(soname, root.path)) != library:
        raise Refused(f"{lost}, and {soname} is not a relative link to it; make it one")
    folder = _seen(root, FOLDER)
    if folder is None or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise Refused(f"{lost}, and {root.host(FOLDER)} is an absolute link or a file; make it a folder")
    path = os.path.join(folder, NVML)
    if os.path.lexists(path) and path != ours:
        raise Refused(f"{lost}, and {path}, where a link to it belongs, is somebody else's; move that away")
    if os.statvfs(folder if os.path.isdir(folder) else os.path.dirname(folder)).f_flag & os.ST_RDONLY:
        raise Refused(f"{lost}, and {folder}, where a link to it belongs, is read-only; mount it for writing")
    return path, os.path.relpath(soname, folder)
