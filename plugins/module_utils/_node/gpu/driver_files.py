"""Find the files of an installed driver that a container needs."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass

from ..._core import files
from .roots import DriverRoot

PROGRAM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
PROGRAMS = (
    "nvidia-smi",
    "nvidia-debugdump",
    "nvidia-persistenced",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
    "nvidia-imex",
    "nvidia-imex-ctl",
)
SOCKETS = ("nvidia-persistenced/socket", "nvidia-fabricmanager/socket")
MPS_FOLDER = "/tmp/nvidia-mps"
# These carry a version of their own, not the driver's.
SIDE_LIBRARIES = ("libnvidia-egl-gbm.so.1", "libnvidia-egl-wayland.so.1", "libnvidia-egl-wayland2.so.1")
COMPUTE_SIDE_LIBRARIES = ("libnvidia-nvvm70.so.*",)
CONFIG_FOLDERS = ("/etc", "/usr/local/share", "/usr/share", "/share", "/")
CONFIGS = (
    "glvnd/egl_vendor.d/10_nvidia.json",
    "egl/egl_external_platform.d/09_nvidia_wayland2.json",
    "egl/egl_external_platform.d/10_nvidia_wayland.json",
    "egl/egl_external_platform.d/15_nvidia_gbm.json",
    "nvidia/nvoptix.bin",
    "OpenCL/vendors/nvidia.icd",
    "X11/xorg.conf.d/10-nvidia.conf",
    "X11/xorg.conf.d/nvidia-drm-outputclass.conf",
)
VULKAN_CONFIGS = (
    "vulkan/icd.d/nvidia_icd.json",
    f"vulkan/icd.d/nvidia_icd.{os.uname().machine}.json",
    "vulkan/icd.d/nvidia_layers.json",
    "vulkan/implicit_layer.d/nvidia_layers.json",
)
XORG_FOLDERS = ("nvidia/xorg", "xorg/modules/drivers", "xorg/modules/extensions")


@dataclass(frozen=True)
class File:
    source: str
    """This is its path inside the driver root."""
    target: str
    """This is its path inside a container."""


def libraries(root: DriverRoot, version: str, *, graphics: bool = True) -> list[str]:
    """Return each library of this driver version, once."""
    patterns = (f"*.so.{version}", *COMPUTE_SIDE_LIBRARIES, *(SIDE_LIBRARIES if graphics else ()))
    found = [path for pattern in patterns for below in ("", "vdpau") for path in root.libraries(pattern, below)]
    return sorted({os.path.basename(path): path for path in reversed(found)}.values())


def has_mps_folder(root: DriverRoot) -> bool:
    """Return whether root owns the MPS folder. Any user can make that name, point it anywhere, and remove it again."""
    try:
        status = os.lstat(root.host(MPS_FOLDER))
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == 0


def sockets(root: DriverRoot) -> list[File]:
    found = [root.first(("/run", "/var/run"), name) for name in SOCKETS] + [
        MPS_FOLDER if has_mps_folder(root) else None
    ]
    return [File(path, path) for path in found if path]


def programs(root: DriverRoot) -> list[File]:
    return [File(path, path) for path in (root.first(PROGRAM_FOLDERS, name) for name in PROGRAMS) if path]


def firmware(root: DriverRoot, version: str) -> list[File]:
    release = os.uname().release
    custom = files.peek("/sys/module/firmware_class/parameters/path")
    usual = [f"/lib/firmware{below}" for below in (f"/updates/{release}", "/updates", f"/{release}", "")]
    for folder in filter(None, (custom, *usual, "/firmware")):
        found = root.glob(f"{folder}/nvidia/{version}", "gsp*.bin")
        if found:
            return [File(path, f"/lib{path}" if folder == "/firmware" else path) for path in found]
    return []


def graphics(root: DriverRoot, version: str) -> list[File]:
    xorg = [f"{folder}/{below}" for folder in root.library_folders for below in XORG_FOLDERS]
    in_place = [root.first(CONFIG_FOLDERS, name) for name in CONFIGS]
    in_place += [root.first(xorg, name) for name in ("nvidia_drv.so", f"libglxserver_nvidia.so.{version}")]
    vulkan = {name: root.first(CONFIG_FOLDERS, name) for name in VULKAN_CONFIGS}
    return [File(path, path) for path in in_place if path] + [
        File(path, f"/etc/{name}") for name, path in vulkan.items() if path
    ]
