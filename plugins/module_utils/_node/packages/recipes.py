"""List the names of the driver's and the toolkit's packages on each system.

In a name, {branch} is 580; {suffix} is -580 up to that branch, and empty after it; {generation} is SUSE's G06 or G07;
{kernel} is the kernel's release, and {kernel_flavour} the end of it.
"""

from __future__ import annotations

from dataclasses import dataclass

NVIDIA, DISTRIBUTION, RUNFILE, INSTALLED = ORIGINS = ("nvidia", "distribution", "runfile", "installed")
LAST_BRANCH_WITH_SUFFIX = 580
FIRST_CUDA_13_BRANCH = 580


@dataclass(frozen=True)
class Packaging:
    """This is one way in which vendors package a daemon that has to fit the driver."""

    versioned: tuple[str, ...]
    """One of these is installed, in the driver's exact version."""
    standalone: str | None = None
    """This is the daemon's package, where that has version numbers of its own and `versioned` is only its library."""
    first_branch: int = 0


FABRIC_MANAGER = (
    Packaging(("libnvidia-fmdrv1", "libnvidia-fmdrv"), "nvidia-fabricmanager-direct", first_branch=620),
    Packaging(("nvidia-fabricmanager", "nvidia-fabricmanager-{branch}", "nvidia-fabric-manager")),
)
IMEX = (
    Packaging(("libnvidia-imex1", "libnvidia-imex"), "nvidia-imex-direct", first_branch=620),
    Packaging(("nvidia-imex", "nvidia-imex-{branch}")),
)
# The release of the standalone daemons that NVIDIA pairs with a branch. Other branches get the newest.
STANDALONE_SERIES = {620: "2.0.0"}
STANDALONE_PARTS = ("nvidia-fabricmanager-direct*", "nvidia-imex-direct*")
# All the names of a companion are installed. {cuda} is each major version of CUDA that the node needs.
COMPANIONS = {
    "nvlsm": ("nvlsm", "infiniband-diags"),
    # Up to Ampere the profiling metrics need the proprietary part, which the first package only recommends.
    "dcgm": (
        "datacenter-gpu-manager-4-cuda{cuda}",
        "datacenter-gpu-manager-4-proprietary",
        "datacenter-gpu-manager-4-proprietary-cuda{cuda}",
    ),
    "dcgm_exporter": ("datacenter-gpu-manager-exporter",),
}
DCGM_CORE = "datacenter-gpu-manager-4-core"
DCGM_VERSIONED_PARTS = "datacenter-gpu-manager-4-*"
DCGM_PARTS = "datacenter-gpu-manager*"
# Each has a program of its own name.
SIGNING_TOOLS = ("mokutil", "openssl")
# A package is part of a driver if it has such a name and the driver's version.
DRIVER_STACK = ("*nvidia*", "cuda-drivers*", "libcuda*", "libnv*", "libxnvctrl*")
# Parts of a driver whose versions are not the driver's.
UNVERSIONED_PARTS = (
    *("nvidia-driver-pinning-*", "linux-modules-nvidia-[0-9]*", "linux-objects-nvidia-[0-9]*"),
    *STANDALONE_PARTS,
)
# Parts that bring, or depend on, the modules of one flavour.
OF_ONE_FLAVOUR = (
    *("*dkms*", "*kmod*", "*kmp*", "*open*", "*kernel-source*", "linux-*"),
    *("cuda-drivers*", "nvidia-headless*", "nvidia-driver", "nvidia-driver-[0-9G]*"),
)
PCI_TOOLS = "pciutils"
DRIVER_MODULE = "nvidia-driver"
VERSIONLOCK = "python3-dnf-plugin-versionlock"
EPEL_PACKAGE = "epel-release"
ORACLE_EPEL_PACKAGE = "oracle-epel-release-el{release}"
# The open modules have parts in C++, and not every release of their package depends on its compiler.
RPM_BUILD_TOOLS = ("elfutils-libelf-devel", "gcc-c++")
# A kernel's compiler of this major version: on Debian and Ubuntu, then on SLES and Amazon Linux; and on Oracle Linux.
NAMED_COMPILERS = ("gcc-{major}", "g++-{major}", "gcc{major}", "gcc{major}-c++")
TOOLSET_COMPILERS = ("gcc-toolset-{major}-gcc", "gcc-toolset-{major}-gcc-c++")
# Of the RPM packages whose names begin with kernel, those that no running kernel has a part in.
KERNEL_BUILD_PARTS = ("*-devel*", "*-headers", "*-macros", "*-syms")
KERNEL_IMAGES = ("kernel*-core", "kernel-default", "kernel-default-base", "kernel-azure", "kernel-64kb", "kernel-rt")
# How the names begin of what stays as long as DKMS does.
WITH_DKMS = (EPEL_PACKAGE, "oracle-epel-release", "kernel")
TOOLKIT_PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)


@dataclass(frozen=True)
class Recipe:
    """The first name decides the version. A flavour with no names cannot be had this way."""

    open: tuple[str, ...] = ()
    proprietary: tuple[str, ...] = ()
    precompiled: bool = False
    streams: tuple[str, str] | None = None
    """These are dnf's module streams for the open flavour and for the proprietary one."""
    nvidia_repository: bool = True
    setup: tuple[str, ...] = ()
    """These packages add the distribution's repository for drivers."""
    hint: str = ""
    """This tells what to check if nothing is on offer."""
    optional: tuple[str, ...] = ()
    """These are installed where they are on offer in the driver's version."""


