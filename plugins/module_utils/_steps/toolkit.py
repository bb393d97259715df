"""Install and pin the container toolkit. This is the module gpu_toolkit."""

from __future__ import annotations

from typing import Any

from .._arguments import driver as driver_arguments
from .._node.boot import agent
from .._node.host import network
from .._node.host.lock import converge
from .._node.runtimes import plugin_settings
from .._node.toolkit import install as toolkit_install
from .._node.toolkit import strictness

SETTINGS: dict[str, Any] = {
    "version": {"type": "str"},
    **driver_arguments.REPOSITORY,
    "spec_dirs": {"type": "list", "elements": "path"},
    "allow_disruption": {"type": "bool", "default": False},
    "device_list_strategy": {"type": "str", "choices": list(plugin_settings.STRATEGIES), "default": "auto"},
    "strict_allocation": {"type": "bool"},
    "strict_after": {"type": "list", "elements": "str", "choices": list(strictness.AWAITED), "default": []},
    "driver_root": {"type": "path"},
    "image_mirrors": {"type": "dict", "default": {}},
}
ARGUMENTS = {**SETTINGS, **driver_arguments.NETWORK, "allow_transient": {"type": "bool", "default": False}}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    agent.refuse_transient(params["allow_transient"])
    network.use(params)
    given = {name: params[name] for name in SETTINGS}
    return converge(lambda: toolkit_install.plan_and_record(given), check=check).report()
