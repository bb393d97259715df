"""Install or adopt the NVIDIA Container Toolkit."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._core import images, system, versions
from ..._core.errors import Refused
from ..._core.names import DEFAULT_TOOLKIT_VERSION, TOOLKIT_IMAGE
from ..._core.plan import Plan
from ..cdi import previous
from ..driver.settings import TOOLKIT, of_toolkit, plan_record
from ..gpu import toolkit
from ..host import durability, records
from ..kernel import guards
from ..packages import managers, offers, platforms
from ..packages.base import Offers, upstream
from ..packages.pinning import Stack
from ..packages.recipes import TOOLKIT_PACKAGES
from ..packages.repository import Repository
from . import config, docker_programs, generated_files, strictness, unpacked, wrapper

STACK = Stack(records.TOOLKIT, TOOLKIT_PACKAGES)
OLDEST_VERSION = "1.17.0"


@dataclass(frozen=True)
class Request:
    version: str | None
    add_repository: bool
    repo_url: str
    repo_key_fingerprint: str | None
    pin: bool
    spec_dirs: list[str]
    allow_disruption: bool
    device_list_strategy: str = "auto"
    strict_allocation: bool | None = None
    strict_after: list[str] = field(default_factory=list)
    driver_root: str | None = None
    repo_key: str | None = None
    image_mirrors: dict[str, str] = field(default_factory=dict)


def plan_and_record(given: dict[str, Any]) -> Plan:
    """Plan for the module's arguments. Those that are None come from previous runs, and the others are recorded."""
    values = of_toolkit(given)
    values.update(
        spec_dirs=previous.wrapper_spec_dirs(given["spec_dirs"]), driver_root=previous.driver_root(given["driver_root"])
    )
    result = plan(Request(**values))
    result.extend(plan_record(TOOLKIT, values))
    return result


def plan(request: Request) -> Plan:
    wanted, found = _parse_version(request.version), toolkit.version()
    allocation = strictness.decide(
        request.device_list_strategy, request.strict_allocation, request.allow_disruption, request.strict_after
    )
    settings = {**allocation.settings, **config.driver_root(request.driver_root)}
    wrapper.refuse_anothers()
    result = _plan_programs(request, wanted, found) if system.IS_COS else _plan_packages(request, wanted, found)
    result.result.update(strict_pending=allocation.pending, advice=allocation.advice)
    rest = partial(_plan_installed, request, settings, None if result.steps else found)
    summary = f"{'pin the toolkit and ' if request.pin else ''}write the nvidia-cdi wrapper"
    return result.then(summary, rest, partial(_foresee, request, settings, result.result.get("version") or found))


def _foresee(request: Request, settings: config.Settings, version: str | None) -> list[str]:
    lines = [] if system.IS_COS else STACK.details(version, request.pin, installs=version != toolkit.version())
    chosen = {name: json.dumps(value) for name, value in settings.items() if value is not None}
    lines += [f"set {name} to {value} in {toolkit.CONFIG}" for name, value in chosen.items()]
    return [*lines, f"write {toolkit.CDI_WRAPPER} and {toolkit.WRAPPER_CONFIG}"]


def _plan_programs(request: Request, wanted: str | None, found: str | None) -> Plan:
    if found and unpacked.is_complete() and wanted in (None, found):
        return Plan()
    image = f"{TOOLKIT_IMAGE}:v{wanted or DEFAULT_TOOLKIT_VERSION}"
    return unpacked.plan_pull(images.mirrored(image, request.image_mirrors))


def _plan_packages(request: Request, wanted: str | None, found: str | None) -> Plan:
    result = managers.sources().plan_yield("toolkit")
    result.extend(generated_files.plan_settle())
    packages = [package for name, package in managers.native().installed().items() if name in TOOLKIT_PACKAGES]
    packaged = next((upstream(package.version) for package in packages), None)
    whole = found and wrapper.runtime() and all(package.configured for package in packages)
    if not whole or wanted not in (None, found):
        if found and not packages:
            raise Refused(
                f"{toolkit.ctk()} (version {found}) is not from a package, and is not the complete toolkit asked for. "
                "Remove it, or complete it and unset nvidia_toolkit_version."
            )
        version, source = wanted or packaged or DEFAULT_TOOLKIT_VERSION, _repository(request)
        guards.before_installing("the container toolkit", request.allow_disruption)
        exact = offers.preflight(source, partial(_resolve, version)) or version
        details = [*offers.details(source), f"install {', '.join(f'{name}={exact}' for name in TOOLKIT_PACKAGES)}"]
        if found not in (None, version):
            details.append(f"replace version {found}")
        result.add(f"install container toolkit {version}", partial(_install, source, version), details=details)
        result.result["version"] = version
    elif found and versions.key(found) < versions.key(OLDEST_VERSION):
        raise Refused(
            f"The node has container toolkit {found}, and CDI needs {OLDEST_VERSION} or later here. "
            f"Set nvidia_toolkit_version={DEFAULT_TOOLKIT_VERSION} to replace it."
        )
    else:
        result.extend(guards.plan_finishing(request.allow_disruption))
    return result


def _parse_version(text: str | None) -> str | None:
    match = re.fullmatch(r"v?(\d+\.\d+\.\d+)(-\d+)?", text or "")
    if text and not (match and versions.key(match[1]) >= versions.key(OLDEST_VERSION)):
        raise Refused(
            f"The toolkit version {text!r} is not a version such as {DEFAULT_TOOLKIT_VERSION}, "
            f"from {OLDEST_VERSION} on."
        )
    return match[1] if match else None


def _repository(request: Request) -> Repository | None:
    folder = _folder()
    key_file, fingerprint = platforms.TOOLKIT_KEY
    key = request.repo_key or key_file
    ours = Repository.of("toolkit", request.repo_url, folder, key, request.repo_key_fingerprint or fingerprint)
    return ours if request.add_repository else None


def _folder() -> str:
    found = platforms.this_node()
    if found.machine not in platforms.MACHINES or not managers.exists():
        raise Refused(
            f"This node runs {found} on {found.machine}, which is not supported: the container toolkit can be "
            f"installed with apt, dnf or zypper on {' and '.join(platforms.MACHINES)}. Install it by other means and "
            "run again, and it will be adopted."
        )
    return found.toolkit_folder(managers.backend().file_format.suffix)


def _resolve(version: str, available: Offers) -> str:
    offered = available(TOOLKIT_PACKAGES[0])
    exact = next((each for each in offered if upstream(each) == version), None)
    if exact is None:
        raise Refused(
            f"No repository offers container toolkit {version}. On offer: "
            f"{', '.join(map(upstream, offered[:12])) or 'no version'}. Set nvidia_toolkit_version."
        )
    return exact


def _install(source: Repository | None, version: str) -> None:
    offers.update_with(source)
    exact = _resolve(version, managers.native().available)
    STACK.record_install(toolkit.ctk() is not None, {"version": version, "packages": list(TOOLKIT_PACKAGES)})
    with generated_files.installing():
        managers.native().install([f"{name}={exact}" for name in TOOLKIT_PACKAGES], replace=True)
        durability.flush_system()


def _plan_installed(request: Request, settings: config.Settings, version: str | None) -> Plan:
    version = version or toolkit.version() or ""
    wrapping = wrapper.plan(settings, request.spec_dirs, version)
    result = Plan() if system.IS_COS else STACK.plan(version, request.pin)
    # Docker's programs come first, so that `--gpus` never meets the strict config.
    result.extend(docker_programs.plan(settings, request.spec_dirs, str(wrapper.runtime())))
    result.extend(wrapping)
    return result
