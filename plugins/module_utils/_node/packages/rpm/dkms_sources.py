"""Add the repositories that have DKMS where the distribution does not: EPEL, and SUSE's Package Hub."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from functools import partial

from ...._core import commands, system
from ...._core.errors import Failed, GpuError
from ...._core.plan import Plan
from .. import platforms, recipes
from ..base import Offers, note_added
from ..repository import Repository
from . import record, rpm, sources, zypper
from .tool import Job, Tool

EPEL = "EPEL"
REGISTRAR = "SUSEConnect"


def lacking(tool: Tool) -> str:
    advice = "Add EPEL, or name the package that adds it in nvidia_driver_epel_package."
    if tool is zypper:
        advice = (
            f"Add SUSE's Package Hub with `{REGISTRAR} --product {_package_hub()}`, or set nvidia_driver_source to "
            "distribution for SUSE's signed modules."
        )
    elif platforms.this_node().name == "ol":
        advice = "Oracle's images list EPEL but turn it off. Run `dnf config-manager --enable '*_developer_EPEL'`."
    return f"No repository offers dkms, which builds the module for each kernel. {advice}"


def add(tool: Tool, epel_package: str | None, offers: Offers) -> None:
    """Add the repository that has DKMS. With `epel_package` as None, the user wants no repository added."""
    platform = platforms.this_node()
    if epel_package is None:
        return
    if tool is zypper:
        _register()
    elif platform.family == "rhel":
        if platform.name == "ol" and epel_package == recipes.EPEL_PACKAGE:
            epel_package = recipes.ORACLE_EPEL_PACKAGE.format(release=platform.release)
        # RHEL itself has no package that adds EPEL.
        from_fedora = epel_package == recipes.EPEL_PACKAGE and not offers(epel_package)
        job = Job([_fedoras(tool, platform.release) if from_fedora else epel_package])
        try:
            note_added({each.name for each in tool.solve(job).coming} - {each.name for each in rpm.instances()}, [])
            tool.install(job)
        except GpuError as error:
            raise Failed(
                f"Cannot add EPEL, which has DKMS. Check nvidia_driver_epel_package: a file needs its key imported "
                f"with `rpm --import`. {error}"
            ) from error


def _fedoras(tool: Tool, release: str) -> str:
    """Import the key of Fedora's package, and return the package's URL."""
    base = platforms.EPEL_URL
    repository = Repository.of(EPEL, base, "", f"RPM-GPG-KEY-EPEL-{release}", platforms.EPEL_KEYS[release])
    try:
        fingerprint, key = sources.checked_key(tool, repository)
    except GpuError as error:
        raise Failed(f"{lacking(tool)} {error}") from error
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(key)
        file.flush()
        sources.import_key(EPEL, fingerprint, file.name)
    return f"{base}/epel-release-latest-{release}.noarch.rpm"


def _package_hub() -> str:
    return f"PackageHub/{system.os_release().get('VERSION_ID')}/{os.uname().machine}"


def _register() -> None:
    if not commands.which(REGISTRAR):
        return
    product = _package_hub()
    record.add("products", product)
    result = rpm.locked([REGISTRAR, "--product", product], 600, check=False)
    if result.code:
        record.drop("products", product)
        raise Failed(f"{lacking(zypper)} {REGISTRAR} failed: {result.reason}")


def plan_undo(present: Collection[str]) -> Plan:
    """Plan to undo `add` on a node without DKMS. EPEL's package goes with the others that came along."""
    result = Plan() if recipes.EPEL_PACKAGE in present else sources.plan_forget_keys(EPEL)
    for product in sorted(record.get("products")):
        result.add(f"deregister {product}", partial(_deregister, product))
    return result


def _deregister(product: str) -> Plan | None:
    result = rpm.locked([REGISTRAR, "--de-register", "--product", product], 600, check=False)
    record.drop("products", product)
    return Plan(warnings=[f"{product} stays registered: {result.reason}"]) if result.code else None
