"""The filter of the role nvidia_doctor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from ..module_utils._core import finding
from ..module_utils._node.doctor import text
from ..plugin_utils._report import fleet

DOCUMENTATION = r"""
name: _diagnosis
short_description: Join what the doctor found on a node and in its cluster
description: Private to this collection.
"""

KEYS = ("healthy", "findings", "checked", "unchecked", "system", "gpu", "time", "seconds")


def host_diagnosis(result: Mapping[str, Any], host: str, cluster: dict[str, Any]) -> dict[str, Any]:
    """Return the host's `entry` for the report, its `status`, a `summary` and `lines` for people.

    `result` is that of gpu_doctor, which may have failed, and `cluster` is the host's part of the cluster's answer.
    """
    # The controller's clock dates the entry, since the node's may be wrong.
    dated = {"host": host, "time": datetime.now(UTC).isoformat()}
    if "findings" not in result:
        reason = finding.clean(f"{result.get('msg') or 'The doctor did not run.'} {result.get('module_stderr', '')}")
        entry = {**dated, fleet.UNREACHABLE: reason}
        return {"entry": entry, "status": fleet.UNREACHABLE, "summary": reason, "lines": [reason]}
    diagnosis = finding.joined({key: result[key] for key in KEYS}, cluster)
    examined = {**dated, "diagnosis": diagnosis}
    status = fleet.Node.of(examined).status
    return {"entry": examined, "status": status, "summary": text.summary(diagnosis), "lines": text.lines(diagnosis)}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., dict[str, Any]]]:
        return {"_diagnosis": host_diagnosis}
