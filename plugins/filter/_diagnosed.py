"""A host's entry for the report, from the results of its tasks. Private to this collection."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from ..module_utils._core import finding
from ..module_utils._node.doctor import text
from ..plugin_utils._report import fleet

DOCUMENTATION = r"""
name: _diagnosed
short_description: Join what the doctor found on a node and in its cluster
version_added: 0.2.0
author: The gpunode.provision maintainers (@gpunode)
description: Private to this collection.
options:
  _input:
    description: The result of M(gpunode.provision.gpu_doctor), which may have failed.
    type: dict
    required: true
  host:
    description: The host's name.
    type: str
    required: true
  cluster:
    description: The host's part of the result of M(gpunode.provision._gpu_cluster_doctor).
    type: dict
    required: true
"""

RETURN = r"""
_value:
  description: The C(entry) for M(gpunode.provision._gpu_report), its C(status), a C(summary), and C(lines) for people.
  type: dict
"""

KEYS = ("healthy", "findings", "checked", "unchecked", "system", "gpu", "time", "seconds")


def diagnosed(result: Mapping[str, Any], host: str, cluster: dict[str, Any]) -> dict[str, Any]:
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
        return {"_diagnosed": diagnosed}
