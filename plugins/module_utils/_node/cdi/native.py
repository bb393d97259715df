"""A spec that needs no toolkit and no hooks.

With no hook to make links or refresh the linker's cache, each library is mounted under its SONAME, into the folders
that Debian-like and Red Hat-like images search by default.
"""

from __future__ import annotations

import os
from typing import Any

from ..formats import elf
from ..gpu import driver_files, nodes
from ..gpu.driver_files import File
from ..gpu.roots import TRIPLET, DriverRoot
from .schema import Spec

CONTAINER_LIBRARY_FOLDERS = (f"/usr/lib/{TRIPLET}", "/usr/lib64")
READ_ONLY = ["ro", "nosuid", "nodev", "rbind", "rprivate"]
SOCKET = ["nosuid", "nodev", "rbind", "rprivate", "noexec"]
# Programs also open these libraries under names that are not their SONAME.
ALIASES = {
    "libcuda.so.1": "libcuda.so",
    "libGLX_nvidia.so.0": "libGLX_indirect.so.0",
    "libnvidia-allocator.so.1": "gbm/nvidia-drm_gbm.so",
    "libnvidia-opticalflow.so.1": "libnvidia-opticalflow.so",
}
# The OpenCL library opens this one by the name of its file, which has the driver's version.
OPENED_BY_FILE_NAME = "libnvidia-nvvm.so."


def generate(root: DriverRoot, dev_root: str, version: str, devices: dict[str, list[str]], management: bool) -> Spec:
    """Return the spec without its kind and version. `devices` gives the nodes of each device name."""
    common = [
        path for path in nodes.present(dev_root) if path in (nodes.CONTROL, nodes.MODESET, nodes.UVM, nodes.UVM_TOOLS)
    ]
    libraries = driver_files.libraries(root, version, graphics=not management)
    plain = [*driver_files.programs(root), *(file for path in libraries for file in _placements(root, path))]
    plain += driver_files.firmware(root, version)
    plain += [] if management else driver_files.graphics(root, version)
    edits: dict[str, Any] = {"env": ["NVIDIA_VISIBLE_DEVICES=void"]}
    if not management:
        edits["deviceNodes"] = _nodes(common, dev_root)
    edits["mounts"] = [mount(root, file, SOCKET) for file in driver_files.sockets(root)]
    edits["mounts"] += [mount(root, file, READ_ONLY) for file in plain]
    return {
        "devices": [
            {"name": name, "containerEdits": {"deviceNodes": _nodes(paths, dev_root)}}
            for name, paths in devices.items()
        ],
        "containerEdits": edits,
    }


def management_nodes(dev_root: str) -> list[str]:
    return [
        path
        for path in nodes.present(dev_root)
        if not path.startswith(("/dev/nvidia-nvswitch", "/dev/nvidia-nvlink", "/dev/nvidia-fs"))
    ]


def mount(root: DriverRoot, file: File, options: list[str]) -> dict[str, Any]:
    # The runtime follows links on the node, which an absolute link inside another root would mislead.
    followed_on_node = os.path.realpath(root.host(file.source))
    resolved = root.host(root.resolve(file.source))
    source = root.host(file.source) if followed_on_node == os.path.realpath(resolved) else resolved
    return {"hostPath": source, "containerPath": file.target, "options": options}


def _nodes(paths: list[str], dev_root: str) -> list[dict[str, str]]:
    return [{"path": path, **({} if dev_root == "/" else {"hostPath": dev_root + path})} for path in paths]


def _placements(root: DriverRoot, library: str) -> list[File]:
    soname = os.path.basename(elf.soname(root.host(library)) or library)
    names = [f"vdpau/{soname}" if soname.startswith("libvdpau_") else soname]
    names += [ALIASES[soname]] if soname in ALIASES else []
    names += [os.path.basename(library)] if soname.startswith(OPENED_BY_FILE_NAME) else []
    return [File(library, f"{folder}/{name}") for folder in CONTAINER_LIBRARY_FOLDERS for name in dict.fromkeys(names)]
