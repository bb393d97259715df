"""Find the user's variables that would be ignored or misread. Private to this collection."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..lookup import _nvidia_role
from ..module_utils._node.driver.variables import KUBESPRAY_ADVICE
from . import _role_specs

SHARED = "gpu_"
PREFIXES = (SHARED, "nvidia_", "gke_cos_")
# High enough to pass the variables of other NVIDIA roles, which share our prefixes.
NEAR_MISS = 0.94
WORTH_A_HINT = 0.85
VERSION, PACKAGE_VERSION = DRIVER_VERSIONS = ("nvidia_driver_version", "nvidia_driver_package_version")
VERSIONS = (
    *DRIVER_VERSIONS,
    "nvidia_driver_branch",
    "nvidia_toolkit_version",
    "nvidia_cdi_version",
    "nvidia_kubernetes_chart_version",
    "gke_cos_chart_version",
    "gke_cos_driver_version",
)
WITH_CHECKED_VALUES = (*VERSIONS, "gpu_serial")
# A driver's second number is below 400, so 580.142 and 550.67 have lost no zero. 550.12 may have been 550.120.
WHOLE_DRIVER_VERSION = re.compile(r"\d+\.(\d{3}|[4-9]\d)")


class Verdict(NamedTuple):
    errors: list[str]
    warnings: list[str]


def check_names(names: Iterable[str]) -> Verdict:
    """Return a sentence for each name that looks like one of ours, and that Ansible would silently ignore."""
    roles = _role_specs.public_roles()
    ours = ["gpu_hosts", *(name for role in roles for name in _role_specs.options(role))]
    known = {*ours, *_nvidia_role.READ, *(f"{role}_result" for role in roles)}
    verdict = Verdict([], [])
    for name in sorted(name for name in names if name.startswith(PREFIXES) and name not in known):
        unknown, shared = f"{name} is no variable of this collection", name.startswith(SHARED)
        if near := difflib.get_close_matches(name, ours, 1, NEAR_MISS):
            (verdict.warnings if shared else verdict.errors).append(f"{unknown}: did you mean {near[0]}?")
        elif not shared and name.startswith(tuple(f"{role}_" for role in roles)):
            like = difflib.get_close_matches(name, [*ours, *_nvidia_role.READ], 1, WORTH_A_HINT)
            hint = f" Did you mean {like[0]}?" if like else ""
            verdict.warnings.append(f"{unknown}, and has no effect on it.{hint}")
    return verdict


def check_values(values: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each fault in those of `WITH_CHECKED_VALUES` that are set."""
    errors = [_rounding_error(name, values[name]) for name in VERSIONS if _may_be_rounded(name, values.get(name))]
    version, package_version = (str(values.get(name) or "") for name in DRIVER_VERSIONS)
    # A package's revision is ignored.
    if not errors and version and package_version and version.partition("-")[0] != package_version.partition("-")[0]:
        errors.append(
            f"{VERSION} is {version}, but {PACKAGE_VERSION} is {package_version}. "
            f"Both name the driver's version, so set only one of them. {KUBESPRAY_ADVICE}"
        )
    if not re.fullmatch(r"[1-9][0-9]*%?", str(values.get("gpu_serial", 1))):
        errors.append("gpu_serial must be a number from 1 on, or a percentage.")
    return errors


def _may_be_rounded(name: str, value: object) -> bool:
    return isinstance(value, float) and not (name in DRIVER_VERSIONS and WHOLE_DRIVER_VERSION.fullmatch(str(value)))


def _rounding_error(name: str, value: float) -> str:
    error = f"{name} was read as a decimal number, {value}, which may have lost final zeros. Put it in quotes."
    return f"{error} {KUBESPRAY_ADVICE}" if name == VERSION else error
