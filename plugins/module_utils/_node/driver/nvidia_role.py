"""The variables of NVIDIA's own Ansible role that have no namesake here: each keeps its meaning, or is refused."""

from __future__ import annotations

import re
from typing import Any

from ..._core.errors import GpuError
from ..packages.platforms import Platform
from ..packages.recipes import DISTRIBUTION, NVIDIA

PREFIX = "nvidia_driver_"
KEY = "nvidia_driver_repo_key and nvidia_driver_repo_key_fingerprint"
INSTEAD = {
    "ubuntu_cuda_keyring_package": KEY,
    "ubuntu_cuda_keyring_url": KEY,
    "ubuntu_old_key_id": "a task of your own, with ansible.builtin.apt_key, to remove that key",
    "epel_repo_key": "nvidia_driver_epel_package, with its key imported by `rpm --import`",
}
STATES = {"latest": "the playbook gpunode.provision.upgrade", "absent": "the playbook gpunode.provision.uninstall"}
# The names that do not begin with PREFIX.
ODD = {
    "epel_package": "epel_package",
    "epel_repo_key": "epel_repo_key",
    "old_nvidia_driver_ubuntu_cuda_repo_gpgkey_id": "ubuntu_old_key_id",
}
# What the role passes for a variable that refers to an undefined one.
UNDEFINED = "<undefined>"
TRUTH = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}


def translate(values: dict[str, Any], platform: Platform) -> dict[str, Any]:
    """The options that follow from `nvidia_role_variables` on this system. Ours win where both are set."""
    given = {ODD.get(name, name.removeprefix(PREFIX)): value for name, value in values["nvidia_role_variables"].items()}
    scope = ("rhel_", "epel_") if platform.family == "rhel" else (f"{platform.family}_",)
    for name in given:
        if given[name] == UNDEFINED and name.startswith((*scope, "package_state")) and name not in INSTEAD:
            raise GpuError(
                f"{_full(name)} refers to a variable that is undefined here. No facts are gathered, and the defaults "
                "of NVIDIA's own role are not set. Give it a plain value."
            )
    state = str(given.get("package_state", "present")).lower()
    if state not in ("present", "installed"):
        _refuse(f"package_state: {state}", STATES.get(state, STATES["absent"]))
    own = {name: value for name, value in given.items() if name.startswith(scope)}
    # An empty suffix asks for the desktop packages.
    if own.get("ubuntu_packages_suffix", "-server") != "-server" and "ubuntu_packages" not in own:
        _refuse("ubuntu_packages_suffix", "nvidia_driver_packages, in which {branch} stands for the branch")
    own = {name: value for name, value in own.items() if value not in (None, "")}
    for name in sorted(own.keys() & INSTEAD.keys()):
        _refuse(name, INSTEAD[name])

    found: dict[str, Any] = _on_ubuntu(own, values["packages"]) if platform.family == "ubuntu" else {}
    found.update(epel_package=own.get("epel_package"), repo_key=own.get("rhel_cuda_repo_gpgkey"))
    found = {key: value for key, value in found.items() if value and values[key] in (None, "", "auto", [])}
    # These two exist to override the general setting.
    if branch := own.get(f"{platform.family}_branch"):
        found["branch"] = str(branch)
    name = f"{platform.family}_cuda_repo_baseurl"
    if name in own:
        base = re.fullmatch(rf"(.+)/{re.escape(platform.driver_folder)}/?", str(own[name]))
        if base is None:
            _refuse(name, f"nvidia_driver_repo_url, for a mirror that has the folder {platform.driver_folder}")
        found["repo_url"] = base and base[1]
    return {**found, **(_stream(values["version"] or "") if platform.family == "rhel" else {})}


def _stream(version: str) -> dict[str, Any]:
    """On RHEL, NVIDIA's role takes nvidia_driver_package_version for the name of a module stream."""
    if stream := re.fullmatch(r"(\d{3})-(dkms|open)", version):
        return {"version": None, "branch": stream[1], "flavour": "open" if stream[2] == "open" else "proprietary"}
    if version and "." not in version:
        _refuse(f"package_version: {version}", "nvidia_driver_branch and nvidia_driver_flavour")
    return {}


def _on_ubuntu(own: dict[str, Any], our_names: list[str]) -> dict[str, Any]:
    cuda, is_open = (_truth(own, f"ubuntu_{name}") for name in ("install_from_cuda_repo", "use_open_kernel_modules"))
    listed = own.get("ubuntu_cuda_package" if cuda else "ubuntu_packages") or []
    names = [listed] if isinstance(listed, str) else list(map(str, listed))
    # There the names alone decide the flavour.
    is_open = any("open" in name.split("-") for name in names) if names and not our_names else is_open
    return {
        "source": NVIDIA if cuda else DISTRIBUTION if cuda is False or names else None,
        "flavour": None if is_open is None else "open" if is_open else "proprietary",
        "packages": names,
    }


def _truth(own: dict[str, Any], name: str) -> bool | None:
    if name in own and str(own[name]).lower() not in TRUTH:
        raise GpuError(f"{PREFIX}{name} must be true or false, not {own[name]!r}.")
    return TRUTH[str(own[name]).lower()] if name in own else None


def _full(name: str) -> str:
    return next((odd for odd, short in ODD.items() if short == name), PREFIX + name)


def _refuse(name: str, instead: str) -> None:
    raise GpuError(f"{_full(name)} is a setting of NVIDIA's own role, and has no effect here. Use {instead}.")
