"""Install the packages beside a driver: the fabric manager that fits it, NVLSM, and DCGM with its exporter."""

from __future__ import annotations

import contextlib
import fnmatch
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from ..._core import commands
from ..._core.errors import GpuError, Refused
from ..._core.plan import Plan
from ..gpu import daemons, extra_modules, fabric_mode, pci, services, switches, usage
from ..host import records, systemd
from ..kernel import guards
from ..packages import base, managers, offers, recipes
from ..packages.base import Offers, Package, name_of
from ..packages.repository import Repository
from . import leftovers, nvlink, selection
from . import packages as driver_packages
from .request import Wanted

NVLSM = "/opt/nvidia/nvlsm/sbin/nvlsm"
PARTS = {services.DCGM: "dcgm", services.EXPORTER: "dcgm_exporter"}


@dataclass(frozen=True)
class Request:
    wanted: Wanted
    monitors: tuple[str, ...]
    """These units of DCGM are to run."""
    allow_disruption: bool
    release: str
    """This kernel gets the driver."""
    image_fabric: str | None = None
    """For a machine image, this is the fabric that its machines will have."""

    @cached_property
    def has_switches(self) -> bool:
        return self.image_fabric != "none" if self.image_fabric else switches.any_managed()

    @cached_property
    def has_bridges(self) -> bool:
        return self.image_fabric == "nvlsm" if self.image_fabric else bool(switches.bridges())


def preflight(request: Request, version: str | None) -> None:
    """Refuse before any change. Without a version the driver has yet to be chosen, and a fabric manager with it."""
    if request.has_switches and daemons.is_masked(services.FABRIC_MANAGER) and not fabric_mode.running_config():
        raise Refused(
            f"This node has NVSwitches and {services.FABRIC_MANAGER} is masked, so CUDA would fail with error 802. "
            "Unmask it, and run again."
        )
    if version and _needs_fabric_manager(request, version):
        guards.before_installing("the fabric manager", request.allow_disruption)
        usage.refuse_fabric_stop(f"Installing fabric manager {version}", request.allow_disruption)
        source = request.wanted.packages_from()
        require = partial(nvlink.require_fabric_manager, version, daemon=source.fabric_manager)
        _require_offered(source.repository, require)
    branch = selection.branch_of(version) if version else request.wanted.wish.branch or recipes.FIRST_CUDA_13_BRANCH
    names = [*_nvlsm(request, branch), *_dcgm_specs(request, branch)[0]]
    if names:
        guards.before_installing(", ".join(names), request.allow_disruption)
        _require_offered(request.wanted.nvidia_repository(), partial(_require, names))
    if _lacks_umad(request):
        guards.before_installing("the kernel's extra modules", request.allow_disruption)
        _require_offered(None, partial(_umad_packages, request.release))


def plan(request: Request, version: str) -> Plan:
    result, branch = Plan(), selection.branch_of(version)
    if _needs_fabric_manager(request, version):
        source, others = request.wanted.packages_from(), _other_fabric_managers(request, version)
        install = partial(driver_packages.install_fabric_manager, source, version, others)
        details = [f"{line}, if no other offers it" for line in offers.details(source.repository)]
        details += [f"replace {each.name}={each.version}" for each in others]
        result.add(f"install fabric manager {version}", install, details=details)
    dcgm, unfit = _dcgm_specs(request, branch)
    if unfit:
        result.warnings.append(
            f"No repository offers {', '.join(unfit)} in the version of the installed DCGM, which is not upgraded "
            "while it runs, so some of its metrics may be missing. Upgrade DCGM when it suits you, and run again."
        )
    if dcgm:
        added = {name_of(spec): unit for spec, unit in dcgm.items()}
        records.DCGM.plan_save(result, {"packages": {**_recorded(), **added}})
    names = [*_nvlsm(request, branch), *dcgm]
    if names:
        repository = request.wanted.nvidia_repository()
        details = [f"{line}, if no other offers them" for line in offers.details(repository)]
        result.add(f"install {', '.join(names)}", partial(_install, repository, names), details=details)
    if _lacks_umad(request):
        install = partial(_install_umad, request.release)
        result.add(f"install the kernel's extra modules, for {extra_modules.UMAD}", install)
    return result


def foresee(request: Request, version: str | None) -> list[str]:
    """Return what --diff says of `plan` while the driver has yet to be installed."""
    branch = selection.branch_of(version) if version else request.wanted.wish.branch or recipes.FIRST_CUDA_13_BRANCH
    names = [*_nvlsm(request, branch), *_dcgm(request, branch)]
    lines = [f"install {', '.join(names)}"] if names else []
    if _lacks_umad(request):
        lines.append(f"install the kernel's extra modules, for {extra_modules.UMAD}")
    return lines


def plan_remove_dcgm(allow_disruption: bool) -> Plan:
    """Plan to remove DCGM if we installed it.

    Unlike the fabric manager, it also goes from beside a driver that stays.
    """
    result, manager, recorded = Plan(), managers.native(), _recorded()
    if not recorded:
        return result
    added = set(base.added()) & set(manager.installed())
    names = sorted({*fnmatch.filter(added, recipes.DCGM_PARTS), *added.intersection(recorded)})
    others = manager.dependents(names) if names else []
    if others:
        result.warnings.append(f"DCGM stays, since {', '.join(others)} needs it.")
    elif names:
        guards.before_changing_packages("Removing DCGM", allow_disruption)
        result.add(f"remove {', '.join(names)}", partial(_remove, names, set(recorded.values())))
    result.add("remove the packages that came along with DCGM", leftovers.plan_unneeded)
    records.DCGM.plan_remove(result)
    return result


