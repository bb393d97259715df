"""Find the packages that go with one kernel on an RPM system: its headers and its further modules."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial

from ...._core.errors import Refused
from .. import recipes
from ..base import Offers, Package, has_headers
from . import rpm


def kernel_names(release: str, suse: bool) -> list[str]:
    """Return the names that the package of a kernel may have."""
    if suse:
        return [f"kernel-{release.rpartition('-')[2]}"]
    variant = release.partition("+")[2] or "".join(re.findall(r"uek|(?<=\.)rt(?=\d)", release)[:1])
    # Amazon's later kernels have their series in their names.
    return [f"kernel-{variant}"] if variant else ["kernel", "kernel" + ".".join(release.split(".")[:2])]


def fits(version: str, release: str, suse: bool) -> bool:
    """Return whether a version is that kernel's.

    A release ends in its architecture, or on SUSE in its flavour, which stands in place of a build number.
    """
    ours, its = (re.findall(r"[A-Za-z0-9]+", text) for text in (version.rpartition(":")[2], _bare(release, suse)))
    return (ours[:-1] if suse else ours) == its


def _bare(release: str, suse: bool) -> str:
    return release.rpartition("-")[0] if suse else re.sub(r"(\.(x86_64\w*|aarch64))?(\+\w+)?$", "", release, count=1)


def needs(offers: Offers, release: str, present: Collection[Package], suse: bool) -> list[str]:
    exact = partial(_exact, offers, release, suse)
    names, headers = {each.name for each in present}, [] if has_headers(release) else exact("-devel")
    if not (headers or has_headers(release)):
        raise Refused(
            f"No repository offers {kernel_names(release, suse)[0]}-devel for {release}, so the driver cannot be built "
            "for that kernel. Update the kernel, reboot, and run again."
        )
    tools = [name for name in recipes.RPM_BUILD_TOOLS if name not in names and offers(name)]
    if suse:
        return [*map(rpm.spec, headers), *tools]
    # DKMS depends on this package, whose newest version would bring a new kernel.
    matched = [each for each in exact("-devel-matched") if each.name not in names]
    # Amazon's kernels have DRM there, which the driver links to.
    extra = [each for each in exact("-modules-extra") if each not in present and "amzn" in each.version]
    return [*map(rpm.spec, (*headers, *matched, *extra)), *tools]


def extra_modules(offers: Offers, release: str, present: Collection[Package], suse: bool) -> list[str]:
    found = (each for suffix in ("-modules", "-modules-extra") for each in _exact(offers, release, suse, suffix))
    return [rpm.spec(each) for each in found if each not in present]


def _exact(offers: Offers, release: str, suse: bool, suffix: str) -> list[Package]:
    names = (name + suffix for name in kernel_names(release, suse))
    return [Package(name, each) for name in names for each in offers(name) if fits(each, release, suse)][:1]