_OLDER_BRANCH = "The system's own repositories may have an older branch: set nvidia_driver_source to distribution."
_META = Recipe(("nvidia-open",), ("cuda-drivers",), hint=_OLDER_BRANCH)
_EL_OPEN, _EL_PROPRIETARY = (
    (module, "nvidia-driver-cuda") for module in ("kmod-nvidia-open-dkms", "kmod-nvidia-latest-dkms")
)
_EL_STREAMS = Recipe(_EL_OPEN, _EL_PROPRIETARY, streams=("{branch}-open", "{branch}-dkms"))
_NEWER_KERNEL = "The signed modules may need a newer kernel."
_SUSE_TOOLS = "nvidia-compute-utils-{generation}"
_DEBIAN_TOOLS = ("nvidia-smi", "libcuda1", "nvidia-persistenced")
# What other vendors' packages always bring: the JIT linker, the debugger, video, OpenCL, MPS and nvidia-debugdump.
_DEBIAN_EXTRAS = (
    *("libnvidia-nvvm4", "libcudadebugger1", "libnvcuvid1", "libnvidia-encode1", "libnvidia-opticalflow1"),
    *("nvidia-opencl-icd", "nvidia-cuda-mps", "nvidia-driver-bin"),
)
_CANONICAL_TOOLS = "nvidia-utils-{branch}-server"

# By system and origin, best first. A system is an id or family from platforms.py, with or without its major release.
RECIPES: dict[tuple[str, str], tuple[Recipe, ...]] = {
    ("debian", NVIDIA): (_META,),
    ("debian", DISTRIBUTION): (
        Recipe(
            ("nvidia-open-kernel-dkms", *_DEBIAN_TOOLS),
            ("nvidia-kernel-dkms", *_DEBIAN_TOOLS),
            nvidia_repository=False,
            hint="apt's sources need the components contrib, non-free and non-free-firmware.",
            optional=_DEBIAN_EXTRAS,
        ),
    ),
    ("ubuntu", NVIDIA): (Recipe(("nvidia-open{suffix}",), ("cuda-drivers{suffix}",), hint=_OLDER_BRANCH),),
    ("ubuntu", DISTRIBUTION): (
        Recipe(
            (
                "nvidia-headless-no-dkms-{branch}-server-open",
                "linux-modules-nvidia-{branch}-server-open-{kernel}",
                _CANONICAL_TOOLS,
            ),
            (
                "nvidia-headless-no-dkms-{branch}-server",
                "linux-modules-nvidia-{branch}-server-{kernel}",
                _CANONICAL_TOOLS,
            ),
            precompiled=True,
            nvidia_repository=False,
        ),
        Recipe(
            ("nvidia-headless-{branch}-server-open", _CANONICAL_TOOLS),
            ("nvidia-headless-{branch}-server", _CANONICAL_TOOLS),
            nvidia_repository=False,
            hint="apt's sources need the component restricted. A branch that has ended is not on offer, since Ubuntu's "
            "packages for it only lead to a later one.",
        ),
    ),
    ("rhel", NVIDIA): (_EL_STREAMS,),
    ("rhel10", NVIDIA): (Recipe(_EL_OPEN, _EL_PROPRIETARY),),
    # The modules' package has the driver's and the kernel's versions in its name, and comes as a dependency.
    ("rhel", DISTRIBUTION): (
        Recipe(
            ("nvidia-driver-cuda",),
            precompiled=True,
            nvidia_repository=False,
            hint=f"Red Hat has its driver in the repositories Extensions and Supplementary. {_NEWER_KERNEL}",
        ),
    ),
    ("almalinux", DISTRIBUTION): (
        Recipe(
            ("nvidia-open-kmod", "nvidia-driver-cuda"),
            precompiled=True,
            nvidia_repository=False,
            setup=("almalinux-release-nvidia-driver",),
            hint=_NEWER_KERNEL,
        ),
    ),
    ("ol", DISTRIBUTION): (),
    ("amzn", NVIDIA): (_EL_STREAMS,),
    ("amzn", DISTRIBUTION): (Recipe(_EL_OPEN, _EL_PROPRIETARY, nvidia_repository=False, setup=("nvidia-release",)),),
    # Before branch 580 there are only packages that build their modules themselves.
    ("sles", NVIDIA): (
        Recipe(("nvidia-open-driver-{generation}", _SUSE_TOOLS), ("nvidia-driver-{generation}", _SUSE_TOOLS)),
        Recipe(
            ("nvidia-open-driver-{generation}-kmp-{kernel_flavour}", _SUSE_TOOLS),
            ("nvidia-driver-{generation}-kmp-{kernel_flavour}", _SUSE_TOOLS),
        ),
    ),
    # SUSE signs the modules, and NVIDIA has the rest.
    ("sles", DISTRIBUTION): (
        Recipe(
            ("nvidia-open-driver-{generation}-signed-cuda-kmp-{kernel_flavour}", _SUSE_TOOLS),
            precompiled=True,
            hint=_NEWER_KERNEL,
        ),
    ),
}


def expand(name: str, branch: int, kernel: str) -> str:
    old = branch <= LAST_BRANCH_WITH_SUFFIX
    values = {
        "branch": str(branch),
        "suffix": f"-{branch}" if old else "",
        "generation": "G06" if old else "G07",
        "kernel": kernel,
        "kernel_flavour": kernel.rpartition("-")[2],
    }
    for key, value in values.items():
        name = name.replace(f"{{{key}}}", value)
    return name
