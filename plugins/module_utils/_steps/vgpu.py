"""Make the virtual functions and the vGPUs. This is the module vgpu."""

from __future__ import annotations

from typing import Any

from .._arguments import node as node_arguments
from .._node.workloads import vgpu

ARGUMENTS: dict[str, Any] = {**node_arguments.LAYOUT, "kubevirt_spares": {"type": "list", "elements": "str"}}

run = vgpu.run
