"""Run the _gpu_move module."""

from __future__ import annotations

from typing import Any

from ..client.kubectl import Kubectl, before_any_change
from ..client.objects import name_of
from ..drain import claim
from ..nodes import hosts
from . import survey
from .switch import Switch


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    if params["phase"] == "survey" or check:
        with before_any_change():
            return survey.run(Kubectl.of(params), params)
    kubectl, (entry,) = Kubectl.of(params), params["nodes"]
    name = entry["name"] or name_of(hosts.node_of(hosts.Host.of(entry), kubectl.list("nodes")))
    switch = Switch(kubectl, name, claim.Run("upgrade", params["turn"]), params["timeout"])
    switch.to(params["allocator"])
    return {"changed": bool(switch.changes), "changes": switch.changes}
