"""Find the compiler that a kernel was built with. Its modules need that one, which may not be the default."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from ..._core import commands, files
from ..._core.plan import Plan
from ..packages import recipes
from ..packages.base import Offers

CONFIGS = ("/boot/config-{release}", "/lib/modules/{release}/config", "/lib/modules/{release}/build/.config")
KERNEL_BANNER = "/proc/version"
TOOLSET = "/opt/rh/gcc-toolset-{major}/root/usr/bin"
DKMS_OVERRIDE = "/etc/dkms/nvidia.conf"
MARK = "# Written by gpunode.provision."
# DKMS finds a compiler by the name in the kernel's config, and a toolset's has the same name as the system's.
# It reads this file for each build, so later kernels get their own toolset, or none.
DKMS_OVERRIDE_TEXT = r"""# Written by gpunode.provision.
gpu_node_gcc=$(sed -n 's/^CONFIG_CC_VERSION_TEXT="gcc (GCC) \([0-9]*\)\..*/\1/p' \
    "${kernel_source_dir:-/lib/modules/$kernelver/build}/.config" 2>/dev/null)
if [ -d "TOOLSET" ]; then
    MAKE[0]="env PATH=TOOLSET:$PATH ${MAKE[0]}"
fi
"""


@dataclass(frozen=True)
class Compiler:
    command: str
    major: str

    @property
    def has_own_name(self) -> bool:
        """Return whether it is called gcc-12 or the like, rather than gcc."""
        return self.major in re.findall(r"gcc-?(\d+)", self.command)

    @property
    def toolset(self) -> str | None:
        """Return the folder of the installed Red Hat toolset that has it."""
        folder = TOOLSET.format(major=self.major)
        return folder if not self.has_own_name and os.path.isdir(folder) else None


def of_kernel(release: str) -> Compiler | None:
    """Return a kernel's compiler, or None if the kernel does not tell or was not built with gcc."""
    configs = "\n".join(files.peek(path.format(release=release)) for path in CONFIGS)
    texts = re.findall(r"^CONFIG_CC_VERSION_TEXT=(.*)", configs, re.MULTILINE)
    if release == os.uname().release:
        texts.append(files.peek(KERNEL_BANNER))
    found = re.search(r"([\w-]*gcc[\w-]*) \([^()]*\) (\d+)\.", "\n".join(texts))
    return Compiler(found[1], found[2]) if found else None


def needs(offers: Offers, release: str, installed: Collection[str]) -> list[str]:
    """Return the packages of the kernel's compiler that are on offer and not installed."""
    compiler = of_kernel(release)
    if compiler is None:
        return []
    patterns = recipes.NAMED_COMPILERS if compiler.has_own_name else recipes.TOOLSET_COMPILERS
    names = (pattern.format(major=compiler.major) for pattern in patterns)
    return [name for name in names if name not in installed and offers(name)]


def environment(release: str) -> dict[str, str]:
    """Return the variables that make NVIDIA's installer use the kernel's compiler, unless the user has set CC."""
    compiler = of_kernel(release)
    if compiler is None or os.environ.get("CC"):
        return {}
    if compiler.toolset:
        return {"CC": f"{compiler.toolset}/gcc", "PATH": f"{compiler.toolset}:{commands.search_path()}"}
    program = commands.which(compiler.command) if compiler.has_own_name else None
    return {"CC": program} if program else {}


def configure_dkms(release: str, coming: Sequence[str]) -> None:
    """Have DKMS use a toolset that is installed, or is among the packages to come. Somebody else's override stays."""
    compiler = of_kernel(release)
    uses_toolset = compiler and (
        compiler.toolset or recipes.TOOLSET_COMPILERS[0].format(major=compiler.major) in coming
    )
    if uses_toolset and not os.path.lexists(DKMS_OVERRIDE):
        text = DKMS_OVERRIDE_TEXT.replace("TOOLSET", TOOLSET.format(major="$gpu_node_gcc"))
        files.write(DKMS_OVERRIDE, text.encode(), 0o644)


def plan_undo() -> Plan:
    result = Plan()
    if files.peek(DKMS_OVERRIDE).startswith(MARK):
        result.add(f"remove {DKMS_OVERRIDE}", partial(files.remove_with_empty_folder, DKMS_OVERRIDE))
    return result
