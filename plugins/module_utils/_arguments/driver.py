"""The arguments that doc_fragments/_driver.py describes, and those of a repository."""

from __future__ import annotations

from typing import Any

from .._node.packages.recipes import COMPANIONS, ORIGINS

NETWORK: dict[str, Any] = {
    "proxy": {"type": "str", "no_log": True},
    "no_proxy": {"type": "list", "elements": "str", "default": []},
}
REPOSITORY: dict[str, Any] = {
    "add_repository": {"type": "bool"},
    "repo_url": {"type": "str"},
    "repo_key": {"type": "str", "no_log": False},
    "repo_key_fingerprint": {"type": "str", "no_log": False},
    "pin": {"type": "bool"},
}
DRIVER: dict[str, Any] = {
    **NETWORK,
    "flavour": {"type": "str", "default": "auto", "choices": ["auto", "open", "proprietary"]},
    "branch": {"type": "str"},
    "version": {"type": "str"},
    "source": {"type": "str", "choices": ["auto", *ORIGINS]},
    "packages": {"type": "list", "elements": "str"},
    **REPOSITORY,
    "epel_package": {"type": "str"},
    "family_options": {"type": "dict", "default": {}},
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
FILE: dict[str, Any] = {
    "src": {"type": "str", "no_log": True},
    "checksum": {"type": "str"},
    "remote_src": {"type": "bool", "default": True},
    "allow_reboot": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}
