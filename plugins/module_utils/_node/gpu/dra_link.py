"""Make the links through which NVIDIA's DRA driver finds the libraries in a layout like Debian's.

That driver searches a few folders of the driver root, which is mounted in its container. An absolute link, such as
one into /etc/alternatives, leads into the container's own files there. Pods get only the libraries that it finds
in libcuda's folder, if it was built with a container toolkit before 1.20.
"""

from __future__ import annotations

import os
from collections.abc import Container
from functools import partial
from typing import Any

from ..._core import files
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..host import records
from .roots import MAX_LINKS, NVML, TRIPLET, DriverRoot

# These are from hack/kubelet-plugin-prestart.sh. The plugin's own search accepts whatever that script does.
LIBRARY_FOLDERS = ("/usr/lib64", f"/usr/lib/{TRIPLET}", "/lib64", f"/lib/{TRIPLET}")
PROGRAM_FOLDERS = ("/opt/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin")
SMI = "nvidia-smi"
# Debian's packages put no driver here, and its ldconfig does not look here.
FOLDER = "/usr/lib64"
# The target of each link, by its path on the node.
Links = dict[str, str]


def describe(root: DriverRoot) -> dict[str, Any]:
    """Return whether the links have to change before the node is DRA's, and the problem if no link can help."""
    try:
        return {"due": bool(plan(root).steps), "problem": None}
    except Refused as refusal:
        return {"due": False, "problem": str(refusal)}


def plan(root: DriverRoot) -> Plan:
    """Plan the links that the search needs, and the removal of the others. A refusal is a clause about the node."""
    library = root.library(NVML)
    if library is None:
        return Plan()
    _require_smi(root)
    ours = _ours()
    found = (_seen(root, f"{folder}/{NVML}", without=ours) for folder in LIBRARY_FOLDERS)
    to_nvml = {} if any(path and os.path.isfile(path) for path in found) else _link(root, library, ours)
    return _plan_with_libraries(root, ours, to_nvml)


def plan_refresh(root: DriverRoot) -> Plan:
    """Plan to have the links that name a version follow the driver, on a node that has links of ours."""
    if not records.DRA_LINK.exists() or root.library(NVML) is None:
        return Plan()
    ours = _ours()
    return _plan_with_libraries(root, ours, {path: ours[path] for path in ours if os.path.basename(path) == NVML})


def plan_remove() -> Plan:
    """Plan to remove our links."""
    return _plan_links(_ours(), {})


def _plan_with_libraries(root: DriverRoot, ours: Links, to_nvml: Links) -> Plan:
    """Plan these links, and one beside libcuda to each library of its version that is in another folder."""
    every = {os.path.basename(path): path for path in reversed(root.libraries(f"lib*.so.{root.library_version}"))}
    cuda = every.get(f"libcuda.so.{root.library_version}")
    if cuda is None:
        return _plan_links(ours, to_nvml)
    folder = os.path.dirname(root.host(cuda))
    beside = {os.path.join(folder, name): os.path.relpath(root.host(path), folder) for name, path in every.items()}
    links = {path: target for path, target in beside.items() if path in ours or not os.path.lexists(path)}
    # At boot, an error here would cost the node its CDI spec.
    if links != {path: ours[path] for path in ours if os.path.dirname(path) == folder} and _is_read_only(folder):
        result = _plan_links(ours, {**ours, **to_nvml})
        result.warnings.append(
            f"{folder} is read-only, so its links cannot follow the driver, and pods with a DRA claim may lack "
            "libraries. Mount it for writing, and run the site playbook."
        )
        return result
    return _plan_links(ours, {**links, **to_nvml})


def _plan_links(ours: Links, wanted: Links) -> Plan:
    """Each link is in the record for as long as it exists, wherever the plan is cut off."""
    result = Plan()
    for path in sorted(path for path in ours if wanted.get(path) != ours[path]):
        result.add(f"remove {path}", partial(files.remove_with_empty_folder, path))
    for path in sorted(path for path in wanted if ours.get(path) != wanted[path]):
        result.add(f"link {path} to {wanted[path]}, for the DRA driver", partial(_make, path, wanted[path]))
    if not wanted:
        records.DRA_LINK.plan_remove(result)
    return result


def _ours() -> Links:
    """Return our links. One that somebody has changed since is theirs."""
    made = records.DRA_LINK.load()
    links = made["links"] if made else {}
    return {path: target for path, target in links.items() if os.path.islink(path) and os.readlink(path) == target}


def _make(path: str, target: str) -> None:
    records.DRA_LINK.save({"links": {**_ours(), path: target}})
    files.make_dirs(os.path.dirname(path))
    os.symlink(target, path)


def _is_read_only(folder: str) -> bool:
    return bool(os.statvfs(folder).f_flag & os.ST_RDONLY)


def _seen(root: DriverRoot, inside: str, without: Container[str] = ()) -> str | None:
    """Return where on the node a path leads in the container, or None if it leaves the root or meets `without`."""
    top = os.path.normpath(root.path)
    done, todo, links = top, inside.split("/"), 0
    while todo:
        name = todo.pop(0)
        step = os.path.normpath(os.path.join(done, name))
        if (name == ".." and done == top) or step in without:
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


def _link(root: DriverRoot, library: str, ours: Links) -> Links:
    """Return the link to NVML. It names no version, so it holds when the driver is upgraded."""
    lost = f"that driver does not find {library}"
    soname = os.path.join(os.path.dirname(library), NVML)
    if _seen(root, os.path.relpath(soname, root.path)) != library:
        raise Refused(f"{lost}, and {soname} is not a relative link to it; make it one")
    folder = _seen(root, FOLDER)
    if folder is None or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise Refused(f"{lost}, and {root.host(FOLDER)} is an absolute link or a file; make it a folder")
    path = os.path.join(folder, NVML)
    if os.path.lexists(path) and path not in ours:
        raise Refused(f"{lost}, and {path}, where a link to it belongs, is somebody else's; move that away")
    if _is_read_only(folder if os.path.isdir(folder) else os.path.dirname(folder)):
        raise Refused(f"{lost}, and {folder}, where a link to it belongs, is read-only; mount it for writing")
    return {path: os.path.relpath(soname, folder)}
