"""Read which driver the user asks for, and from where. `site` and `upgrade` take the same settings."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from ..._core.errors import Refused
from ..gpu import pci
from ..kernel import next_kernel
from ..packages import platforms, recipes
from ..packages.recipes import Recipe
from ..packages.repository import URL, Repository
from . import nvlink, selection
from .file import delivery
from .packages import STACK, Source
from .selection import Choice, Wish


@dataclass(frozen=True)
class Wanted:
    wish: Wish
    source: str
    packages: list[str]
    companion_packages: dict[str, list[str] | None] | None
    add_repository: bool
    repo_url: str
    repo_key: str | None
    repo_key_fingerprint: str | None
    epel_package: str | None
    pin: bool

    @classmethod
    def of(cls, values: dict[str, Any]) -> Wanted:
        """Return what is asked for by `values`, which have been through `settings.of_driver`."""
        companions = [name for names in (values["companion_packages"] or {}).values() for name in names or ()]
        for name in (*values["packages"], *(name.replace("{cuda}", "13") for name in companions)):
            if not re.fullmatch(r"[A-Za-z0-9][\w+.-]*[A-Za-z0-9]", recipes.expand(name, 580, "1"), re.ASCII):
                raise Refused(f"{name!r} is not a package name.")
        if values["epel_package"] and not re.fullmatch(rf"\w[\w+.-]*|(/.*|{URL})\.rpm", values["epel_package"]):
            raise Refused(
                "nvidia_driver_epel_package must be a package's name, or the absolute path or URL of an .rpm, "
                "with no password."
            )
        has_file = delivery.is_given(values)
        if has_file and values["source"] not in ("auto", recipes.RUNFILE):
            raise Refused(f"nvidia_driver_runfile_src is set, but nvidia_driver_source is {values['source']}.")
        plain = {key: values[key] for key in cls.__annotations__ if key != "wish"}
        wish = Wish.parse(values["flavour"], values["branch"], values["version"])
        return cls(wish, **{**plain, "source": recipes.RUNFILE if has_file else values["source"]})

    @property
    def origin(self) -> str:
        """Return the source. With auto, that is where the driver came from."""
        return self.source if self.source != "auto" else STACK.recorded().get("source") or recipes.NVIDIA

    def choose(self, gpus: list[pci.Device], wish: Wish) -> Choice:
        """Return the choice for these GPUs. From a distribution any branch will do, as it may have no long-term one."""
        branches = selection.EVERY_BRANCH if self.origin == recipes.DISTRIBUTION else selection.LONG_TERM_BRANCHES
        return selection.choose(gpus, wish, branches)

    def names_of(self, companion: str) -> tuple[str, ...]:
        return tuple((self.companion_packages or {}).get(companion) or recipes.COMPANIONS[companion])

    @property
    def fabric_manager(self) -> nvlink.Daemon:
        return replace(nvlink.FABRIC_MANAGER, chosen=tuple((self.companion_packages or {}).get("fabric_manager") or ()))

    def nvidia_repository(self) -> Repository | None:
        """Return the repository for what only NVIDIA offers, wherever the driver comes from."""
        return replace(self, source=recipes.NVIDIA).packages_from().repository

    def packages_from(self, kernel: str | None = None) -> Source:
        platform, origin = platforms.detect(), self.origin
        usable = platform.recipes(origin if origin == recipes.DISTRIBUTION else recipes.NVIDIA)
        if self.packages:
            names, usual = tuple(self.packages), usable[-1] if usable else Recipe(nvidia_repository=False)
            precompiled = usual.precompiled and not any("dkms" in name for name in names)
            usable = (replace(usual, open=names, proprietary=names, optional=(), precompiled=precompiled),)
        key_file, fingerprint = platform.driver_key
        folder = platform.driver_folder
        key = self.repo_key or f"{folder}/{key_file}"
        ours = Repository.of("driver", self.repo_url, folder, key, self.repo_key_fingerprint or fingerprint)
        needed = self.add_repository and any(each.nvidia_repository for each in usable)
        usable = usable if self.add_repository else tuple(replace(each, setup=()) for each in usable)
        epel = (self.epel_package or recipes.EPEL_PACKAGE) if self.add_repository else None
        release = kernel or os.uname().release
        source = Source(platform, origin, ours if needed else None, usable, bool(self.packages), release, epel)
        return replace(source, fabric_manager=self.fabric_manager)


def kernel_release(text: str | None) -> str:
    """Return the release that the option `kernel` stands for."""
    if text in (None, "", "running"):
        return os.uname().release
    release = next_kernel.release() if text == "next" else str(text)
    if not (re.fullmatch(r"\d[\w.+~-]*", release) and os.path.isdir(f"/lib/modules/{release}")):
        raise Refused(f"The node has no kernel {release!r} in /lib/modules. Check nvidia_driver_kernel.")
    return release
