"""Finds the driver's files below a root. Paths here are as the container will see them: without the root."""

import glob
import os
import re
import struct
from posixpath import basename, dirname

from . import Failure

TRIPLET = "x86_64-linux-gnu"
LIBRARY_FOLDERS = (
    "",
    "/usr/lib64",
    f"/usr/lib/{TRIPLET}",
    f"/usr/lib/{TRIPLET}/nvidia/current",
    "/lib64",
    f"/lib/{TRIPLET}",
    f"/lib/{TRIPLET}/nvidia/current",
)
PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
BINARIES = ("smi", "debugdump", "persistenced", "cuda-mps-control", "cuda-mps-server", "imex", "imex-ctl")
GRAPHICS_FILES = (
    "glvnd/egl_vendor.d/10_nvidia.json",
    "egl/egl_external_platform.d/15_nvidia_gbm.json",
    "egl/egl_external_platform.d/10_nvidia_wayland.json",
    "nvidia/nvoptix.bin",
    "X11/xorg.conf.d/10-nvidia.conf",
)
VULKAN_FILES = ("icd.d/nvidia_icd.json", "icd.d/nvidia_icd.x86_64.json", "implicit_layer.d/nvidia_layers.json")
XORG_FOLDERS = ("nvidia/xorg", "xorg/modules/drivers", "xorg/modules/extensions")


class Driver:
    def __init__(self, release, root, library_folders=(), config_folders=()):
        self.release = release
        self.root = os.path.realpath(root).rstrip("/")
        self._library_folders = [self._inside(folder) for folder in library_folders] or LIBRARY_FOLDERS
        self._config_folders = [self._inside(folder) for folder in config_folders]

    def _inside(self, path):
        return path.removeprefix(self.root)

    def _glob(self, folder, pattern):
        return [self._inside(path) for path in sorted(glob.glob(f"{glob.escape(self.root + folder)}/{pattern}"))]

    def _first(self, folders, pattern):
        return next(filter(None, (self._glob(folder, pattern) for folder in folders)), [])

    def _resolve(self, paths):
        targets = (os.path.realpath(self.root + path) for path in paths)
        return sorted({self._inside(target) for target in targets if os.path.isfile(target)})

    def library(self, pattern):
        return self._resolve(self._first(self._library_folders, pattern))

    def nvml_path(self):
        found = self.root and self.library("libnvidia-ml.so.1")
        return self.root + found[0] if found else "libnvidia-ml.so.1"

    def folders(self, version):
        """Where the driver's libraries are. Releases before 1.20 look only beside libcuda, too little on Debian."""
        cuda = self.library(f"libcuda.so.{version}")
        if not cuda:
            raise Failure(f"failed to locate libcuda.so.{version}: pattern libcuda.so.{version} not found")
        private = [] if self.release.version < "1.20" else self.library(f"libnvidia-gpucomp.so.{version}")
        return sorted({dirname(path) for path in cuda + private})

    def libraries(self, version):
        patterns = [f"*.so.{version}", f"vdpau/*.so.{version}"]
        patterns += [] if self.release.old else ["libnvidia-nvvm70.so.*"]
        folders = self.folders(version)
        return self._resolve(path for folder in folders for pattern in patterns for path in self._glob(folder, pattern))

    def binaries(self):
        return [path for name in BINARIES for path in self._first(PATH, f"nvidia-{name}")]

    def firmware(self, version):
        kernel = os.uname().release
        folders = [f"/lib/firmware{tail}" for tail in (f"/updates/{kernel}", "/updates", f"/{kernel}", "")]
        return self._first(folders, f"nvidia/{version}/gsp*.bin")

    def sockets(self):
        names = ("nvidia-persistenced/socket", "nvidia-fabricmanager/socket")
        found = [path for name in names for path in self._first(("/run", "/var/run"), name)]
        # The real tool looks for a file of this name, and so passes over the folder that MPS makes.
        return found + [path for path in self._glob("/tmp", "nvidia-mps") if os.path.isfile(self.root + path)]

    def xorg_modules(self, version):
        folders = [f"{folder}/{tail}" for folder in self.folders(version) for tail in XORG_FOLDERS]
        return self._first(folders, "nvidia_drv.so") + self._first(folders, f"libglxserver_nvidia.so.{version}")

    def graphics(self, version):
        """Path on the host -> path in the container."""
        folders = self._config_folders or ("/etc", "/usr/local/share", "/usr/share")
        names = GRAPHICS_FILES + (() if self.release.old else ("OpenCL/vendors/nvidia.icd",))
        paths = [path for name in names for path in self._first(folders, name)]
        paths += self.library("libnvidia-egl-gbm.so.*.*") + self.library("libnvidia-egl-wayland.so.*.*")
        found = {path: path for path in paths + self.xorg_modules(version)}
        for name in VULKAN_FILES:
            found.update(dict.fromkeys(self._first(("", *folders), f"vulkan/{name}"), f"/etc/vulkan/{name}"))
        return found

    def links(self, library):
        """The `target::link` pairs that a library needs in the container."""
        folder, name = dirname(library), basename(library)
        stem = name.partition(".so")[0]
        pairs = []
        if stem in ("libcuda", "libnvidia-opticalflow"):
            pairs.append((f"{stem}.so.1", f"{stem}.so"))
        if stem == "libGLX_nvidia":
            pairs.append((name, "libGLX_indirect.so.0"))
        soname = None if self.release.old else read_soname(self.root + library)
        if soname and soname != name:
            pairs.append((name, soname))
        if soname and re.search(r"\.so\.\d+$", soname) and os.path.lexists(f"{self.root}{folder}/{stem}.so"):
            pairs.append((soname, f"{stem}.so"))
        return [f"{target}::{folder}/{link}" for target, link in dict.fromkeys(pairs)]


def read_soname(path):
    """The SONAME of a 64-bit ELF file, or None."""
    dynamic, soname_tag = 6, 14
    with open(path, "rb") as file:
        data = file.read()
    if not data.startswith(b"\x7fELF\x02"):
        return None
    try:
        start, size, count = struct.unpack_from("<Q10xHH", data, 40)
        sections = [struct.unpack_from("<4xI16xQQI", data, start + number * size) for number in range(count)]
        for kind, offset, length, strings in sections:
            entries = dict(struct.iter_unpack("<QQ", data[offset : offset + length])) if kind == dynamic else {}
            if soname_tag in entries:
                return data[sections[strings][1] + entries[soname_tag] :].partition(b"\0")[0].decode()
    except struct.error:
        pass
    return None
