"""The arguments that say which driver, and from where. Private to this collection."""

from __future__ import annotations

from typing import Any

from .._node.packages.recipes import COMPANIONS, ORIGINS
from . import network

ARGUMENTS: dict[str, Any] = {
    **network.ARGUMENTS,
    "flavour": {"type": "str", "default": "auto", "choices": ["auto", "open", "proprietary"]},
    "branch": {"type": "str"},
    "version": {"type": "str"},
    "source": {"type": "str", "choices": ["auto", *ORIGINS]},
    "packages": {"type": "list", "elements": "str"},
    "add_repository": {"type": "bool"},
    "repo_url": {"type": "str"},
    "repo_key": {"type": "str", "no_log": False},
    "repo_key_fingerprint": {"type": "str", "no_log": False},
    "epel_package": {"type": "str"},
    "pin": {"type": "bool"},
    "nvidia_role_variables": {"type": "dict", "default": {}},
    "companion_packages": {
        "type": "dict",
        "options": {name: {"type": "list", "elements": "str"} for name in ("fabric_manager", *COMPANIONS)},
    },
    "module_params": {"type": "raw"},
    "module_file": {"type": "str"},
}
EXTRAS: dict[str, Any] = {
    "secure_boot_check": {"type": "bool"},
    "mok_password": {"type": "str", "no_log": True},
    "selinux_devices": {"type": "bool"},
    "peermem": {"type": "bool"},
    "dcgm": {"type": "bool", "default": False},
    "dcgm_exporter": {"type": "bool", "default": False},
}
