"""Keep the CDI spec right, now and at every boot. This is the module _gpu_node."""

from __future__ import annotations

from typing import Any

from .._arguments import node as node_arguments
from .._node.boot import agent
from .._node.host.lock import converge

ARGUMENTS: dict[str, Any] = {
    **node_arguments.CDI,
    "name_by_uuid": {"type": "bool", "default": False},
    "machine_image": {"type": "bool", "default": False},
    "boot_wait": {"type": "int"},
    "forget_gpus": {"type": "list", "elements": "str", "default": []},
    "allow_transient": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
}


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    request = agent.Request.of(params)
    return converge(lambda: agent.plan(request, check=check), check=check).report()