def _recorded() -> dict[str, str]:
    """Return the packages of DCGM that we asked for, each with its unit."""
    return (records.DCGM.load() or {}).get("packages", {})


def _needs_fabric_manager(request: Request, version: str) -> bool:
    return request.has_switches and (not daemons.has_fabric_manager() or bool(_other_fabric_managers(request, version)))


def _other_fabric_managers(request: Request, version: str) -> list[Package]:
    return request.wanted.fabric_manager.misfits(managers.native().installed(), version)


def _lacks_umad(request: Request) -> bool:
    """Return whether NVLSM lacks its module. Cloud images leave InfiniBand in a package that they do not install."""
    return request.has_bridges and not extra_modules.is_available(extra_modules.UMAD, request.release)


def _umad_packages(release: str, offered: Offers) -> list[str]:
    specs = managers.native().extra_modules(offered, release)
    if not specs:
        raise Refused(
            f"The NVLink subnet manager needs the module {extra_modules.UMAD}. Kernel {release} lacks it, and no "
            "repository offers further modules for that kernel. Boot a kernel that has it, or install DOCA-OFED."
        )
    return specs


def _install_umad(release: str) -> None:
    manager = managers.native()
    manager.update()
    manager.install(_umad_packages(release, manager.available))


def _nvlsm(request: Request, branch: int) -> list[str]:
    if not request.has_bridges:
        return []
    return _lacking(request, "nvlsm", branch, os.path.exists(NVLSM) and bool(commands.which("ibstat")))


def _dcgm(request: Request, branch: int) -> dict[str, str]:
    """Return DCGM's lacking packages with their units. Somebody else's DCGM is adopted as it is; ours is completed."""
    found, ours = systemd.show(request.monitors, "LoadState") if request.monitors else {}, _recorded().values()
    theirs = {unit: values["LoadState"] != "not-found" and unit not in ours for unit, values in found.items()}
    return {name: unit for unit in theirs for name in _lacking(request, PARTS[unit], branch, theirs[unit])}


def _dcgm_specs(request: Request, branch: int) -> tuple[dict[str, str], list[str]]:
    """Return the specs to install, each with its unit, and the names that are not on offer in DCGM's version.

    The parts of DCGM depend on each other's exact versions, so a newer part would upgrade the one that runs.
    """
    lacking = _dcgm(request, branch)
    core = managers.native().installed().get(recipes.DCGM_CORE) if lacking else None
    parts = fnmatch.filter(lacking, recipes.DCGM_VERSIONED_PARTS)
    if core is None or not core.configured or not parts:
        return lacking, []
    specs = {f"{name}={core.version}" if name in parts else name: unit for name, unit in lacking.items()}
    exact = [spec for spec in specs if "=" in spec]
    try:
        _require_offered(request.wanted.nvidia_repository(), partial(_require, exact))
    except GpuError:
        return {spec: unit for spec, unit in specs.items() if spec not in exact}, parts
    return specs, []


def _lacking(request: Request, part: str, branch: int, present: bool) -> list[str]:
    """Return the packages to install. What is `present` is adopted under any names, unless we left it unfinished."""
    patterns = [recipes.expand(name, branch, "") for name in request.wanted.names_of(part)]
    names = dict.fromkeys(name.replace("{cuda}", cuda) for cuda in _cudas(request, branch) for name in patterns)
    packages, ours = managers.native().installed(), base.added()
    lacking = (name for name in names if name not in packages or not packages[name].configured)
    return [name for name in lacking if not present or name in ours]


def _cudas(request: Request, branch: int) -> tuple[str, ...]:
    """Return the CUDA versions for DCGM: the driver's, and 12 for GPUs before Turing, which CUDA 13 has dropped."""
    if branch < recipes.FIRST_CUDA_13_BRANCH:
        return ("12",)
    if request.image_fabric:
        old_gpus = request.wanted.wish.flavour == "proprietary"
    else:
        old_gpus = any(gpu.device_id < selection.FIRST_OPEN_ID for gpu in pci.gpus())
    return ("12", "13") if old_gpus else ("13",)


def _missing(specs: Sequence[str], offered: Offers) -> list[str]:
    def is_offered(spec: str) -> bool:
        name, _equals, version = spec.partition("=")
        return version in offered(name) if version else bool(offered(name))

    return [spec for spec in specs if not is_offered(spec)]


def _require(names: Sequence[str], offered: Offers) -> None:
    missing = _missing(names, offered)
    if missing:
        raise Refused(
            f"No repository offers {', '.join(missing)}. Add one that does, or name other packages in "
            "nvidia_driver_companion_packages."
        )


def _require_offered(repository: Repository | None, require: Callable[[Offers], object]) -> None:
    """Let `require` refuse the offers. The node's own sources come first, so NVIDIA's need not be in reach."""
    with contextlib.suppress(Refused), managers.native().fresh() as own:
        require(own)
        return
    with offers.of_every_source(repository) as offered:
        require(offered)


def _install(repository: Repository | None, names: Sequence[str]) -> None:
    manager = managers.native()
    manager.update()
    if _missing(names, manager.available):
        offers.update_with(repository)
    _require(names, manager.available)
    manager.install(names)


def _remove(names: Sequence[str], units: set[str]) -> None:
    """Stop DCGM and remove it, since not every package stops its own service."""
    for unit in filter(units.__contains__, reversed(services.monitors())):
        systemd.systemctl("disable", "--now", "--no-reload", unit, check=False)
    managers.native().remove(names)
