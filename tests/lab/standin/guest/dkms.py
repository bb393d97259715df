"""dkms and depmod. A source tree is /usr/src/nvidia-VERSION, with the module's licence in LICENSE.

A tree that builds other modules than MODULES lists them in modules.json, each with the fields of its file.
"""

import argparse
import json
import re
import shutil
from pathlib import Path

from . import state
from .kmod import module_folder
from .state import Refused

TREE = Path("/var/lib/dkms/nvidia")
MODULES = {
    "nvidia": [],
    "nvidia-uvm": ["nvidia"],
    "nvidia-modeset": ["nvidia"],
    "nvidia-drm": ["nvidia_modeset"],
    "nvidia-peermem": ["nvidia"],
}
FAILED_BUILD = """\
DKMS make.log for nvidia-{version} for kernel {release} (x86_64)
  CC [M]  nvidia/nv-pci.o
nvidia/nv-pci.c:237:9: error: too few arguments to function 'pci_resize_resource'
make[2]: *** [nvidia/nv-pci.o] Error 1
make: *** [Makefile:115: modules] Error 2
"""
OLD_COMPILER = """\
DKMS make.log for nvidia-{version} for kernel {release} (x86_64)
warning: the compiler differs from the one used to build the kernel
cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'
make: *** [Makefile:115: modules] Error 2
"""


def main(arguments):
    parser = argparse.ArgumentParser(prog="dkms")
    parser.add_argument("action", choices=("status", "autoinstall", "build", "install", "remove"))
    parser.add_argument("module", nargs="?")
    parser.add_argument("-m")
    parser.add_argument("-v")
    parser.add_argument("-k", "--kernelver", default=state.RELEASE)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--force", action="store_true")
    options = parser.parse_intermixed_args(arguments)
    name, _slash, wanted = (options.module or options.m or "nvidia").partition("/")
    release = options.kernelver.partition("/")[0]
    for source in sorted(Path("/usr/src").glob(f"{name}-{options.v or wanted or '*'}/dkms.conf")):
        version = source.parent.name.removeprefix(f"{name}-")
        built = state.read(module_folder(release) / "nvidia.ko", {}).get("version") == version
        if options.action == "status":
            print(f"nvidia/{version}, {release}, x86_64: installed" if built else f"nvidia/{version}: added")
        elif options.action == "remove":
            _remove(version, release, built)
        elif options.force or not built:
            _build(version, release, source.parent)


def _build(version, release, source):
    (TREE / version).mkdir(parents=True, exist_ok=True)
    if not Path(f"/lib/modules/{release}/build/Makefile").exists():
        raise Refused(
            f"Error! Your kernel headers for kernel {release} cannot be found at /lib/modules/{release}/build"
        )
    log = TREE / version / "build/make.log"
    failure = FAILED_BUILD if state.settings()["dkms_fails"] else OLD_COMPILER if _lacks_compiler(release) else None
    if failure:
        state.replace(log, failure.format(version=version, release=release))
        raise Refused(f"Error! Bad return status for module build on kernel: {release} (x86_64)\nConsult {log}")
    shutil.rmtree(log.parent, ignore_errors=True)
    signature = _signature()
    usual = {name: {"depends": depends} for name, depends in MODULES.items()}
    for name, fields in state.read(source / "modules.json", usual).items():
        module = {"version": version, "license": (source / "LICENSE").read_text().strip(), **signature, **fields}
        state.replace(module_folder(release) / f"{name}.ko", json.dumps(module))
    depmod([release])
    print(f"Installed nvidia/{version} for {release}")


def _lacks_compiler(release):
    """DKMS takes the compiler that the kernel's config names if it is installed, and the system's older one if not."""
    config = Path(f"/boot/config-{release}")
    named = config.exists() and re.search(r'CONFIG_CC_VERSION_TEXT="(\S*gcc-\d+) ', config.read_text())
    return bool(named) and not Path("/usr/bin", named[1]).exists()


def _signature():
    if not state.settings()["secure_boot"]:
        return {}
    from .mok import dkms_key

    return {"sig_key": dkms_key()}


def _remove(version, release, built):
    shutil.rmtree(TREE / version, ignore_errors=True)
    if built:
        for file in module_folder(release).glob("nvidia*.ko"):
            file.unlink()
        depmod([release])


def depmod(arguments):
    folder = module_folder(next((word for word in arguments if not word.startswith("-")), state.RELEASE))
    root = folder.parent.parent
    text = "".join(f"{file.relative_to(root)}:\n" for file in sorted(root.rglob("*.ko")))
    for name in ("modules.dep", "modules.dep.bin"):
        state.replace(root / name, text)
