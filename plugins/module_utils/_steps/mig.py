"""Make the MIG layout. This is the module mig."""

from __future__ import annotations

from typing import Any

from .._arguments import node as node_arguments
from .._node.workloads import mig

ARGUMENTS: dict[str, Any] = node_arguments.LAYOUT

run = mig.run
