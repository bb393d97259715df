# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

"""Translate the variables of NVIDIA's own driver role: each keeps its meaning, or is refused. Private."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _nvidia_role
short_description: Translate the variables of NVIDIA's own driver role into the option family_options
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - Private to this collection.
  - No facts are gathered, so it answers for each family of systems, and the node takes the answer for its own.
"""

from typing import Any

from ansible.errors import AnsibleUndefinedVariable
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.errors import Refused
from ..module_utils._node.driver.nvidia_role import no_effect

PREFIX = "nvidia_driver_"
# The variables for each family begin with these.
SCOPES = {"ubuntu": (f"{PREFIX}ubuntu_", f"old_{PREFIX}ubuntu_"), "rhel": (f"{PREFIX}rhel_", "epel_"), "other": ()}
STATE = PREFIX + "package_state"
SUFFIX = PREFIX + "ubuntu_packages_suffix"
PACKAGES = PREFIX + "ubuntu_packages"
KEY = "nvidia_driver_repo_key and nvidia_driver_repo_key_fingerprint"
INSTEAD = {
    f"{PREFIX}ubuntu_cuda_keyring_package": KEY,
    f"{PREFIX}ubuntu_cuda_keyring_url": KEY,
    f"old_{PREFIX}ubuntu_cuda_repo_gpgkey_id": "a task of your own, with ansible.builtin.apt_key, to remove that key",
    "epel_repo_key": "nvidia_driver_epel_package, with its key imported by `rpm --import`",
}
READ = (
    *(STATE, SUFFIX, PACKAGES, *INSTEAD, "epel_package"),
    *(f"{PREFIX}rhel_{name}" for name in ("branch", "cuda_repo_baseurl", "cuda_repo_gpgkey")),
    *(f"{PREFIX}ubuntu_{name}" for name in ("branch", "cuda_repo_baseurl", "cuda_package")),
    *(f"{PREFIX}ubuntu_{name}" for name in ("install_from_cuda_repo", "use_open_kernel_modules")),
)
TRUTH = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}
# This stands for a variable that refers to an undefined one, as those for another system may.
UNDEFINED = "<undefined>"


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[dict[str, Any]]:
        known = variables or {}
        return [by_family({name: self._value(known[name]) for name in READ if name in known})]

    def _value(self, template: Any) -> Any:
        try:
            return self._templar.template(template)  # type: ignore[union-attr]
        except AnsibleUndefinedVariable:
            return UNDEFINED


def by_family(variables: dict[str, Any]) -> dict[str, Any]:
    """Return for each family the options that the variables give, or the `refusal` for a node of that family."""
    found = {}
    for family, scope in SCOPES.items():
        own = {name: value for name, value in variables.items() if name.startswith((*scope, STATE))}
        try:
            _refuse_unsupported(own)
            found[family] = _options(family, {name: value for name, value in own.items() if value not in (None, "")})
        except Refused as refusal:
            found[family] = {"refusal": str(refusal)}
    return found


def _refuse_unsupported(own: dict[str, Any]) -> None:
    for name, value in own.items():
        if name in INSTEAD and value not in (None, ""):
            raise no_effect(name, INSTEAD[name])
        if value == UNDEFINED:
            raise Refused(
                f"{name} refers to a variable that is undefined here. No facts are gathered, and the defaults "
                "of NVIDIA's own role are not set. Give it a plain value."
            )
    state = str(own.get(STATE, "present")).lower()
    if state not in ("present", "installed"):
        playbook = "upgrade" if state == "latest" else "uninstall"
        raise no_effect(f"{STATE}: {state}", f"the playbook gpunode.provision.{playbook}")
    # An empty suffix asks for the desktop packages.
    if own.get(SUFFIX, "-server") != "-server" and PACKAGES not in own:
        raise no_effect(SUFFIX, "nvidia_driver_packages, in which {branch} stands for the branch")


def _options(family: str, own: dict[str, Any]) -> dict[str, Any]:
    names = {
        "branch": f"{PREFIX}{family}_branch",
        "repo_folder_url": f"{PREFIX}{family}_cuda_repo_baseurl",
        "repo_key": f"{PREFIX}rhel_cuda_repo_gpgkey",
        "epel_package": "epel_package",
    }
    found: dict[str, Any] = {option: str(own[name]) for option, name in names.items() if own.get(name)}
    cuda = _truth(own, f"{PREFIX}ubuntu_install_from_cuda_repo")
    is_open = _truth(own, f"{PREFIX}ubuntu_use_open_kernel_modules")
    if listed := own.get(f"{PREFIX}ubuntu_cuda_package" if cuda else PACKAGES):
        found["packages"] = [listed] if isinstance(listed, str) else list(map(str, listed))
    if cuda is not None or listed:
        found["source"] = "nvidia" if cuda else "distribution"
    if is_open is not None:
        found["flavour"] = "open" if is_open else "proprietary"
    return found


def _truth(own: dict[str, Any], name: str) -> bool | None:
    if name not in own:
        return None
    if str(own[name]).lower() not in TRUTH:
        raise Refused(f"{name} must be true or false, not {own[name]!r}.")
    return TRUTH[str(own[name]).lower()]
