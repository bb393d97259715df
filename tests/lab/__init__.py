"""GPU nodes without GPUs, for tests and the demo. See docs/contributing/lab.md."""

from .machine import LabError
from .node import Node, write_inventory

__all__ = ["LabError", "Node", "write_inventory"]
